package cleanup

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"belay.dev/belay/internal/inventory"
	"belay.dev/belay/internal/metrics"
	"belay.dev/belay/internal/report"
	"belay.dev/belay/internal/write"
	"belay.dev/belay/policy"
)

// progress is what a cascade has done so far. It serves the report and the
// clock; a new leader starts without it and decides the same.
type progress struct {
	began, planned  time.Time
	deleted, spared int
	// why is the reason for the first child that was spared.
	why    string
	policy string
	// awaited says that some child went by other hands.
	awaited bool
	written map[schema.GroupKind]bool
	// rest has the steps of the first wave that the last pass had no time for.
	rest []policy.Step
	// failing is since when every pass has ended in an error, the last of which is cause.
	failing time.Time
	cause   error
	// tried is set once the cascade has timed out, and has the children that have had their last delete.
	tried    map[types.UID]bool
	reported bool
}

// progressOf returns an owner's progress. The queue hands an owner to one worker at a time.
func (c *controller) progressOf(owner *policy.Object) *progress {
	c.mu.Lock()
	defer c.mu.Unlock()
	p := c.cascades[owner.UID]
	if p == nil {
		p = &progress{written: map[schema.GroupKind]bool{}}
		c.cascades[owner.UID] = p
	}
	return p
}

func (c *controller) forgetCascade(owner types.UID) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.cascades, owner)
}

// expired says whether the cascade has waited, or failed, for longer than its timeout.
func (p *progress) expired(plan policy.Cascade, now time.Time) bool {
	for _, steps := range [][]policy.Step{plan.Now, plan.Awaited} {
		if len(steps) > 0 && p.policy == "" {
			p.policy, p.began = cmp.Or(steps[0].Decision.Policies...), now
		}
	}
	p.awaited = p.awaited || len(plan.Awaited) > 0
	if p.tried == nil && (!plan.Deadline.IsZero() && now.After(plan.Deadline) || !p.failing.IsZero() && now.Sub(p.failing) > plan.Timeout) {
		p.tried = map[types.UID]bool{}
	}
	return p.tried != nil
}

func (p *progress) note(err error, now time.Time) {
	if p.cause = cmp.Or(err, p.cause); err == nil {
		p.failing = time.Time{}
	} else if p.failing.IsZero() {
		p.failing = now
	}
}

func (p *progress) count(child *policy.Object, d policy.Decision, result write.Result) {
	switch {
	case result.Deleted:
		p.deleted++
	case result.Patched && d.Action == policy.Stay && (d.Spared || len(d.Keys) > 0):
		p.spared++
		if p.why == "" && d.Spared {
			p.why = fmt.Sprintf("%s: %s", child.Ref, d.Reason)
		}
	default:
		return
	}
	p.written[child.Kind] = true
}

// conclude records a cascade's one event.
func (c *controller) conclude(view *inventory.View, owner *policy.Object, plan policy.Cascade, p *progress, done, expired bool) {
	if done {
		defer c.forgetCascade(owner.UID)
	}
	if p.reported || !expired && (!done || p.deleted+p.spared == 0 && !p.awaited) {
		return
	}
	p.reported = true
	reason, result, note := report.Cascaded, "completed", fmt.Sprintf("deleted %s", children(p.deleted))
	if p.awaited && p.deleted == 0 {
		note = "its children were already going, and have gone"
	}
	if p.spared > 0 {
		note += fmt.Sprintf("; %d stay", p.spared)
	}
	if p.why != "" {
		note += " (" + p.why + ")"
	}
	if expired {
		reason, result = report.CascadeTimeout, "timeout"
		note = fmt.Sprintf("let go after %s, having deleted %s; %s", plan.Timeout, children(p.deleted), leftOver(plan, p))
		metrics.Timeouts.WithLabelValues("cascade").Inc()
	}
	metrics.Cascades.WithLabelValues(result).Inc()
	if !p.began.IsZero() {
		metrics.CascadeDuration.Observe(time.Since(p.began).Seconds())
	}
	c.record(view, owner, p.policy, reason, note)
}

func leftOver(plan policy.Cascade, p *progress) string {
	if len(plan.Awaited) == 0 {
		return fmt.Sprintf("the last error was: %v", p.cause)
	}
	first := plan.Awaited[0].Child
	return fmt.Sprintf("%s still going, such as %s with finalizers [%s]", children(len(plan.Awaited)), first.Ref, strings.Join(first.Finalizers, ", "))
}

func children(n int) string {
	if n == 1 {
		return "1 child"
	}
	return fmt.Sprintf("%d children", n)
}

// record puts an event on the owner or, since a terminating namespace accepts none, on its policy.
func (c *controller) record(view *inventory.View, owner *policy.Object, policyName string, reason report.Reason, note string) {
	ns := view.Cached(policy.Mark{Ref: policy.Ref{Kind: policy.KindNamespace, Name: owner.Namespace}})
	if p := view.Set.Policy(policyName); p != nil && owner.Namespace != "" && (ns == nil || ns.Terminating()) {
		c.events.OnPolicy(p, owner.String(), reason, fmt.Sprintf("%s: %s", owner.Ref, note))
		return
	}
	c.events.OnObject(view.Set.Kinds(), owner, reason, note)
}

// rehearse reports, once, what an owner's deletion would do under its policies in Audit mode.
func (c *controller) rehearse(view *inventory.View, owner *policy.Object) {
	if _, done := c.rehearsed.Get(owner.UID); done || !slices.ContainsFunc(view.Set.AsOwner(owner.Kind), (*policy.Ownership).Audit) {
		return
	}
	plan := view.Set.Rehearsal().Cascade(owner, view.Children(owner), view, time.Now())
	var names []string
	var audit string
	for _, step := range slices.Concat(plan.Now, plan.Later, plan.Awaited, plan.Deferred) {
		i := slices.IndexFunc(step.Decision.Policies, func(name string) bool { return view.Set.Policy(name).Audit() })
		if i >= 0 && (step.Decision.Action != policy.Stay || len(step.Decision.Deferred) > 0) {
			names, audit = append(names, step.Child.String()), step.Decision.Policies[i]
		}
	}
	if len(names) == 0 {
		return
	}
	slices.Sort(names)
	c.rehearsed.Set(owner.UID, true, 24*time.Hour)
	c.record(view, owner, audit, report.WouldCascade, fmt.Sprintf("policy %s would delete %s: %s", audit, children(len(names)), strings.Join(names[:min(len(names), 20)], ", ")))
}
