package cleanup

import (
	"context"
	"sync"
	"time"

	"belay.dev/belay/policy"
)

// A round queues this many children at this interval, and fewer if the queue hasn't kept up. All at once
// they would take every core from the webhooks, and the queue would keep the memory that it grew to.
const roundBatch, roundInterval = 32, 8 * time.Millisecond

// sweep queues what a deletion may be waiting for at once, and asks for a round of the other children.
func (c *controller) sweep(ctx context.Context, _ struct{}) (time.Duration, error) {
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
	c.children.AddLast(c.status.ChildrenExcept(func(ref policy.Ref) bool {
		o := view.Cached(policy.Mark{Ref: ref})
		return o != nil && view.Set.Concerns(o)
	})...)
	c.round.ask(children)
	c.rounds.Add(struct{}{})
	c.prunes.Add(struct{}{})
	return 0, nil
}

func (c *controller) advanceRound(context.Context, struct{}) (time.Duration, error) {
	batch, more := c.round.take(roundBatch - c.children.Len())
	if c.children.AddLast(refs(batch)...); more {
		return roundInterval, nil
	}
	return 0, nil
}

// round hands out every child once. One that has begun is finished before the next, so that frequent sweeps starve no child.
type round struct {
	mu         sync.Mutex
	left, next []*policy.Object
	// ended counts the rounds that have been handed out whole. Awaited is the count that [round.settled] waits for, or zero.
	ended, awaited int
}

// ask replaces the children of the next round.
func (r *round) ask(children []*policy.Object) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.next = children; len(r.left) == 0 {
		r.left, r.next = children, nil
	}
}

// take returns up to so many children, and says whether there are more.
func (r *round) take(most int) (batch []*policy.Object, more bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	cut := min(max(most, 0), len(r.left))
	if batch, r.left = r.left[:cut], r.left[cut:]; cut > 0 && len(r.left) == 0 {
		r.left, r.next, r.ended = r.next, nil, r.ended+1
	}
	return batch, len(r.left) > 0
}

// settled is false until the rounds that had been asked for at its first such answer have ended. Later ones don't put that off.
func (r *round) settled() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.awaited == 0 {
		r.awaited = r.ended + min(len(r.left), 1) + min(len(r.next), 1)
	}
	if len(r.left) > 0 && r.ended < r.awaited {
		return false
	}
	r.awaited = 0
	return true
}
