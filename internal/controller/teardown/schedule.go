package teardown

import (
	"fmt"
	"slices"
	"time"

	"belay.dev/belay/policy/object"
	"belay.dev/belay/policy/teardown"
)

const (
	// A watch on one dependent brings the next look, though no sooner than this after the last.
	shortestPause = 200 * time.Millisecond
	// While nothing changes, the time between looks doubles from the first of these to the second.
	firstPause, longestPause = 2 * time.Second, 30 * time.Second
	// Between complete surveys only the awaited kinds are listed. Nothing can be created
	// in a terminating namespace, so a complete one is needed only after something has gone.
	completeEvery = 30 * time.Second
)

// schedule says when a held namespace is looked into next, and how closely.
type schedule struct {
	// due is when to look next; zero for never.
	due time.Time
	// looked is the time of the last look, and surveyed that of the last complete one.
	looked, surveyed time.Time
	pause            time.Duration
	// only has the kinds to list next. With none, the next survey is complete.
	only object.Kinds
	// groups says that an API group didn't answer, so the next look asks discovery again.
	groups bool
	// awaited is what the last look found, and stale says that this has changed since the last complete survey.
	awaited string
	stale   bool
}

// await arranges the next look into a namespace that is still waiting, no later than any of the deadlines.
func (s *schedule) await(wait teardown.Wait, kinds object.Kinds, deadlines []time.Time, now time.Time) {
	s.only, s.groups = object.Kinds{}, false
	for _, dependent := range wait.Dependents {
		if served, ok := kinds[dependent.Object.Kind]; ok && !dependent.Outside {
			s.only[dependent.Object.Kind] = served
		}
	}
	for _, blind := range wait.Blind {
		if served, ok := kinds[blind.Kind]; ok {
			s.only[blind.Kind] = served
		} else {
			s.groups = true
		}
	}
	if awaited := fmt.Sprint(len(wait.Dependents), len(wait.Blind)); awaited != s.awaited {
		s.awaited, s.pause, s.stale = awaited, 0, true
	}
	s.stale = s.stale && !s.surveyed.Equal(now)
	s.backOff(now)
	for _, deadline := range deadlines {
		if deadline.After(now) && deadline.Before(s.due) {
			s.due = deadline
		}
	}
}

func (s *schedule) backOff(now time.Time) {
	s.pause = min(max(2*s.pause, firstPause), longestPause)
	s.due = now.Add(s.pause)
}

// kinds returns those that a look at this time lists, or nil for a complete survey.
func (s *schedule) kinds(now time.Time) object.Kinds {
	if s.stale && now.Sub(s.surveyed) >= completeEvery {
		return nil
	}
	return s.only
}

// dueTogether returns the holds that are due and, if there are any, those that
// are past the middle of their pause. They fall into step, and share their lists.
func dueTogether(holds []*hold, now time.Time) []*hold {
	if !slices.ContainsFunc(holds, func(h *hold) bool { return !h.due.IsZero() && !h.due.After(now) }) {
		return nil
	}
	return slices.DeleteFunc(holds, func(h *hold) bool { return h.due.IsZero() || h.due.Add(-h.pause/2).After(now) })
}
