package cleanup

import (
	"context"
	"sync"
	"time"

	"belay.dev/belay/policy/object"
)

// A round queues this many children at this interval, and fewer if the queue hasn't kept up. All at once
// they would take every core from the webhooks, and the queue would keep the memory that it grew to.
const roundBatch, roundInterval = 32, 8 * time.Millisecond

// resync looks at everything again, after a change of leader or policy, or when a kind can be listed again.
// It queues at once what a deletion may be waiting for. The other children follow in a slow round.
func (c *controller) resync(ctx context.Context, _ struct{}) (time.Duration, error) {
	view := c.inv.Forecast(ctx)
	if view.Set == nil {
		return 0, nil
	}
	children, owners := view.Involved()
	for _, owner := range owners {
		c.owners.Add(keyOf(owner))
	}
	for _, child := range children {
		if child.Terminating() {
			c.children.Add(child.Ref)
		}
	}
	// An object that is counted as a child may no longer be one under the new policies.
	stillAChild := func(ref object.Ref) bool {
		o := view.Cached(object.Mark{Ref: ref})
		return o != nil && view.Set.Ownership.Concerns(o)
	}
	c.children.AddLast(c.status.ChildrenExcept(stillAChild)...)
	c.roundsDue.add(children)
	c.rounds.Add(struct{}{})
	c.prunes.Add(struct{}{})
	return 0, nil
}

func (c *controller) advanceRound(context.Context, struct{}) (time.Duration, error) {
	batch, more := c.roundsDue.take(roundBatch - c.children.Len())
	c.children.AddLast(refsOf(batch)...)
	if more {
		return roundInterval, nil
	}
	return 0, nil
}

// childRounds hands out lists of children, a few at a time. A round that has begun is
// finished before the next, so that frequent resyncs don't keep the last children waiting for ever.
type childRounds struct {
	mu sync.Mutex
	// current has what is left of the round that has begun, and next the one after it.
	current, next []*object.Object
	// finished counts the rounds that have been handed out whole.
	finished int
	// awaited is the count that [childRounds.caughtUp] waits for, or zero.
	awaited int
}

// add asks for a round of these children, in place of any that has not begun.
func (r *childRounds) add(children []*object.Object) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.current) == 0 {
		r.current, r.next = children, nil
	} else {
		r.next = children
	}
}

// take returns up to so many children, and says whether there are more.
func (r *childRounds) take(most int) (batch []*object.Object, more bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	size := min(max(most, 0), len(r.current))
	batch, r.current = r.current[:size], r.current[size:]
	if size > 0 && len(r.current) == 0 {
		r.current, r.next = r.next, nil
		r.finished++
	}
	return batch, len(r.current) > 0
}

// caughtUp is for one caller, who asks until it says yes. It does so once the rounds that were due
// at the first of those calls have finished. Rounds that are added in between don't put that off.
func (r *childRounds) caughtUp() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.awaited == 0 {
		r.awaited = r.finished + r.due()
	}
	if len(r.current) > 0 && r.finished < r.awaited {
		return false
	}
	r.awaited = 0
	return true
}

// due counts the rounds that have not finished.
func (r *childRounds) due() int {
	switch {
	case len(r.next) > 0:
		return 2
	case len(r.current) > 0:
		return 1
	}
	return 0
}
