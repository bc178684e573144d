package cleanup

import (
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/utils/clock"

	"belay.dev/belay/policy"
	"belay.dev/belay/policy/object"
	"belay.dev/belay/policy/ownership"
)

const (
	// A child has a label for each owner. One with more labels than this is taken to have many owners.
	manyOwners = 32
	// After deciding a child with many owners, wait this many times as long as that took, so that it uses about 3% of a core.
	restAfterDeciding, longestRestAfterDeciding = 30, time.Second
	// After writing one, wait this many times as long as that took, so that the next write covers more owners.
	restAfterWriting, longestRestAfterWriting = 4, 4 * time.Second
	// A forecast is shared for this long at most.
	forecastLifetime = 2 * time.Second
)

// sharedForecasts lets the owners of one child share a forecast. Deciding such a child, and writing it, takes time for
// each of its owners, so owners that are deleted together must be dealt with in batches, or the cost grows with their square.
type sharedForecasts struct {
	clock clock.Clock
	// deciding is held while a forecast is made, so that other owners wait for it and don't make their own.
	deciding sync.Mutex
	// latest has a *forecast for each child's UID.
	latest *cache.Expiring
}

type forecast struct {
	child    *object.Object
	set      *policy.Set
	decision ownership.Decision
	err      error
	begun    time.Time
	// restUntil is the earliest time for the next forecast about the child.
	restUntil time.Time
}

// holds says whether a forecast, which may be nil, is still right for an owner that last changed at that time.
func (f *forecast) holds(set *policy.Set, child *object.Object, ownerChanged time.Time) bool {
	return f != nil && f.err == nil && f.child == child && f.set == set && f.begun.After(ownerChanged)
}

func hasManyOwners(child *object.Object) bool { return child != nil && len(child.Labels) > manyOwners }

func newSharedForecasts(clock clock.Clock) *sharedForecasts {
	return &sharedForecasts{clock: clock, latest: cache.NewExpiringWithClock(clock)}
}

func (s *sharedForecasts) latestOf(child *object.Object) *forecast {
	value, _ := s.latest.Get(child.UID)
	f, _ := value.(*forecast)
	return f
}

// wait says how long an owner has to wait until there can be a forecast for each of its children.
func (s *sharedForecasts) wait(set *policy.Set, children []*object.Object, ownerChanged time.Time) time.Duration {
	var longest time.Duration
	for _, child := range children {
		if !hasManyOwners(child) {
			continue
		}
		if f := s.latestOf(child); f != nil && !f.holds(set, child, ownerChanged) {
			longest = max(longest, f.restUntil.Sub(s.clock.Now()))
		}
	}
	return longest
}

// wrote drops the forecast about a child that was just written, and lets more owners gather before the next.
func (s *sharedForecasts) wrote(child *object.Object, took time.Duration) {
	if hasManyOwners(child) {
		rest := min(restAfterWriting*took, longestRestAfterWriting)
		s.latest.Set(child.UID, &forecast{restUntil: s.clock.Now().Add(rest)}, longestRestAfterWriting)
	}
}

// decider returns the function that forecasts the children of one owner.
func (s *sharedForecasts) decider(set *policy.Set, cluster object.Cluster, ownerChanged, now time.Time) func(*object.Object) (ownership.Decision, error) {
	when := ownership.Circumstances{Now: now}
	return func(child *object.Object) (ownership.Decision, error) {
		if !hasManyOwners(child) {
			return set.Ownership.Decide(child, cluster, when)
		}
		s.deciding.Lock()
		defer s.deciding.Unlock()
		if f := s.latestOf(child); f.holds(set, child, ownerChanged) {
			return f.decision, nil
		}
		f := &forecast{child: child, set: set, begun: s.clock.Now()}
		f.decision, f.err = set.Ownership.Decide(child, cluster, when)
		f.restUntil = f.begun.Add(min(restAfterDeciding*s.clock.Since(f.begun), longestRestAfterDeciding))
		s.latest.Set(child.UID, f, forecastLifetime)
		return f.decision, f.err
	}
}
