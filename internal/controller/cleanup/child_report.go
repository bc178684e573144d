package cleanup

import (
	"cmp"
	"fmt"
	"slices"

	"belay.dev/belay/internal/inventory"
	"belay.dev/belay/internal/policykind"
	"belay.dev/belay/internal/report"
	"belay.dev/belay/policy/object"
	"belay.dev/belay/policy/ownership"
)

// reportChild counts a child under each of its policies, and notes the claims that may be pruned.
func (c *controller) reportChild(view *inventory.View, child *object.Object, enforced ownership.Decision, when ownership.Circumstances) {
	audited := decideForAudit(view, child, when)
	c.countChild(view, child, enforced, audited)
	c.notePruneCandidates(child.Ref, child, slices.Concat(enforced.PruneCandidates, auditedPruneCandidates(view, audited)))
	// Once the binding records that the child came back after a prune, the memory of that prune is no longer needed.
	if len(when.PrunedBefore) > 0 && !enforced.Changed {
		c.candidates.forgetPrune(child.Ref)
	}
}

// decideForAudit says what would happen to a child if its policies in Audit mode enforced. It is empty if there are none.
func decideForAudit(view *inventory.View, child *object.Object, when ownership.Circumstances) ownership.Decision {
	if !slices.ContainsFunc(view.Set.Ownership.AsChild(child.Kind), (*ownership.Policy).Audit) {
		return ownership.Decision{}
	}
	// An error leaves the count incomplete, and the policy's status says which kind can't be read.
	decision, _ := view.Set.Audited().Ownership.Decide(child, withoutTombstones{view}, when)
	return decision
}

// withoutTombstones is a view that has seen no deletion. Audit mode stores no claim,
// so a child whose owner has gone is pending there, however recently that was.
type withoutTombstones struct{ *inventory.View }

// Tombstone implements object.Cluster.
func (withoutTombstones) Tombstone(object.Mark) *object.Tombstone { return nil }

// countChild stores the child's state under each policy, and records an event if it has become unreadable or contested.
func (c *controller) countChild(view *inventory.View, child *object.Object, enforced, audited ownership.Decision) {
	var states []report.ChildState
	for _, p := range view.Set.Ownership.AsChild(child.Kind) {
		decision := enforced
		if p.Audit() {
			decision = audited
		}
		if state := decision.StateUnder(p.Name); state != "" {
			states = append(states, report.ChildState{Policy: p.Name, State: state})
		}
	}
	newStates := c.status.SetChild(child.Ref, states...)
	for _, entered := range newStates {
		p := view.Set.Ownership.Policy(entered.Policy)
		switch entered.State {
		case ownership.Unreadable:
			firstProblem := cmp.Or(slices.Concat(enforced.Problems, audited.Problems)...)
			c.events.OnPolicy(policykind.Ownership, p, "", report.Unreadable, fmt.Sprintf("%s: %s", child.Ref, firstProblem))
		case ownership.Contested:
			note := fmt.Sprintf("%s was created again after its prune, and is left alone until its owner changes", child.Ref)
			c.events.OnPolicy(policykind.Ownership, p, "", report.Contested, note)
		}
	}
}

// auditedPruneCandidates lists the prunes that policies in Audit mode would make, each under those policies only.
func auditedPruneCandidates(view *inventory.View, audited ownership.Decision) []ownership.PruneCandidate {
	enforces := func(name string) bool { return !view.Set.Ownership.Policy(name).Audit() }
	var candidates []ownership.PruneCandidate
	for _, candidate := range audited.PruneCandidates {
		candidate.Policies = slices.DeleteFunc(candidate.Policies, enforces)
		if len(candidate.Policies) > 0 {
			candidates = append(candidates, candidate)
		}
	}
	return candidates
}

func (c *controller) notePruneCandidates(ref object.Ref, child *object.Object, candidates []ownership.PruneCandidate) {
	changed := c.candidates.set(ref, child, candidates, c.clock.Now())
	if changed {
		c.prunes.AddAfter(weighingDelay, struct{}{})
	}
}
