package cleanup

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"k8s.io/utils/ptr"

	"belay.dev/belay/internal/inventory"
	"belay.dev/belay/internal/queue"
	"belay.dev/belay/internal/write"
	"belay.dev/belay/policy/object"
	"belay.dev/belay/policy/ownership"
)

// One live confirmation of an owner's deletion serves for this long. A larger cascade
// then goes to the back of the queue, and confirms again.
const confirmationLifetime = 2 * time.Second

// outcome is what came of one step.
type outcome struct {
	step     ownership.Step
	decision ownership.Decision
	result   write.Result
	err      error
	// applied says that the step got as far as the writer.
	applied bool
	// stale says that the child or the policies have changed since the plan, so the step doesn't count as a try.
	stale bool
}

func (o outcome) wrote() bool { return o.result.Patched || o.result.Deleted }

// futile says that the same step would most likely come to nothing again.
func (o outcome) futile() bool {
	if !o.applied || o.stale {
		return false
	}
	return o.err != nil || !o.wrote()
}

// run takes steps side by side, for as long as one confirmation serves. OutOfTime says that steps are left, and that nothing has failed.
func (l *look) run(ctx context.Context, steps []ownership.Step, when ownership.Circumstances) (outOfTime bool, err error) {
	outcomes, left := l.takeSteps(ctx, steps, when)
	for _, o := range outcomes {
		l.noteOutcome(o)
		// A lost race is the error only if there is no real one.
		if err == nil || queue.Raced(err) {
			err = cmp.Or(o.err, err)
		}
	}
	l.noteRecreatedChildren(outcomes)

	l.cascade.leftOver = nil
	ordinaryRun := !l.cascade.overdue() && when.Postpone.Owner == ""
	if err == nil && ordinaryRun && !slices.ContainsFunc(left, inLaterWave) {
		l.cascade.leftOver, l.cascade.leftOverUnder = left, l.view.Set
	}
	// A look whose steps fail must go on to the owner, or it would never record when its wait began.
	failed := err != nil && !queue.Raced(err)
	return len(left) > 0 && !failed, err
}

// takeSteps returns the outcomes of the steps that it had time for, and the other steps.
func (l *look) takeSteps(ctx context.Context, steps []ownership.Step, when ownership.Circumstances) (outcomes []outcome, left []ownership.Step) {
	live, deadline := l.view.Live(), l.ctrl.clock.Now().Add(confirmationLifetime)
	var mu sync.Mutex
	var workers sync.WaitGroup
	// A goroutine for each step would spend a twentieth of the cascade's CPU on growing its stack.
	work := make(chan ownership.Step)
	for range min(len(steps), l.ctrl.writer.Concurrency()) {
		workers.Go(func() {
			for step := range work {
				o := l.take(ctx, live, step, when)
				mu.Lock()
				outcomes = append(outcomes, o)
				mu.Unlock()
			}
		})
	}
	startedAny := false
	for i, step := range steps {
		if l.ctrl.inv.Outdated(step.Child) {
			continue
		}
		if startedAny && l.ctrl.clock.Now().After(deadline) {
			left = steps[i:]
			break
		}
		startedAny = true
		work <- step
	}
	close(work)
	workers.Wait()
	return outcomes, left
}

// take decides a step again against the API server, and carries that out.
func (l *look) take(ctx context.Context, live *inventory.Live, step ownership.Step, when ownership.Circumstances) outcome {
	// The owners of a shared child would each confirm all the others, and only one write could win.
	_, busy := l.ctrl.busyChildren.LoadOrStore(step.Child.UID, true)
	if busy {
		return outcome{step: step}
	}
	defer l.ctrl.busyChildren.Delete(step.Child.UID)
	if l.ctrl.inv.Outdated(step.Child) {
		return outcome{step: step, stale: true}
	}
	when.Now = l.ctrl.clock.Now()
	confirmed, decideErr := live.Decide(step.Child, step.Decision, when)
	decision := confirmed.Decision()
	if decision.Action == ownership.Delete && !deletes(step) {
		// A delete that was not planned may belong to a later wave, or count against a limit. The next plan will tell.
		return outcome{step: step, err: decideErr}
	}
	result, err := l.ctrl.apply(ctx, confirmed, ptr.Deref(l.cascade.user, ""))
	if result.Patched {
		l.ctrl.forecasts.wrote(step.Child, l.ctrl.clock.Since(when.Now))
	}
	return outcome{step: step, decision: decision, result: result, err: cmp.Or(err, decideErr), applied: true, stale: queue.Raced(err)}
}

func (l *look) noteOutcome(o outcome) {
	c, child := l.cascade, o.step.Child
	c.tally.add(child, o.decision, o.result)
	if o.wrote() {
		c.writtenKinds.Insert(child.Kind)
	}
	if c.overdue() && !o.stale {
		c.triedSinceTimeout.Insert(child.UID)
	}
	switch {
	case o.futile():
		c.retries.failed(child, l.ctrl.clock.Now())
	case o.wrote():
		delete(c.retries, child.UID)
	}
}

// isIdle says that no cascade is at work on a child.
func (c *controller) isIdle(child *object.Object) bool {
	_, busy := c.busyChildren.Load(child.UID)
	return !busy
}
