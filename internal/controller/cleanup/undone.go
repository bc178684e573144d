package cleanup

import (
	"context"
	"fmt"
	"hash/maphash"
	"slices"
	"strconv"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/utils/clock"

	"belay.dev/belay/internal/inventory"
	"belay.dev/belay/internal/policykind"
	"belay.dev/belay/internal/write"
	"belay.dev/belay/policy"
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

// undoneWrites keeps Belay from fighting a tool that undoes its writes as fast as they are made.
type undoneWrites struct {
	clock clock.PassiveClock
	// recent has a repeatedWrite for each object that was written lately.
	recent *cache.Expiring
}

// writeKey tells one write from another.
type writeKey struct {
	object policy.Ref
	// content is a hash of what is written.
	content uint64
}

// stampsOn stands for giving an object the stamps that it has here.
func stampsOn(want *policy.Object) writeKey {
	return writeKey{want.Ref, maphash.Comparable(writeSeed, [2]string{want.Annotations[v1alpha1.AnnotationBindings], strconv.FormatBool(want.Owning())})}
}

// cascadeOf stands for a round of deletes among an owner's children.
func cascadeOf(owner *policy.Object) writeKey {
	return writeKey{owner.Ref, maphash.Comparable(writeSeed, owner.UID)}
}

type repeatedWrite struct {
	writeKey
	count int
	// next is the earliest time for the same write again.
	next time.Time
}

var writeSeed = maphash.MakeSeed()

func newUndoneWrites(clock clock.Clock) *undoneWrites {
	return &undoneWrites{clock, cache.NewExpiringWithClock(clock)}
}

func (u *undoneWrites) last(key writeKey) repeatedWrite {
	value, _ := u.recent.Get(key.object)
	if last, ok := value.(repeatedWrite); ok && last.writeKey == key {
		return last
	}
	return repeatedWrite{writeKey: key}
}

// wait is how long to hold off before making a write once more.
func (u *undoneWrites) wait(key writeKey) time.Duration {
	return max(u.last(key).next.Sub(u.clock.Now()), 0)
}

// wrote notes a write, and says how many times in a row it has been made.
func (u *undoneWrites) wrote(key writeKey) int {
	write := u.last(key)
	var wait time.Duration
	if write.count++; write.count >= freeRepeats {
		wait = min(firstBackOff<<min(write.count-freeRepeats, 16), longestBackOff)
	}
	write.next = u.clock.Now().Add(wait)
	u.recent.Set(key.object, write, wait+settledAfter)
	return write.count
}

// yield says how long to leave an object alone whose stamps someone keeps undoing, and names them in the policies' status.
func (c *controller) yield(ctx context.Context, view *inventory.View, want *policy.Object, policies []string) time.Duration {
	wait := c.undone.wait(stampsOn(want))
	if wait == 0 {
		return 0
	}
	who := "another writer, or a mutating webhook,"
	if live, err := c.inv.API().Metadata.Resource(view.Set.Kinds()[want.Kind].Resource).Namespace(want.Namespace).Get(ctx, want.Name, metav1.GetOptions{}); err == nil {
		others := slices.DeleteFunc(live.ManagedFields, func(entry metav1.ManagedFieldsEntry) bool {
			return entry.Manager == write.FieldManager || entry.Time == nil
		})
		if len(others) > 0 {
			who = fmt.Sprintf("%q, or a mutating webhook,", slices.MaxFunc(others, func(a, b metav1.ManagedFieldsEntry) int { return a.Time.Compare(b.Time.Time) }).Manager)
		}
	}
	c.status.SetProblem(policykind.Ownership, policies, want.Ref, "WriteUndone", fmt.Sprintf(
		"%s: %s keeps removing Belay's stamps, so Belay writes them less and less often; have it ignore the keys under belay.dev/ and owner.belay.dev/", want.Ref, who))
	return wait
}
