package cleanup

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/utils/ptr"

	"belay.dev/belay/internal/inventory"
	"belay.dev/belay/internal/metrics"
	"belay.dev/belay/internal/policykind"
	"belay.dev/belay/internal/report"
	"belay.dev/belay/internal/write"
	"belay.dev/belay/policy/object"
	"belay.dev/belay/policy/ownership"
)

// An event names this many of the children that were deleted. The log has them all.
const namedChildren = 5

// tally collects what a cascade's one event says.
type tally struct {
	began           time.Time
	deleted, spared int
	// firstDeleted names the first few children that were deleted, and firstSpared the first that stayed, with the reason.
	firstDeleted []string
	firstSpared  string
	// awaitedAny says that some child was already being deleted.
	awaitedAny bool
	// timeoutReported says that the cascade has had its last event.
	timeoutReported bool
}

// add counts what came of a step.
func (t *tally) add(child *object.Object, decision ownership.Decision, result write.Result) {
	outlivesOwner := decision.Spared || len(decision.Keys) > 0
	switch {
	case result.Deleted:
		t.deleted++
		if len(t.firstDeleted) < namedChildren {
			t.firstDeleted = append(t.firstDeleted, child.String())
		}
	case result.Patched && decision.Action == ownership.Stay && outlivesOwner:
		t.spared++
		if t.firstSpared == "" && decision.Spared {
			t.firstSpared = fmt.Sprintf("%s: %s", child.Ref, decision.Reason)
		}
	}
}

func (t *tally) empty() bool { return t.deleted == 0 && t.spared == 0 && !t.awaitedAny }

// deletions reads like "7 children (Secret/a/x, Secret/a/y, …)".
func (t *tally) deletions() string {
	if t.deleted == 0 {
		return countChildren(0)
	}
	names := slices.Sorted(slices.Values(t.firstDeleted))
	if t.deleted > len(names) {
		names = append(names, "…")
	}
	return fmt.Sprintf("%s (%s)", countChildren(t.deleted), strings.Join(names, ", "))
}

// recordEnd records the event and the metrics of a cascade that is done or has timed out.
func (l *look) recordEnd() {
	c := l.cascade
	nothingToTell := c.tally.empty() && !c.overdue()
	if c.tally.timeoutReported || nothingToTell {
		return
	}
	reason, result, note := report.Cascaded, "completed", c.tally.completionNote()
	if c.overdue() {
		reason, result, note = report.CascadeTimeout, "timeout", l.timeoutNote()
		metrics.Timeouts.WithLabelValues("cascade").Inc()
	}
	metrics.Cascades.WithLabelValues(result).Inc()
	for _, name := range c.policies {
		metrics.PolicyCascades.WithLabelValues(name, result).Inc()
	}
	if !c.tally.began.IsZero() {
		metrics.CascadeDuration.Observe(l.ctrl.clock.Since(c.tally.began).Seconds())
	}
	if user := ptr.Deref(c.user, ""); user != "" {
		note += "; requested by " + user
	}
	l.ctrl.recordOnOwner(l.view, l.owner, cmp.Or(c.policies...), reason, note)
	// The children that go after the owner get an event of their own.
	c.tally = tally{timeoutReported: c.overdue()}
}

func (t *tally) completionNote() string {
	note := "deleted " + t.deletions()
	if t.awaitedAny && t.deleted == 0 {
		note = "its children were already going, and have gone"
	}
	if t.spared > 0 {
		note += fmt.Sprintf("; %d stay", t.spared)
	}
	if t.firstSpared != "" {
		note += " (" + t.firstSpared + ")"
	}
	return note
}

func (l *look) timeoutNote() string {
	c := l.cascade
	switch {
	case c.progress.State == ownership.CascadeAbandoned:
		return fmt.Sprintf("let go after %s, as its cascade was not approved; its children are orphans now, which belay orphans lists", c.timeout)
	case len(l.plan.Awaited) == 0:
		return fmt.Sprintf("let go after %s, having deleted %s; the last error was: %v", c.timeout, c.tally.deletions(), c.lastError)
	}
	example := l.plan.Awaited[0].Child
	return fmt.Sprintf("let go after %s, having deleted %s; %s still going, such as %s with finalizers [%s]",
		c.timeout, c.tally.deletions(), countChildren(len(l.plan.Awaited)), example.Ref, strings.Join(example.Finalizers, ", "))
}

func countChildren(n int) string {
	if n == 1 {
		return "1 child"
	}
	return fmt.Sprintf("%d children", n)
}

// recordOnOwner puts an event on the owner or, since a terminating namespace accepts none, on its policy.
func (c *controller) recordOnOwner(view *inventory.View, owner *object.Object, policyName string, reason report.Reason, note string) {
	p := view.Set.Ownership.Policy(policyName)
	if p != nil && refusesEvents(view, owner.Namespace) {
		c.events.OnPolicy(policykind.Ownership, p, owner.String(), reason, fmt.Sprintf("%s: %s", owner.Ref, note))
		return
	}
	c.events.OnObject(view.Set.Kinds(), owner, reason, note)
}

func refusesEvents(view *inventory.View, namespace string) bool {
	if namespace == "" {
		return false
	}
	cached := view.Cached(object.Mark{Ref: object.NamespaceRef(namespace)})
	return cached == nil || cached.Terminating()
}
