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

// undoneWrites keeps Belay from fighting a tool that removes its stamps as fast as they are written.
type undoneWrites struct {
	clock clock.PassiveClock
	// recent has a repeatedWrite for each object that was written lately.
	recent *cache.Expiring
}

type repeatedWrite struct {
	// stamps is a hash of what was written.
	stamps uint64
	count  int
	// next is the earliest time for the same write again.
	next time.Time
}

var stampSeed = maphash.MakeSeed()

func newUndoneWrites(clock clock.Clock) *undoneWrites {
	return &undoneWrites{clock, cache.NewExpiringWithClock(clock)}
}

func (u *undoneWrites) last(want *policy.Object) repeatedWrite {
	stamps := maphash.Comparable(stampSeed, [2]string{want.Annotations[v1alpha1.AnnotationBindings], strconv.FormatBool(want.Owning())})
	value, _ := u.recent.Get(want.Ref)
	if last, ok := value.(repeatedWrite); ok && last.stamps == stamps {
		return last
	}
	return repeatedWrite{stamps: stamps}
}

// wait is how long to leave an object alone before giving it these stamps once more.
func (u *undoneWrites) wait(want *policy.Object) time.Duration {
	return max(u.last(want).next.Sub(u.clock.Now()), 0)
}

// wrote notes that an object was given these stamps.
func (u *undoneWrites) wrote(want *policy.Object) {
	write := u.last(want)
	var wait time.Duration
	if write.count++; write.count >= freeRepeats {
		wait = min(firstBackOff<<min(write.count-freeRepeats, 16), longestBackOff)
	}
	write.next = u.clock.Now().Add(wait)
	u.recent.Set(want.Ref, write, wait+settledAfter)
}

// yield says how long to leave an object alone whose stamps someone keeps undoing, and names them in the policies' status.
func (c *controller) yield(ctx context.Context, view *inventory.View, want *policy.Object, policies []string) time.Duration {
	wait := c.undone.wait(want)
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
