package ownership

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"belay.dev/belay/policy/internal/expr"
	"belay.dev/belay/policy/internal/object"
	"belay.dev/belay/policy/v1alpha1"
)

// afterOwnerDelay gives a dispatcher time to notice that the owner has gone, under deleteChildren: AfterOwner.
const afterOwnerDelay = 5 * time.Second

// evaluation is one run of Decide.
type evaluation struct {
	*childClaims
	Circumstances
	lapses   []Lapse
	problems []string
}

// observe brings a tie up to date with its owner. With confirm it trusts no
// cache. On an error the tie keeps its child.
func (d *evaluation) observe(t *claimState, confirm bool) error {
	if !d.enforced(t) || t.State == Copied || t.State == Kept {
		return nil
	}
	if t.State == Pending {
		return d.observePending(t)
	}
	own := object.Mark{Ref: t.Owner, UID: t.UID}
	cached, departure := d.cluster.Cached(own), d.cluster.Departure(own)
	confirm = confirm || d.Asked || slices.Contains(d.Prune, t.UID)
	if !confirm {
		if t.marked && cached != nil && !cached.Terminating() && t.State != Orphaned && t.State != Ended {
			t.owner = cached
			return d.observeLiving(t, false)
		}
		if d.settled(t, cached, departure) {
			d.observeOrphaned(t, false)
			return nil
		}
	}
	live, err := d.cluster.Read(own)
	served := !errors.Is(err, object.ErrNotServed)
	if err != nil && served {
		return err
	}
	if live != nil && live.UID != t.UID {
		if !t.names(live) {
			live = nil
		} else {
			// The mark is the truth, and it names this successor.
			t.bind(live)
			cached, departure = d.cluster.Cached(object.Mark{Ref: t.Owner, UID: t.UID}), nil
		}
	}
	if departure == nil && cached.Terminating() {
		departure = &object.Tombstone{Object: cached}
	}
	switch {
	case live != nil && !live.Terminating():
		if t.owner = live; t.State == Orphaned || t.State == Ended {
			t.bind(live)
		}
		return d.observeLiving(t, true)
	case t.State == Ended:
		t.ending, t.pruning = d.Asked && served, d.Asked
		return nil
	case t.State == Orphaned && t.Undefined:
		return d.observeUndefined(t, live, served)
	case live != nil:
		return d.observeDeparting(t, live, departure, false)
	case !served:
		return d.observeUnserved(t, departure)
	case departure != nil && !d.postdates(departure):
		return d.observeDeparting(t, departure.Object, departure, true)
	case cached != nil:
		// The cache is about to see the deletion, and with it whether the children were to be kept.
		return nil
	}
	return d.observeVanished(t)
}

// settled says whether nothing has happened to an owner that was already gone.
func (d *evaluation) settled(t *claimState, cached *object.Object, departure *object.Tombstone) bool {
	if t.State != Ended && t.State != Orphaned {
		return false
	}
	if named := d.cluster.Cached(t.mark); named != nil && (named.UID != t.UID || !named.Terminating()) {
		return false
	}
	return t.State == Ended || t.Undefined || cached == nil && (departure == nil || d.postdates(departure))
}

// postdates says whether the child was created after its owner had gone, so that its stamps come from a backup.
func (d *evaluation) postdates(departure *object.Tombstone) bool {
	return !departure.At.IsZero() && d.child.Created.After(departure.At)
}

func (d *evaluation) observePending(t *claimState) error {
	if t.doubt != nil {
		return nil
	}
	// A UID can mean no other owner, so its seen deletion counts even if the child came late.
	if departure := d.cluster.Departure(t.mark); departure != nil && (t.mark.UID != "" || d.set.audit) && !d.postdates(departure) && d.cluster.Cached(t.mark) == nil {
		t.bind(departure.Object)
		return d.observe(t, true)
	}
	cached := d.cluster.Cached(t.mark)
	if cached == nil && !d.Asked {
		return nil
	}
	mark := t.mark
	if cached != nil {
		mark.Ref = cached.Ref
	}
	// A stale cache must not bind a child to an owner that had gone before it came.
	live, err := d.cluster.Read(mark)
	switch {
	case errors.Is(err, object.ErrNotServed):
		return nil
	case err != nil:
		return err
	case !t.names(live):
		if err := d.admitOwner(t); err != nil || !d.Asked {
			return err
		}
		keep, err := d.keepIf(t, nil)
		t.ending, t.pruning = !keep && err == nil, true
		return err
	}
	t.bind(live)
	if live.Terminating() {
		return d.observe(t, true)
	}
	return d.observeLiving(t, false)
}

// observeDeparting handles an owner whose deletion was seen, and confirmed by a live read.
func (d *evaluation) observeDeparting(t *claimState, owner *object.Object, departure *object.Tombstone, gone bool) error {
	t.owner, t.departing = owner, true
	if err := d.admitOwner(t); err != nil || !d.enforced(t) {
		return err
	}
	if owner.Orphaning || departure != nil && departure.Object.Orphaning {
		t.end(Kept)
		return nil
	}
	definition, custom, err := d.cluster.Definition(t.Owner.Kind)
	if err != nil {
		return err
	}
	// Deleting a CRD deletes its objects just as a user would; only the CRD itself tells.
	if custom && (definition == nil ||
		definition.Terminating() && (!owner.Terminating() || !owner.Deleted.Before(definition.Deleted)) ||
		gone && departure.Definition != "" && departure.Definition != definition.UID ||
		gone && definition.Created.After(owner.Created)) {
		d.orphan(t, true)
		return nil
	}
	if t.State == Pruned {
		t.end(Ended)
		return nil
	}
	if t.State == Orphaned {
		t.bind(owner)
	}
	waits := d.some(t, func(spec *v1alpha1.OwnershipPolicySpec) bool {
		return spec.DeleteChildren != v1alpha1.DeleteImmediately
	})
	if !gone && waits && len(owner.OtherFinalizers()) > 0 {
		return nil
	}
	keep, err := d.keepIf(t, owner)
	if keep {
		t.end(Kept)
	}
	t.ending = !keep && err == nil
	late := d.some(t, func(spec *v1alpha1.OwnershipPolicySpec) bool { return spec.DeleteChildren == v1alpha1.DeleteAfterOwner })
	if t.ending && late && (!gone || departure.At.IsZero() || d.Now.Before(departure.At.Add(afterOwnerDelay))) {
		t.ending, t.deferred = false, true
	}
	return err
}

// observeUnserved handles an owner whose kind is not served, which says nothing unless its CRD has gone.
func (d *evaluation) observeUnserved(t *claimState, departure *object.Tombstone) error {
	definition, custom, err := d.cluster.Definition(t.Owner.Kind)
	switch {
	case err != nil || !custom || definition != nil && !definition.Terminating():
	case departure != nil && departure.Object.Orphaning:
		t.end(Kept)
	default:
		d.orphan(t, true)
	}
	return err
}

// observeVanished handles an owner that is gone without its deletion having been seen.
func (d *evaluation) observeVanished(t *claimState) error {
	switch t.State {
	case Pruned:
		t.end(Ended)
	case Orphaned:
		d.observeOrphaned(t, true)
		return d.spareOrphan(t)
	default:
		definition, custom, err := d.cluster.Definition(t.Owner.Kind)
		if err != nil {
			return err
		}
		d.orphan(t, custom && (definition == nil || definition.Terminating() || definition.Created.After(d.child.Created)))
		if d.Asked {
			d.observeOrphaned(t, true)
			return d.spareOrphan(t)
		}
	}
	return nil
}

// observeUndefined confirms that an owner which went with its CRD has not come back.
func (d *evaluation) observeUndefined(t *claimState, live *object.Object, served bool) error {
	absent := live == nil && served
	if !absent {
		definition, _, err := d.cluster.Definition(t.Owner.Kind)
		if err != nil {
			return err
		}
		absent = definition == nil || definition.Terminating()
	}
	d.observeOrphaned(t, absent)
	return d.spareOrphan(t)
}

func (d *evaluation) orphan(t *claimState, undefined bool) {
	t.end(Orphaned)
	// Rounded up, so that a grace period is never cut short.
	t.Since, t.Undefined = d.Now.UTC().Truncate(time.Second).Add(time.Second), undefined
}

// end moves a claim to a state in which it no longer binds.
func (t *claimState) end(state State) {
	t.Claim = Claim{Policies: t.Policies, Owner: t.Owner, UID: t.UID, State: state}
}

// keepIf asks every policy of the tie whether the child should outlive the
// claim. An expression that fails casts doubt on the tie.
func (d *evaluation) keepIf(t *claimState, owner *object.Object) (bool, error) {
	for _, p := range t.policies {
		if p.keepIf == nil {
			continue
		}
		in, err := d.scope(p.keepIf, owner, true)
		if err == nil && p.keepIf.Reads(expr.Related) {
			in.Related, err = d.related(p)
		}
		keep := false
		if err == nil {
			keep, err = p.keepIf.Bool(d.cluster, in)
		}
		if expr.Failed(err) {
			t.doubt, t.keepIfFailed = cmp.Or(t.doubt, policyError(p, err)), true
		} else if keep || err != nil {
			return keep, err
		}
	}
	return false, nil
}

func (d *evaluation) related(p *Policy) (*object.Object, error) {
	ref, ok, err := d.set.follow(p.related, d.child)
	if err != nil {
		return nil, expr.Failure(err)
	}
	if !ok {
		return nil, nil
	}
	related, err := d.cluster.Read(object.Mark{Ref: ref})
	if errors.Is(err, object.ErrNotServed) {
		return nil, expr.Failure(err)
	}
	return related, err
}
