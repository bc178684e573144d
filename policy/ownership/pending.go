package ownership

import (
	"errors"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"belay.dev/belay/policy/object"
)

// PendingOwners stands in for an owner's UID in the prune of a child whose owners were never seen.
const PendingOwners types.UID = "pending"

// observePending binds a pending claim if its owner has appeared.
func (e *evaluation) observePending(cs *claimState) error {
	if cs.doubt != nil {
		return nil
	}
	cached := e.cluster.Cached(cs.mark)
	// A UID can mean no other owner, so its deletion counts even if the child was never bound.
	// In Audit mode no child is, and the report needs them all.
	if tombstone := e.cluster.Tombstone(cs.mark); cached == nil && tombstone != nil && (cs.mark.UID != "" || e.set.audit) && !e.cameAfter(tombstone) {
		cs.bind(tombstone.Object)
		return e.observe(cs, true)
	}
	pruning := slices.Contains(e.Prune, PendingOwners)
	if cached == nil && !e.Asked && !pruning {
		return nil
	}
	mark := cs.mark
	if cached != nil {
		mark.Ref = cached.Ref
	}
	// A stale cache must not bind a child to an owner that had gone before it came.
	live, err := e.cluster.Read(mark)
	switch {
	case errors.Is(err, object.ErrNotServed):
		return nil
	case err != nil:
		return err
	case cs.names(live):
		if cs.bind(live); live.Terminating() {
			return e.observe(cs, true)
		}
		return e.observeLiving(cs, false)
	}
	due := e.pendingDue(cs)
	if err := e.admitOwner(cs); err != nil || !e.Asked && (!pruning || due.IsZero() || e.Now.Before(due) || !e.prunable()) {
		return err
	}
	keep, err := e.keepIf(cs, nil)
	if !keep && err == nil {
		cs.outcome = endsByPrune
	}
	return err
}

// pendingGrace is the longest pendingGrace of the claim's policies, or zero unless all of them have one.
func (e *evaluation) pendingGrace(cs *claimState) time.Duration {
	var longest time.Duration
	for _, p := range cs.policies {
		if p.pendingGrace == 0 || !e.set.enforces(p) {
			return 0
		}
		longest = max(longest, p.pendingGrace)
	}
	return longest
}

// pendingDue is when a pending claim's grace ends, or zero if no clock runs.
func (e *evaluation) pendingDue(cs *claimState) time.Time {
	grace := e.pendingGrace(cs)
	if grace == 0 || cs.Since.IsZero() {
		return time.Time{}
	}
	return cs.Since.Add(grace)
}

// timePending starts the clock of a claim that is pending under a pendingGrace, and stops that of one that no longer is.
func (e *evaluation) timePending(cs *claimState) {
	_, served := e.set.kinds[cs.Owner.Kind]
	switch {
	case cs.State != Pending:
	case e.pendingGrace(cs) == 0 || !served:
		cs.Since = time.Time{}
	case cs.Since.IsZero() && e.set.audit:
		// Audit mode stores nothing, so the child's age stands in.
		cs.Since = e.child.Created
	case cs.Since.IsZero():
		cs.Since = e.graceStart()
	}
}

// considerPendingPrune reports the child as a prune candidate if nothing keeps it but pending claims that have a grace.
// A pending claim has no state to end in, so its prune would come up again and again on a child that stays.
func (e *evaluation) considerPendingPrune() error {
	candidate := PruneCandidate{UID: PendingOwners}
	var pending []*claimState
	for _, cs := range e.states {
		switch due := e.pendingDue(cs); {
		case cs.State == Pending && !due.IsZero() && cs.doubt == nil && !cs.ending():
			candidate.Owner, candidate.Due = cs.Owner, later(candidate.Due, due)
			candidate.Policies, pending = append(candidate.Policies, e.policyNames(cs)...), append(pending, cs)
		case e.keptBy(cs) != "":
			return nil
		}
	}
	if len(pending) == 0 || len(e.unreadable) > 0 || !e.prunable() {
		return nil
	}
	for _, cs := range pending {
		if keep, err := e.keepIf(cs, nil); keep || err != nil || cs.doubt != nil {
			return err
		}
	}
	slices.Sort(candidate.Policies)
	candidate.Policies = slices.Compact(candidate.Policies)
	e.candidates = append(e.candidates, candidate)
	return nil
}
