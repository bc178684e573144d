package stuck

import (
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"belay.dev/belay/internal/diagnose"
	"belay.dev/belay/internal/metrics"
	"belay.dev/belay/policy/object"
)

const (
	// While the same objects stay stuck, the time between examinations doubles from the first of these
	// to the second. The second keeps the events alive, which Kubernetes drops after an hour.
	firstPause, longestPause = 5 * time.Minute, 30 * time.Minute
	// After an examination, wait this many times as long as it took, so that examining uses about 2% of the time.
	restFactor = 50

	// unknown is the cause of an object that is still to be examined, or could not be.
	unknown diagnose.Cause = "Unknown"
)

// findings is what the last examination found, and says when the next one is due.
type findings struct {
	// longestRest bounds the wait that follows a slow examination, so that a newly stuck object's cause is not put off for long.
	longestRest time.Duration

	causes map[types.UID][]diagnose.Cause
	// earliest is when a newly stuck object may be examined, and next when those that are known are examined again.
	earliest, next time.Time
	pause          time.Duration
	// published has every cause that the gauge has ever had.
	published map[diagnose.Cause]bool
}

// keepOnly forgets the objects that have gone.
func (f *findings) keepOnly(overdue []*object.Object) {
	left := map[types.UID]bool{}
	for _, o := range overdue {
		left[o.UID] = true
	}
	maps.DeleteFunc(f.causes, func(uid types.UID, _ []diagnose.Cause) bool { return !left[uid] })
}

func (f *findings) anyNew(overdue []*object.Object) bool {
	return slices.ContainsFunc(overdue, func(o *object.Object) bool { return f.causes[o.UID] == nil })
}

func (f *findings) due(overdue []*object.Object, now time.Time) bool {
	if len(overdue) == 0 || now.Before(f.earliest) {
		return false
	}
	return f.anyNew(overdue) || !now.Before(f.next)
}

func (f *findings) examined(overdue []*object.Object, found rootCauses, began, ended time.Time) {
	if f.anyNew(overdue) {
		f.pause = 0
	}
	f.pause = min(max(2*f.pause, firstPause), longestPause)
	f.next, f.earliest = ended.Add(f.pause), ended.Add(min(restFactor*ended.Sub(began), f.longestRest))

	f.causes = map[types.UID][]diagnose.Cause{}
	for _, o := range overdue {
		f.causes[o.UID] = found.names(o.Ref)
	}
}

// counts gives the number of objects under each cause. An object with several causes is under each.
func (f *findings) counts(overdue []*object.Object) map[diagnose.Cause]int {
	counts := map[diagnose.Cause]int{unknown: 0}
	for _, o := range overdue {
		if f.causes[o.UID] == nil {
			counts[unknown]++
		}
		for _, cause := range f.causes[o.UID] {
			counts[cause]++
		}
	}
	return counts
}

// publish sets the gauge. A cause that has ended stays in it, at zero.
func (f *findings) publish(overdue []*object.Object) {
	if f.published == nil {
		f.published = map[diagnose.Cause]bool{}
	}
	counts := f.counts(overdue)
	for cause := range counts {
		f.published[cause] = true
	}
	for cause := range f.published {
		metrics.StuckObjects.WithLabelValues(string(cause)).Set(float64(counts[cause]))
	}
}
