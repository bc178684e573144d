package cleanup

import (
	"time"

	"k8s.io/apimachinery/pkg/types"

	"belay.dev/belay/policy/object"
)

const (
	// atOnce asks a queue for another turn, behind the keys that are waiting.
	atOnce = time.Millisecond
	// cacheCatchUp is the wait for a cache that the API server has contradicted.
	cacheCatchUp = time.Second
	// A write that keeps failing is tried again at intervals that grow from the first of these to the second.
	shortestRetry, longestRetry = time.Second, time.Minute
)

// sooner returns the shorter of two waits. Zero stands for no wait that ever ends, as it does for the queues.
func sooner(a, b time.Duration) time.Duration {
	if a == 0 || b == 0 {
		return max(a, b)
	}
	return min(a, b)
}

// retryInterval is half as long as something has been failing, so that a short outage costs little delay and a long one few requests.
func retryInterval(failingFor time.Duration) time.Duration {
	return min(max(failingFor/2, shortestRetry), longestRetry)
}

// retries has the children of one cascade whose last write came to nothing, as when they are protected.
type retries map[types.UID]retry

type retry struct {
	// version is that of the child when it was last tried.
	version           string
	firstFailure, due time.Time
}

func (r retries) failed(child *object.Object, now time.Time) {
	first := r[child.UID].firstFailure
	if first.IsZero() {
		first = now
	}
	r[child.UID] = retry{version: child.ResourceVersion, firstFailure: first, due: now.Add(retryInterval(now.Sub(first)))}
}

// wait says how long a child must be left alone. One that has changed, as by an override of its protection, need not wait.
func (r retries) wait(child *object.Object, now time.Time) time.Duration {
	last, failed := r[child.UID]
	if !failed || last.version != child.ResourceVersion {
		return 0
	}
	return max(last.due.Sub(now), 0)
}

// stallTimer says when a cascade has made no progress for long enough that Belay should search
// for its owner's native dependents. That search is costly, so each one waits four times as long as the last.
type stallTimer struct {
	// fewestLeft is the lowest number of children that the cascade has had left. A child that keeps coming back is no progress.
	fewestLeft int
	due        time.Time
	interval   time.Duration
}

// noteChildrenLeft starts the timer, or starts it again if the cascade has made progress.
func (s *stallTimer) noteChildrenLeft(left int, now time.Time, patience time.Duration) {
	if s.due.IsZero() || left < s.fewestLeft {
		*s = stallTimer{fewestLeft: left, due: now.Add(patience), interval: patience}
	}
}

func (s *stallTimer) isDue(now time.Time) bool { return !s.due.IsZero() && !now.Before(s.due) }

func (s *stallTimer) searched(now time.Time) {
	s.interval *= 4
	s.due = now.Add(s.interval)
}
