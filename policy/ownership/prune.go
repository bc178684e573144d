package ownership

import (
	"cmp"
	"slices"
	"strconv"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"belay.dev/belay/policy/expr"
	"belay.dev/belay/policy/object"
	"belay.dev/belay/policy/v1alpha1"
)

// PruneCandidate is a claim that may be ended by a prune.
type PruneCandidate struct {
	Owner object.Ref
	// UID is the owner's, or PendingOwners.
	UID      types.UID
	Policies []string
	// Due is when a grace period ends. It is zero where keepWhile is false:
	// that prune is due once it has been false for the prune delay.
	Due time.Time
	// Undefined says that the owner went with its CRD, so the prune always needs approval.
	Undefined bool
	// Orphan says that the owner has gone. Final adds that its cascade was not approved, or may not have been meant.
	Orphan, Final bool
}

// unwanted says whether keepWhile is false under every policy of the claim.
func (e *evaluation) unwanted(cs *claimState, confirmed bool) (bool, error) {
	for _, p := range cs.policies {
		if p.keepWhile == nil {
			return false, nil
		}
		in, err := e.scope(p.keepWhile, cs.owner, confirmed)
		if err != nil {
			return false, err
		}
		keep, err := p.keepWhile.Bool(e.cluster, in)
		switch failed := expr.Failed(err); {
		case failed && cs.State == Pruned:
			// The owner lives, and may want the child again.
			cs.doubt = cmp.Or(cs.doubt, policyError(p, err))
			return false, nil
		case failed:
			// This stops prunes only: the owner's deletion doesn't depend on it.
			e.problems = append(e.problems, policyError(p, err).Error())
			return false, nil
		case keep || err != nil:
			return false, err
		}
	}
	return true, nil
}

// stillContested says whether a contested claim stays so, which it does until its owner changes.
func (e *evaluation) stillContested(cs *claimState) bool {
	version := cs.owner.ResourceVersion
	if cs.owner.Generation > 0 {
		version = "generation " + strconv.FormatInt(cs.owner.Generation, 10)
	}
	switch cs.OwnerVersion {
	case "":
		// Belay's own finalizer is about to change the resourceVersion, and must not count as a change.
		if cs.owner.Generation > 0 || cs.owner.HasFinalizer(v1alpha1.FinalizerCascade) || !e.set.Finalizable(cs.owner) {
			cs.OwnerVersion = version
		}
	case version:
	default:
		cs.bind(cs.owner)
		return false
	}
	return true
}

// observeOrphaned applies orphanGrace. Confirmed says that a live read found the owner absent.
func (e *evaluation) observeOrphaned(cs *claimState, confirmed bool) {
	if cs.State != Orphaned || !cs.marked() {
		return
	}
	if e.Asked {
		if confirmed {
			cs.outcome = endsByPrune
		}
		return
	}
	candidate := PruneCandidate{Due: cs.Since, Undefined: cs.Undefined, Orphan: true, Final: cs.Final}
	for _, p := range cs.policies {
		if cs.Undefined {
			break
		}
		if p.orphanGrace == 0 {
			return
		}
		if due := cs.Since.Add(p.orphanGrace); due.After(candidate.Due) {
			candidate.Due = due
		}
	}
	e.considerPrune(cs, candidate, confirmed && (cs.Undefined || !e.Now.Before(candidate.Due)))
}

// spareOrphan gives keepIf its say before an orphan is pruned; the owner is null.
func (e *evaluation) spareOrphan(cs *claimState) error {
	if !cs.ending() {
		return nil
	}
	keep, err := e.keepIf(cs, nil)
	if keep {
		cs.on(askedToStay)
	}
	if keep || err != nil {
		cs.outcome = unaffected
	}
	return err
}

// considerPrune reports a claim as prunable, and ends it if its prune is both allowed and confirmed.
func (e *evaluation) considerPrune(cs *claimState, candidate PruneCandidate, confirmed bool) {
	if cs.doubt != nil || !e.prunable() {
		return
	}
	if confirmed && slices.Contains(e.Prune, cs.UID) {
		cs.outcome = endsByPrune
		return
	}
	candidate.Owner, candidate.UID, candidate.Policies = cs.Owner, cs.UID, e.policyNames(cs)
	e.candidates = append(e.candidates, candidate)
}

// prunable says whether the child could be pruned at all.
func (e *evaluation) prunable() bool {
	return !e.child.Terminating() && !e.child.Kept() && !e.set.exempt(e.child) && !e.inTerminatingNamespace()
}
