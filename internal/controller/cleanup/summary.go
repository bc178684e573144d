package cleanup

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"belay.dev/belay/internal/inventory"
	"belay.dev/belay/internal/metrics"
	"belay.dev/belay/internal/policykind"
	"belay.dev/belay/internal/report"
	"belay.dev/belay/internal/write"
	"belay.dev/belay/policy"
)

// An event names this many of the children that were deleted. The log has them all.
const namedChildren = 5

// summary collects what a cascade's one event says.
type summary struct {
	began           time.Time
	deleted, spared int
	// first names the first children that were deleted, and firstSpared the first that stayed, with the reason.
	first       []string
	firstSpared string
	// awaited says that some child was already being deleted.
	awaited  bool
	reported bool
}

// count adds what came of a step, and says whether the child was written.
func (s *summary) count(child *policy.Object, d policy.Decision, result write.Result) bool {
	switch {
	case result.Deleted:
		if s.deleted++; len(s.first) < namedChildren {
			s.first = append(s.first, child.String())
		}
	case result.Patched && d.Action == policy.Stay && (d.Spared || len(d.Keys) > 0):
		if s.spared++; s.firstSpared == "" && d.Spared {
			s.firstSpared = fmt.Sprintf("%s: %s", child.Ref, d.Reason)
		}
	}
	return result.Deleted || result.Patched
}

func (s *summary) deletions() string {
	names := slices.Sorted(slices.Values(s.first))
	if s.deleted > len(names) {
		names = append(names, "…")
	}
	if s.deleted == 0 {
		return children(0)
	}
	return fmt.Sprintf("%s (%s)", children(s.deleted), strings.Join(names, ", "))
}

// conclude records the event of a cascade that is done or has timed out.
func (p *pass) conclude(done bool) {
	if done && len(p.plan.Deferred) == 0 {
		p.forgetCascade(p.owner.UID)
	}
	if p.reported || !p.expired() && p.deleted+p.spared == 0 && !p.awaited {
		return
	}
	reason, result := report.Cascaded, "completed"
	if p.expired() {
		reason, result = report.CascadeTimeout, "timeout"
		metrics.Timeouts.WithLabelValues("cascade").Inc()
	}
	metrics.Cascades.WithLabelValues(result).Inc()
	for _, name := range p.policies {
		metrics.PolicyCascades.WithLabelValues(name, result).Inc()
	}
	if !p.began.IsZero() {
		metrics.CascadeDuration.Observe(p.clock.Since(p.began).Seconds())
	}
	note := p.note()
	if p.user != "" {
		note += "; requested by " + p.user
	}
	p.record(p.view, p.owner, cmp.Or(p.policies...), reason, note)
	// The children that go after the owner get an event of their own.
	p.summary = summary{reported: p.expired()}
}

func (p *pass) note() string {
	switch {
	case p.abandoned:
		return fmt.Sprintf("let go after %s, as its cascade was not approved; its children are orphans now, which belay orphans lists", p.timeout)
	case p.expired() && len(p.plan.Awaited) == 0:
		return fmt.Sprintf("let go after %s, having deleted %s; the last error was: %v", p.timeout, p.deletions(), p.lastError)
	case p.expired():
		first := p.plan.Awaited[0].Child
		return fmt.Sprintf("let go after %s, having deleted %s; %s still going, such as %s with finalizers [%s]",
			p.timeout, p.deletions(), children(len(p.plan.Awaited)), first.Ref, strings.Join(first.Finalizers, ", "))
	}
	note := "deleted " + p.deletions()
	if p.awaited && p.deleted == 0 {
		note = "its children were already going, and have gone"
	}
	if p.spared > 0 {
		note += fmt.Sprintf("; %d stay", p.spared)
	}
	if p.firstSpared != "" {
		note += " (" + p.firstSpared + ")"
	}
	return note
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
		c.events.OnPolicy(policykind.Ownership, p, owner.String(), reason, fmt.Sprintf("%s: %s", owner.Ref, note))
		return
	}
	c.events.OnObject(view.Set.Kinds(), owner, reason, note)
}

// audit reports, once, what an owner's deletion would do under its policies in Audit mode.
func (c *controller) audit(view *inventory.View, owner *policy.Object) {
	if _, done := c.audited.Get(owner.UID); done || !slices.ContainsFunc(view.Set.AsOwner(owner.Kind), (*policy.Ownership).Audit) {
		return
	}
	plan := view.Set.Rehearsal().Cascade(owner, view.Children(owner), view, c.clock.Now())
	var names []string
	var auditing string
	for _, step := range slices.Concat(plan.Now, plan.Later, plan.Awaited, plan.Deferred) {
		i := slices.IndexFunc(step.Decision.Policies, func(name string) bool { return view.Set.Policy(name).Audit() })
		if i >= 0 && (step.Decision.Action != policy.Stay || len(step.Decision.Deferred) > 0) {
			names, auditing = append(names, step.Child.String()), step.Decision.Policies[i]
		}
	}
	if len(names) == 0 {
		return
	}
	slices.Sort(names)
	c.audited.Set(owner.UID, true, 24*time.Hour)
	c.record(view, owner, auditing, report.WouldCascade, fmt.Sprintf("policy %s would delete %s: %s", auditing, children(len(names)), strings.Join(names[:min(len(names), 20)], ", ")))
}
