package cleanup

import (
	"cmp"
	"time"
)

const (
	// Most cascades are over by this time, and never pay for the write that records their start.
	recordAfter = time.Second
	// A cascade that has made no progress for this long may be waiting for its own owner to go.
	stalledAfter = 10 * time.Second
)

// waitClock is the one clock of a cascade. No new child and no new leader restarts it.
type waitClock struct {
	// since is zero while the cascade waits only for its owner's other finalizers.
	since time.Time
}

// tick starts or stops the clock. Recorded is the start that the cluster has on record, if any.
func (w *waitClock) tick(running bool, recorded, now time.Time) {
	switch {
	case !running:
		w.since = time.Time{}
	case w.since.IsZero():
		w.since = cmp.Or(recorded, now)
	}
}

func (w *waitClock) over(timeout time.Duration, now time.Time) bool {
	return !w.since.IsZero() && now.Sub(w.since) >= timeout
}

// unrecorded says whether the record on the owner should be written, or removed because the clock has stopped.
func (w *waitClock) unrecorded(recorded, now time.Time) bool {
	if w.since.IsZero() {
		return !recorded.IsZero()
	}
	return recorded.IsZero() && now.Sub(w.since) >= recordAfter
}

// stallClock says when to look for an owner's native dependents. That search is costly, so it backs off.
type stallClock struct {
	// fewest is the lowest number of children that the cascade has had left. A child that keeps coming back is no progress.
	fewest   int
	next     time.Time
	interval time.Duration
}

func (s *stallClock) note(left int, now time.Time) {
	if s.next.IsZero() || left < s.fewest {
		s.fewest, s.interval, s.next = left, stalledAfter, now.Add(stalledAfter)
	}
}

func (s *stallClock) due(now time.Time) bool {
	if s.next.IsZero() || now.Before(s.next) {
		return false
	}
	s.interval *= 4
	s.next = now.Add(s.interval)
	return true
}
