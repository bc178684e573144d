package cleanup

import (
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/utils/clock"

	"belay.dev/belay/policy"
)

const (
	// A child with more labels than this is taken to have many owners.
	manyOwners = 32
	// Such a child is decided for at most one part in this many of the time.
	decidingShare = 30
	// After a write, which takes the API server much longer, it rests for this many times as long.
	restAfterWrite = 4
	longestRest    = 4 * time.Second
)

// sharedForecasts lets the owners of one child share a forecast. Deciding such a child, and writing it, takes time for
// each of its owners, so owners that are deleted together must be dealt with in batches, or the cost grows with their square.
type sharedForecasts struct {
	clock clock.Clock
	mu    sync.Mutex
	// latest has a *forecast for each child's UID.
	latest *cache.Expiring
}

type forecast struct {
	child    *policy.Object
	set      *policy.Set
	decision policy.Decision
	err      error
	// made is when it was begun, and next when another may be.
	made, next time.Time
}

func manyOwned(child *policy.Object) bool { return child != nil && len(child.Labels) > manyOwners }

func newSharedForecasts(now clock.Clock) *sharedForecasts {
	return &sharedForecasts{clock: now, latest: cache.NewExpiringWithClock(now)}
}

// find returns a child's latest forecast, and says whether that holds for an owner which last changed at that time.
func (s *sharedForecasts) find(set *policy.Set, child *policy.Object, ownerChanged time.Time) (_ *forecast, holds bool) {
	value, _ := s.latest.Get(child.UID)
	f, _ := value.(*forecast)
	return f, f != nil && f.child == child && f.set == set && f.err == nil && f.made.After(ownerChanged)
}

// wait says how long an owner has to wait for the next forecast about any of its children.
func (s *sharedForecasts) wait(set *policy.Set, children []*policy.Object, ownerChanged time.Time) (longest time.Duration) {
	for _, child := range children {
		if manyOwned(child) {
			if f, holds := s.find(set, child, ownerChanged); f != nil && !holds {
				longest = max(longest, f.next.Sub(s.clock.Now()))
			}
		}
	}
	return longest
}

// wrote lets more owners gather before a child is written again.
func (s *sharedForecasts) wrote(child *policy.Object, took time.Duration) {
	if manyOwned(child) {
		s.latest.Set(child.UID, &forecast{next: s.clock.Now().Add(min(restAfterWrite*took, longestRest))}, longestRest)
	}
}

// decider returns what forecasts the children of one owner.
func (s *sharedForecasts) decider(set *policy.Set, c policy.Cluster, ownerChanged, now time.Time) func(*policy.Object) (policy.Decision, error) {
	return func(child *policy.Object) (policy.Decision, error) {
		if !manyOwned(child) {
			return set.Decide(child, c, policy.Circumstances{Now: now})
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		f, holds := s.find(set, child, ownerChanged)
		if !holds {
			f = &forecast{child: child, set: set, made: s.clock.Now()}
			f.decision, f.err = set.Decide(child, c, policy.Circumstances{Now: now})
			f.next = f.made.Add(min(decidingShare*s.clock.Since(f.made), recheckAfter))
			s.latest.Set(child.UID, f, 2*recheckAfter)
		}
		return f.decision, f.err
	}
}
