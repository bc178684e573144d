package cleanup

import (
	"cmp"
	"context"
	"slices"
	"sync"

	"belay.dev/belay/internal/inventory"
	"belay.dev/belay/internal/queue"
	"belay.dev/belay/internal/write"
	"belay.dev/belay/policy"
)

// run takes steps side by side, for one slice of time. It leaves those that it has no
// time for in the progress, if they need no wave to be over and nothing has failed.
func (p *pass) run(ctx context.Context, steps []policy.Step, when policy.Circumstances) (unfinished bool, err error) {
	live, until := p.view.Live(), p.clock.Now().Add(slice)
	var mu sync.Mutex
	var workers sync.WaitGroup
	var latecomer *policy.Object
	// A goroutine for each step would spend a twentieth of the cascade's CPU on growing its stack.
	next := make(chan policy.Step)
	for range min(len(steps), p.writer.Concurrency()) {
		workers.Go(func() {
			for step := range next {
				o := p.take(ctx, live, step, when)
				mu.Lock()
				if p.count(step.Child, o.decision, o.result) {
					p.written[step.Child.Kind] = true
				}
				if o.result.Deleted && p.deletesLatecomer(step) {
					latecomer = step.Child
				}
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
		if p.inv.Outdated(step.Child) {
			continue
		}
		if unfinished = started > 0 && p.clock.Now().After(until); unfinished {
			left = steps[i:]
			break
		}
		started++
		next <- step
	}
	close(next)
	workers.Wait()
	if latecomer != nil {
		p.noteLatecomer(latecomer)
	}
	if p.rest = nil; err == nil && p.tried == nil && when.Postpone.Owner == "" && !slices.ContainsFunc(left, func(step policy.Step) bool { return step.Wave > policy.WaveOrdinary }) {
		p.rest = left
	}
	// A pass whose steps fail must go on to the check of its timeout.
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
func (p *pass) take(ctx context.Context, live *inventory.Live, step policy.Step, when policy.Circumstances) outcome {
	// The owners of a shared child would each confirm all the others, and only one write could win.
	if _, busy := p.deciding.LoadOrStore(step.Child.UID, true); busy {
		return outcome{tried: true}
	}
	defer p.deciding.Delete(step.Child.UID)
	if p.inv.Outdated(step.Child) {
		return outcome{}
	}
	when.Now = p.clock.Now()
	confirmed, decideErr := live.Decide(step.Child, step.Decision, when)
	d := confirmed.Decision()
	if d.Action == policy.Delete && step.Decision.Action != policy.Delete {
		// It may belong to a later wave, which the next plan will tell.
		return outcome{tried: true, err: decideErr}
	}
	result, err := p.apply(ctx, confirmed, p.user)
	if result.Patched {
		p.shared.wrote(step.Child, p.clock.Since(when.Now))
	}
	return outcome{d, result, !queue.Raced(err), cmp.Or(err, decideErr)}
}

// idle says that no cascade is at work on a child.
func (c *controller) idle(child *policy.Object) bool {
	_, busy := c.deciding.Load(child.UID)
	return !busy
}
