package ownership

import (
	"cmp"
	"slices"
	"strconv"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"belay.dev/belay/policy/object"
	"belay.dev/belay/policy/v1alpha1"
)

// observeGoing handles an owner that a live read found terminating or absent.
func (e *evaluation) observeGoing(cs *claimState, seen sighting) error {
	switch {
	case cs.State == Ended:
		if e.Asked && seen.served {
			cs.outcome = endsByPrune
		}
		return nil
	case cs.State == Orphaned && cs.Undefined:
		return e.observeUndefined(cs, seen)
	case cs.State == Orphaned && cs.Final && seen.live != nil:
		return nil
	case !seen.served:
		return e.observeUnserved(cs, seen)
	case cs.State == Orphaned && cs.Final:
		return e.observeVanished(cs)
	case cs.State == Scheduled:
		return e.observeScheduled(cs, seen)
	case seen.live != nil:
		return e.observeDeleted(cs, seen.live, seen)
	case seen.last() != nil && !e.cameAfter(cmp.Or(seen.tombstone, &object.Tombstone{Object: seen.cached})):
		return e.observeDeleted(cs, seen.last(), seen)
	case seen.cached != nil:
		// The cache is about to see the deletion, and with it whether the children were to be kept.
		return nil
	case seen.tombstone != nil && cs.State != Orphaned:
		cs.unbind()
		return nil
	}
	return e.observeVanished(cs)
}

// cameAfter says whether the child may have been created after its owner had gone, so that its
// stamps come from a backup. Belay may hear of a deletion late, so the API server's record counts:
// its timestamps where they tell, and otherwise the order in which it stored the two.
func (e *evaluation) cameAfter(tombstone *object.Tombstone) bool {
	owner := tombstone.Object
	switch {
	case !tombstone.At.IsZero() && e.child.Created.After(tombstone.At):
		return true
	case owner.Terminating() && e.child.Created.Before(owner.Deleted):
		return false
	}
	removed, err := strconv.ParseUint(owner.ResourceVersion, 10, 64)
	return err == nil && e.child.FirstVersion > removed
}

// observeDeleted handles an owner whose deletion was seen, and confirmed by a live read.
func (e *evaluation) observeDeleted(cs *claimState, owner *object.Object, seen sighting) error {
	cs.owner, cs.outcome = owner, ownerGoing
	if err := e.admitOwner(cs); err != nil || !e.enforced(cs) {
		return err
	}
	if seen.orphaning() {
		cs.on(askedToStay)
		return nil
	}
	undefined, err := e.goesWithDefinition(owner, seen)
	switch {
	case err != nil:
		return err
	case undefined:
		e.orphan(cs)
		cs.Undefined = true
		return nil
	case cs.State == Pruned:
		cs.on(outlived)
		return nil
	case seen.last() == nil:
		// The collector may already have erased --cascade=orphan, which the cache is about to show.
		return nil
	case e.mayHaveOrphaned(cs, owner, seen):
		e.orphanForGood(cs)
		return nil
	case cs.State == Orphaned:
		cs.bind(owner)
	}
	waits := slices.ContainsFunc(e.timing(cs), func(p *Policy) bool { return p.Spec.DeleteChildren != v1alpha1.DeleteImmediately })
	if seen.live != nil && waits && len(owner.OtherFinalizers()) > 0 {
		return nil
	}
	switch keep, err := e.keepIf(cs, owner); {
	case err != nil:
		return err
	case keep:
		cs.on(askedToStay)
	case cs.doubt != nil || e.delay(cs) == 0:
		cs.outcome = endsByDeletion
	case seen.tombstone != nil:
		e.schedule(cs, seen.tombstone.At)
		e.countDown(cs, seen)
	default:
		e.schedule(cs, e.Now)
		e.countDown(cs, seen)
	}
	return nil
}

// goesWithDefinition says whether the owner was deleted along with its CRD. That deletes
// its objects just as a user would, so only the CRD itself tells.
func (e *evaluation) goesWithDefinition(owner *object.Object, seen sighting) (bool, error) {
	definition, custom, err := e.cluster.Definition(owner.Kind)
	switch {
	case err != nil || !custom:
		return false, err
	case definition == nil, definition.Terminating() && (!owner.Terminating() || !owner.Deleted.Before(definition.Deleted)):
		return true, nil
	case seen.live != nil:
		return false, nil
	}
	// The CRD may have been removed and installed again since.
	replaced := seen.tombstone != nil && seen.tombstone.Definition != "" && seen.tombstone.Definition != definition.UID
	return replaced || definition.Created.After(owner.Created), nil
}

// mayHaveOrphaned says whether the owner's delete could have been a --cascade=orphan that left no
// trace: it began while Belay was not watching, or before any of the claim's policies existed.
func (e *evaluation) mayHaveOrphaned(cs *claimState, owner *object.Object, seen sighting) bool {
	if owner.HasFinalizer(metav1.FinalizerDeleteDependents) {
		return false
	}
	return seen.last() != nil && seen.last().DeletionUnseen ||
		owner.Terminating() && !e.some(cs, func(p *Policy) bool { return !p.CreationTimestamp.After(owner.Deleted) })
}

// observeUnserved handles an owner whose kind is not served, which says nothing unless its CRD has gone.
func (e *evaluation) observeUnserved(cs *claimState, seen sighting) error {
	definition, custom, err := e.cluster.Definition(cs.Owner.Kind)
	switch {
	case err != nil || !custom || definition != nil && !definition.Terminating():
	case seen.orphaning():
		cs.on(askedToStay)
	default:
		e.orphan(cs)
		cs.Undefined = true
	}
	return err
}

// observeVanished handles an owner that is gone without its deletion having been seen.
func (e *evaluation) observeVanished(cs *claimState) error {
	if cs.State == Pruned {
		cs.on(outlived)
		return nil
	}
	if cs.State != Orphaned {
		definition, custom, err := e.cluster.Definition(cs.Owner.Kind)
		if err != nil {
			return err
		}
		e.orphan(cs)
		cs.Undefined = custom && (definition == nil || definition.Terminating() || definition.Created.After(e.child.Created))
		if !e.Asked {
			return nil
		}
	}
	e.observeOrphaned(cs, true)
	return e.spareOrphan(cs)
}

// observeUndefined confirms that an owner which went with its CRD has not come back.
func (e *evaluation) observeUndefined(cs *claimState, seen sighting) error {
	absent := seen.live == nil && seen.served
	if !absent {
		definition, _, err := e.cluster.Definition(cs.Owner.Kind)
		if err != nil {
			return err
		}
		absent = definition == nil || definition.Terminating()
	}
	e.observeOrphaned(cs, absent)
	return e.spareOrphan(cs)
}

func (e *evaluation) orphan(cs *claimState) {
	cs.on(ownerLost)
	cs.Since = e.graceStart()
}

// orphanForGood orphans a claim so that it stays so, whatever is seen of the owner's deletion later.
func (e *evaluation) orphanForGood(cs *claimState) {
	e.orphan(cs)
	cs.Final, cs.outcome = true, ownerGoing
}

// graceStart is now, rounded up so that a grace period is never cut short.
func (e *evaluation) graceStart() time.Time {
	return e.Now.UTC().Truncate(time.Second).Add(time.Second)
}
