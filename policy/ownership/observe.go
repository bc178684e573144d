package ownership

import (
	"errors"
	"slices"

	"belay.dev/belay/policy/object"
)

// evaluation is one run of Decide.
type evaluation struct {
	*childClaims
	Circumstances
	candidates []PruneCandidate
	problems   []string
}

// observe brings a claim up to date with its owner. With confirm it trusts no
// cache. On an error the claim keeps its child.
func (e *evaluation) observe(cs *claimState, confirm bool) error {
	if !e.enforced(cs) || cs.State.permanent() {
		return nil
	}
	if cs.State == Pending {
		return e.observePending(cs)
	}
	own := object.Mark{Ref: cs.Owner, UID: cs.UID}
	cached, tombstone := e.cluster.Cached(own), e.cluster.Tombstone(own)
	if !confirm && !e.Asked && !slices.Contains(e.Prune, cs.UID) {
		if cs.marked() && cached != nil && !cached.Terminating() && cs.State != Orphaned && cs.State != Ended && cs.State != Scheduled {
			cs.owner = cached
			return e.observeLiving(cs, false)
		}
		if e.stillGone(cs, cached, tombstone) {
			e.observeOrphaned(cs, false)
			return nil
		}
	}
	live, err := e.cluster.Read(own)
	seen := sighting{cached: cached, tombstone: tombstone, served: !errors.Is(err, object.ErrNotServed)}
	if err != nil && seen.served {
		return err
	}
	switch {
	case live == nil || live.UID == cs.UID:
		seen.live = live
	case cs.names(live):
		// The mark is the truth, and it names this successor.
		cs.bind(live)
		seen = sighting{live: live, cached: e.cluster.Cached(object.Mark{Ref: cs.Owner, UID: cs.UID}), served: true}
	default:
		seen.namesake = true
	}
	if seen.live == nil || seen.live.Terminating() {
		return e.observeGoing(cs, seen)
	}
	if cs.owner = seen.live; cs.State == Orphaned || cs.State == Ended || cs.State == Scheduled {
		cs.bind(seen.live)
	}
	return e.observeLiving(cs, true)
}

// sighting is all that is known of one owner, by its UID.
type sighting struct {
	// live is what the API server has, and cached what the cache has. Either may be nil.
	live, cached *object.Object
	tombstone    *object.Tombstone
	// served is false if the owner's kind is not served, so that nothing could be read.
	served bool
	// namesake says that another object has the owner's name now, and that the mark doesn't mean it.
	namesake bool
}

// last returns the last state in which the cache showed the owner's deletion, or nil if it hasn't shown that.
func (s sighting) last() *object.Object {
	switch {
	case s.tombstone != nil:
		return s.tombstone.Object
	case s.cached.Terminating():
		return s.cached
	}
	return nil
}

// orphaning says whether the owner was seen to be deleted with --cascade=orphan.
func (s sighting) orphaning() bool {
	return s.live != nil && s.live.Orphaning || s.last() != nil && s.last().Orphaning
}

// stillGone says whether the cache has nothing new on an owner that had already gone, so that no read is needed.
func (e *evaluation) stillGone(cs *claimState, cached *object.Object, tombstone *object.Tombstone) bool {
	if cs.State != Ended && cs.State != Orphaned {
		return false
	}
	if named := e.cluster.Cached(cs.mark); named != nil && (named.UID != cs.UID || !named.Terminating()) {
		return false
	}
	return cs.State == Ended || cs.Undefined || cached == nil && (cs.Final || tombstone == nil || e.cameAfter(tombstone))
}

// observeLiving applies keepWhile to a claim whose owner lives.
func (e *evaluation) observeLiving(cs *claimState, confirmed bool) error {
	if !cs.marked() {
		cs.policies = nil
		return nil
	}
	if err := e.admitOwner(cs); err != nil || !e.enforced(cs) {
		return err
	}
	dropped, err := e.unwanted(cs, confirmed)
	switch {
	case err != nil || cs.doubt != nil:
		return err
	case !dropped:
		cs.bind(cs.owner)
		return nil
	case cs.State == Pruned:
		return nil
	case cs.State == Bound && slices.Contains(e.PrunedBefore, cs.UID):
		cs.on(recreated)
	}
	if cs.State == Contested && e.stillContested(cs) {
		return nil
	}
	if keep, err := e.keepIf(cs, cs.owner); keep || err != nil {
		return err
	}
	e.considerPrune(cs, PruneCandidate{}, confirmed)
	return nil
}
