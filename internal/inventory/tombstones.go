package inventory

import (
	"time"

	"k8s.io/apimachinery/pkg/types"

	"belay.dev/belay/policy/object"
)

// A deletion is remembered for children that are still on their way to the
// cache, and for as long as any child names that owner. Forgetting one early
// costs a reported orphan, never a deletion.
const (
	tombstoneMemory = 15 * time.Minute
	maxTombstones   = 20_000
)

type tombstones struct {
	byUID  map[types.UID]*object.Tombstone
	byName map[object.Ref]*object.Tombstone
	// oldest is the order in which they are considered for forgetting.
	oldest []*object.Tombstone
}

func newTombstones() tombstones {
	return tombstones{byUID: map[types.UID]*object.Tombstone{}, byName: map[object.Ref]*object.Tombstone{}}
}

func (d *tombstones) find(mark object.Mark) *object.Tombstone {
	if mark.UID == "" {
		return d.byName[mark.Ref]
	}
	if found := d.byUID[mark.UID]; found != nil && found.Object.Kind == mark.Kind {
		return found
	}
	return nil
}

func (d *tombstones) add(tombstone *object.Tombstone, needed func(*object.Object) bool) {
	d.byUID[tombstone.Object.UID], d.byName[tombstone.Object.Ref] = tombstone, tombstone
	d.oldest = append(d.oldest, tombstone)
	// Looking at two for each one added keeps the list from growing.
	for range 2 {
		first := d.oldest[0]
		if len(d.oldest) <= maxTombstones && tombstone.At.Sub(first.At) < tombstoneMemory {
			return
		}
		d.oldest[0], d.oldest = nil, d.oldest[1:]
		if needed(first.Object) {
			d.oldest = append(d.oldest, first)
			continue
		}
		delete(d.byUID, first.Object.UID)
		if d.byName[first.Object.Ref] == first {
			delete(d.byName, first.Object.Ref)
		}
	}
}
