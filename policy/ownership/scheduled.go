package ownership

import (
	"cmp"
	"time"

	"k8s.io/apimachinery/pkg/types"
)

// A scheduled claim is the stored record that its owner's deletion was seen and confirmed.
// It lets a cascade go on after the owner has gone, under any leader.

// lingered is how much later than its record an owner must go for the record to be written again.
const lingered = 5 * time.Second

// Postponement asks that a cascade's remaining children be scheduled, since their owner is let go before them.
type Postponement struct {
	Owner types.UID
	// Since is when the cascade's wait began.
	Since time.Time
}

// schedule records that the claim ends after its owner has gone.
func (e *evaluation) schedule(cs *claimState, since time.Time) {
	cs.on(postponed)
	// A child that is younger than its record counts as restored from a backup.
	cs.Since = later(since, e.child.Created).UTC().Truncate(time.Millisecond)
}

// observeScheduled handles a scheduled claim whose owner is terminating or absent.
func (e *evaluation) observeScheduled(cs *claimState, seen sighting) error {
	if seen.live == nil && e.child.Created.After(cs.Since) {
		cs.unbind()
		return nil
	}
	cs.owner, cs.outcome = cmp.Or(seen.live, seen.last()), ownerGoing
	if err := e.admitOwner(cs); err != nil || !e.enforced(cs) {
		return err
	}
	if seen.orphaning() {
		cs.on(askedToStay)
		return nil
	}
	if e.countDown(cs, seen); !cs.ending() {
		return nil
	}
	// The child may have opted out while it waited.
	keep, err := e.keepIf(cs, cs.owner)
	if keep {
		cs.on(askedToStay)
	}
	if keep || err != nil {
		cs.outcome = ownerGoing
	}
	return err
}

// countDown says whether a scheduled claim ends now, and otherwise when.
func (e *evaluation) countDown(cs *claimState, seen sighting) {
	delay := e.delay(cs)
	switch {
	case delay == 0:
		cs.due, cs.outcome = cs.Since, endsByDeletion
		return
	case seen.namesake && e.some(cs, func(p *Policy) bool { return p.Spec.Delay != nil }):
		// The owner was put back in time, but a mark by UID can't follow it until the dispatcher writes a new one.
		e.orphanForGood(cs)
		return
	case seen.live != nil || seen.cached != nil:
		cs.outcome = afterOwner
		return
	}
	gone := cs.Since
	if seen.tombstone != nil {
		gone = later(gone, seen.tombstone.At)
	}
	if gone.Sub(cs.Since) > lingered {
		cs.Since = gone.UTC().Truncate(time.Millisecond)
	}
	if cs.due, cs.outcome = gone.Add(delay), endsByDeletion; e.Now.Before(cs.due) {
		cs.outcome = afterOwner
	}
}

// delay is the longest time that the claim's policies wait after the owner has gone.
func (e *evaluation) delay(cs *claimState) time.Duration {
	var longest time.Duration
	for _, p := range e.timing(cs) {
		longest = max(longest, p.delay)
	}
	return longest
}

// leaveBehind keeps a claim from ending now, if the caller is letting its owner go before the child.
func (e *evaluation) leaveBehind(cs *claimState) {
	switch {
	case cs.outcome != endsByDeletion || e.child.Terminating():
	case cs.UID == e.Abandon:
		e.orphanForGood(cs)
	case cs.UID == e.Postpone.Owner:
		if cs.State != Scheduled {
			e.schedule(cs, e.Postpone.Since)
		}
		cs.outcome = afterOwner
	}
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
