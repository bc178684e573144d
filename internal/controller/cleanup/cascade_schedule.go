package cleanup

import (
	"time"

	"belay.dev/belay/policy/ownership"
)

// scheduleNext says when the cascade needs another look, unless an event brings one first. Zero leaves it to the events.
func (l *look) scheduleNext() time.Duration {
	c := l.cascade
	var next time.Duration
	for _, step := range l.plan.Deferred {
		next = sooner(next, l.until(step.Decision.Due))
	}
	switch {
	case c.overdue() && len(l.plan.Now)+len(l.plan.Later) > 0:
		// The owner no longer waits for these children, but Belay goes on trying them.
		clear(c.triedSinceTimeout)
		return sooner(next, longestRetry)
	case c.overdue():
		return next
	case l.plan.Done() && !c.lastLookFailed:
		return next
	}
	return sooner(next, sooner(l.untilStepsAreDue(), l.untilClockMatters()))
}

// untilStepsAreDue is the wait before the earliest of the planned steps may be tried again. The limiter queues the owner for those that it brakes.
func (l *look) untilStepsAreDue() time.Duration {
	var next time.Duration
	for _, step := range without(l.plan.Now, l.braked) {
		next = sooner(next, max(l.cascade.retries.wait(step.Child, l.ctrl.clock.Now()), cacheCatchUp))
	}
	return next
}

// untilClockMatters is the wait for the timeout, for the record of the wait's start, or for the check whether the cascade has stalled.
func (l *look) untilClockMatters() time.Duration {
	c := l.cascade
	if c.progress.Since.IsZero() {
		return 0
	}
	next := l.until(c.progress.Since.Add(c.timeout))
	if c.progress.State == ownership.CascadeSettling && next == atOnce {
		// The timeout waits for the limiter, which queues the owner.
		next = cacheCatchUp
	}
	if l.ownerGone {
		return next
	}
	if l.owner.Owning() && l.plan.Started.IsZero() {
		next = sooner(next, retryInterval(l.now.Sub(c.progress.Since)))
	}
	if c.stall.due.After(l.now) {
		next = sooner(next, l.until(c.stall.due))
	}
	return next
}

// until is the wait for a time, or zero for the zero time.
func (l *look) until(t time.Time) time.Duration {
	if t.IsZero() {
		return 0
	}
	return max(t.Sub(l.ctrl.clock.Now()), atOnce)
}
