package registration

import (
	"errors"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/clock"

	"belay.dev/belay/internal/report"
	"belay.dev/belay/policy/object"
)

const (
	// After this long the counts are published as they are, since a kind may stay unreadable for good.
	longestCatchUp = 5 * time.Minute
	// The cleanup controller weighs the prunes a moment after it has examined the children.
	weighPrunes = 5 * time.Second
	// Within this time a new leader has tried again whatever its predecessor was refused.
	retryInherited = 15 * time.Second
)

// objects is the part of the inventory that a new leader catches up with.
type objects interface {
	Select(schema.GroupKind, func(*object.Object) bool) ([]*object.Object, error)
	Cached(object.Mark) *object.Object
}

// catchUp tells when a new leader knows enough to replace its predecessor's status.
// Its store starts empty, which would otherwise read as no children and nothing paused.
type catchUp struct {
	clock clock.PassiveClock
	store *report.StatusStore

	began time.Time
	// unexamined has, by kind, the objects that were there at the first look and have not been examined since.
	unexamined map[schema.GroupKind][]object.Ref
}

func (c *catchUp) beginRun() {
	if c.began.IsZero() {
		c.began, c.unexamined = c.clock.Now(), map[schema.GroupKind][]object.Ref{}
	}
	if c.over() {
		c.unexamined = nil
		c.store.CaughtUp()
	}
}

func (c *catchUp) over() bool {
	return c.unexamined == nil || c.clock.Since(c.began) >= longestCatchUp
}

// untilRetried is how much longer a problem that the previous leader reported has to be believed.
func (c *catchUp) untilRetried() time.Duration {
	return max(retryInherited-c.clock.Since(c.began), 0)
}

// counted says whether the cleanup controller has examined every possible child of those kinds.
func (c *catchUp) counted(in objects, kinds []schema.GroupKind, concerns func(*object.Object) bool) bool {
	if c.over() {
		return true
	}
	for _, kind := range kinds {
		left, listed := c.unexamined[kind]
		if !listed {
			found, err := in.Select(kind, concerns)
			if err != nil && !errors.Is(err, object.ErrNotServed) {
				return false
			}
			for _, o := range found {
				left = append(left, o.Ref)
			}
		}
		left = slices.DeleteFunc(left, func(ref object.Ref) bool { return c.store.Examined(ref) || in.Cached(object.Mark{Ref: ref}) == nil })
		if len(left) > 0 {
			c.unexamined[kind] = left
			return false
		}
		c.unexamined[kind] = nil
	}
	return true
}
