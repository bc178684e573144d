package cleanup

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"belay.dev/belay/internal/inventory"
	"belay.dev/belay/internal/queue"
	"belay.dev/belay/internal/write"
	"belay.dev/belay/policy"
)

// errBusy keeps an owner's clock running while other owners try, and fail, to write a child that they share.
var errBusy = fmt.Errorf("another owner is at work on a shared child: %w", queue.ErrRaced)

// run takes steps side by side. It starts none after the given time, and leaves
// those in the progress if no order binds them and nothing has failed.
func (c *controller) run(ctx context.Context, live *inventory.Live, steps []policy.Step, p *progress, until time.Time) (unfinished bool, err error) {
	var mu sync.Mutex
	var workers sync.WaitGroup
	// A goroutine for each step would spend a twentieth of the cascade's CPU on growing its stack.
	next := make(chan policy.Step)
	for range min(len(steps), c.writer.Concurrency()) {
		workers.Go(func() {
			for step := range next {
				o := c.take(ctx, live, step)
				mu.Lock()
				p.count(step.Child, o.decision, o.result)
				if p.tried != nil && o.tried {
					p.tried[step.Child.UID] = true
				}
				if err == nil || queue.Raced(err) {
					err = cmp.Or(o.err, err)
				}
				mu.Unlock()
			}
		})
	}
	started, left := 0, []policy.Step(nil)
	for i, step := range steps {
		if c.inv.Outdated(step.Child) {
			continue
		}
		if unfinished = started > 0 && time.Now().After(until); unfinished {
			left = steps[i:]
			break
		}
		started++
		next <- step
	}
	close(next)
	workers.Wait()
	if p.rest = nil; err == nil && p.tried == nil && !slices.ContainsFunc(left, func(step policy.Step) bool { return step.Wave > 0 }) {
		p.rest = left
	}
	// Steps that all fail, and slowly, must still let the clock run.
	return unfinished && (err == nil || queue.Raced(err)), err
}

// outcome is what came of a step.
type outcome struct {
	decision policy.Decision
	result   write.Result
	// tried is false if the child has changed since the plan, and is worth another step.
	tried bool
	err   error
}

// take decides a step again against the API server, and carries that out.
func (c *controller) take(ctx context.Context, live *inventory.Live, step policy.Step) outcome {
	// The owners of a shared child would each confirm all the others, and only one write could win.
	if _, busy := c.deciding.LoadOrStore(step.Child.UID, true); busy {
		return outcome{tried: true, err: errBusy}
	}
	defer c.deciding.Delete(step.Child.UID)
	if c.inv.Outdated(step.Child) {
		return outcome{}
	}
	confirmed, decideErr := live.Decide(step.Child, step.Decision, policy.Circumstances{Now: time.Now()})
	d := confirmed.Decision()
	if d.Action == policy.Delete && step.Decision.Action != policy.Delete {
		// It may belong to a later wave, which the next plan will tell.
		return outcome{tried: true, err: decideErr}
	}
	result, err := c.apply(ctx, confirmed)
	return outcome{d, result, !queue.Raced(err), cmp.Or(err, decideErr)}
}

// idle says that no cascade is at work on a child.
func (c *controller) idle(child *policy.Object) bool {
	_, busy := c.deciding.Load(child.UID)
	return !busy
}
