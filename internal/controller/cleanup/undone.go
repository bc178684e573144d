package cleanup

import (
	"context"
	"fmt"
	"hash/maphash"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/utils/clock"

	"belay.dev/belay/internal/inventory"
	"belay.dev/belay/internal/policykind"
	"belay.dev/belay/internal/write"
	"belay.dev/belay/policy/object"
	"belay.dev/belay/policy/v1alpha1"
)

const (
	// The same write may be needed this many times in a row by chance, as when a child is re-created.
	freeRepeats = 3
	// From then on the wait before the next one doubles, from the first of these to the second.
	firstBackOff, longestBackOff = 5 * time.Second, 10 * time.Minute
	// A write that has lasted this long was not undone.
	settledAfter = 30 * time.Second
)

// repeatedWrites keeps Belay from fighting a tool that undoes its writes as fast as they are made.
type repeatedWrites struct {
	clock clock.PassiveClock
	// recent has a repeatedWrite for each writeTarget that was written lately.
	recent *cache.Expiring
}

// writeKey tells one write from another.
type writeKey struct {
	target writeTarget
	// content is a hash of what is written.
	content uint64
}

// writeTarget is what a write is made to. Only the latest write to each is remembered.
type writeTarget struct {
	object object.Ref
	// firstWave says that the write is to the object's children under order: First.
	firstWave bool
}

type repeatedWrite struct {
	key   writeKey
	count int
	// next is the earliest time for the same write again.
	next time.Time
}

var writeSeed = maphash.MakeSeed()

// stampsOn stands for giving an object the stamps that it has here.
func stampsOn(want *object.Object) writeKey {
	stamps := struct {
		binding string
		owning  bool
	}{want.Annotations[v1alpha1.AnnotationBindings], want.Owning()}
	return writeKey{writeTarget{object: want.Ref}, maphash.Comparable(writeSeed, stamps)}
}

// deletesBy stands for one round of deletes among an owner's children.
func deletesBy(owner *object.Object, firstWave bool) writeKey {
	return writeKey{writeTarget{owner.Ref, firstWave}, maphash.Comparable(writeSeed, owner.UID)}
}

func newRepeatedWrites(clock clock.Clock) *repeatedWrites {
	return &repeatedWrites{clock, cache.NewExpiringWithClock(clock)}
}

func (r *repeatedWrites) last(key writeKey) repeatedWrite {
	value, _ := r.recent.Get(key.target)
	if last, ok := value.(repeatedWrite); ok && last.key == key {
		return last
	}
	return repeatedWrite{key: key}
}

// wait is how long to hold off before making a write once more.
func (r *repeatedWrites) wait(key writeKey) time.Duration {
	return max(r.last(key).next.Sub(r.clock.Now()), 0)
}

// wrote notes a write, and says how many times in a row it has been made.
func (r *repeatedWrites) wrote(key writeKey) int {
	repeated := r.last(key)
	repeated.count++
	var wait time.Duration
	if repeated.count >= freeRepeats {
		// The bound on the doublings keeps the shift from overflowing.
		doublings := min(repeated.count-freeRepeats, 16)
		wait = min(firstBackOff<<doublings, longestBackOff)
	}
	repeated.next = r.clock.Now().Add(wait)
	r.recent.Set(key.target, repeated, wait+settledAfter)
	return repeated.count
}

// backOffFromUndoneStamps says how long to leave an object alone whose stamps someone keeps removing, and names them in the policies' status.
func (c *controller) backOffFromUndoneStamps(ctx context.Context, view *inventory.View, want *object.Object, policies []string) time.Duration {
	wait := c.undoneStamps.wait(stampsOn(want))
	if wait == 0 {
		return 0
	}
	c.status.SetProblem(policykind.Ownership, policies, want.Ref, "WriteUndone", fmt.Sprintf(
		"%s: %s, or a mutating webhook, keeps removing Belay's stamps, so Belay writes them less and less often; have it ignore the keys under belay.dev/ and owner.belay.dev/",
		want.Ref, c.lastOtherWriter(ctx, view, want)))
	return wait
}

// lastOtherWriter names the field manager, other than Belay, that wrote an object last. The cache drops that record.
func (c *controller) lastOtherWriter(ctx context.Context, view *inventory.View, o *object.Object) string {
	name := "another writer"
	live, err := c.inv.API().Metadata.Resource(view.Set.Kinds()[o.Kind].Resource).Namespace(o.Namespace).Get(ctx, o.Name, metav1.GetOptions{})
	if err != nil {
		return name
	}
	var latest time.Time
	for _, entry := range live.ManagedFields {
		if entry.Manager != write.FieldManager && entry.Time != nil && entry.Time.After(latest) {
			name, latest = fmt.Sprintf("%q", entry.Manager), entry.Time.Time
		}
	}
	return name
}
