package inventory

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strconv"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"belay.dev/belay/policy/object"
)

// ErrSyncing says that a kind's first list, or one for newly needed keys, has not finished.
var ErrSyncing = errors.New("its objects are still being listed")

type entry struct {
	object *object.Object
	owners []ownerKey
	// outdated is set while the object is known to lag behind the API server.
	outdated *outdated
}

type outdated struct {
	versions []string
	until    time.Time
}

// store holds the objects of one kind. The inventory's lock guards it.
type store struct {
	kind schema.GroupKind
	// objects is keyed by namespace, then name.
	objects map[string]map[string]*entry
	byUID   map[types.UID]*entry
	// feed is the list and watch that may write to the store now.
	feed *feed
	// err says why the objects can't be relied on.
	err error
	// unwanted is since when no policy has named the kind.
	unwanted time.Time
}

// feed is one list and watch, with the keys that it keeps.
type feed struct {
	resource schema.GroupVersionResource
	keys     object.Keys
	stop     context.CancelFunc
}

func newStore(kind schema.GroupKind) *store {
	return &store{kind: kind, objects: map[string]map[string]*entry{}, byUID: map[types.UID]*entry{}, err: ErrSyncing}
}

func (s *store) find(mark object.Mark) *entry {
	if mark.UID != "" {
		return s.byUID[mark.UID]
	}
	return s.objects[mark.Namespace][mark.Name]
}

// trim drops from an object what no decision reads.
func trim(kind schema.GroupKind, m *metav1.ObjectMeta, keys object.Keys) *object.Object {
	o := object.NewObject(kind, m)
	o.Namespace = object.Intern(o.Namespace)
	o.Labels, o.Annotations = only(o.Labels, keys.Label), only(o.Annotations, keys.Annotation)
	for i, finalizer := range o.Finalizers {
		o.Finalizers[i] = object.Intern(finalizer)
	}
	return o
}

func only(all map[string]string, wanted func(string) bool) map[string]string {
	var kept map[string]string
	for key, value := range all {
		if wanted(key) {
			if kept == nil {
				kept = map[string]string{}
			}
			kept[object.Intern(key)] = value
		}
	}
	return kept
}

// put stores an object. It first removes a predecessor whose deletion went unseen.
func (inv *Inventory) put(s *store, o *object.Object) (changes []change) {
	e := s.objects[o.Namespace][o.Name]
	if e != nil && e.object.UID != o.UID {
		changes, e = append(changes, inv.remove(s, e, nil)), nil
	}
	c := change{now: o}
	if e == nil {
		e = &entry{}
		// An API whose versions are not numbers leaves it zero.
		o.FirstVersion, _ = strconv.ParseUint(o.ResourceVersion, 10, 64)
	} else {
		remember(o, e.object)
		c.old, c.owners = e.object, marksOf(e.owners, nil)
		if e.outdated != nil && !slices.Contains(e.outdated.versions, o.ResourceVersion) {
			e.outdated = nil
		}
		if sameMarks(e.object, o) {
			e.object = o
			return append(changes, c)
		}
		inv.unindex(e)
	}
	if s.objects[o.Namespace] == nil {
		s.objects[o.Namespace] = map[string]*entry{}
	}
	e.object, s.objects[o.Namespace][o.Name], s.byUID[o.UID] = o, e, e
	inv.index(e)
	if s.kind == object.KindDefinition {
		inv.defined[o.Name] = true
	}
	c.owners = marksOf(e.owners, c.owners)
	return append(changes, c)
}

// remember carries over to an object what only its earlier versions showed.
func remember(o, earlier *object.Object) {
	// The collector removes the orphan finalizer within moments.
	o.Orphaning, o.FirstVersion = o.Orphaning || earlier.Orphaning, earlier.FirstVersion
	if earlier.Terminating() {
		o.DeletionUnseen = earlier.DeletionUnseen
	}
}

// sameMarks says whether two versions of an object are sure to name the same owners.
func sameMarks(a, b *object.Object) bool {
	return len(a.OwnerReferences)+len(b.OwnerReferences) == 0 && maps.Equal(a.Labels, b.Labels) && maps.Equal(a.Annotations, b.Annotations)
}

// remove drops an object. Last is its state in the DELETE event, or nil if there was none.
func (inv *Inventory) remove(s *store, e *entry, last *object.Object) change {
	c := change{old: e.object, owners: marksOf(e.owners, nil)}
	inv.unindex(e)
	if delete(s.objects[e.object.Namespace], e.object.Name); len(s.objects[e.object.Namespace]) == 0 {
		delete(s.objects, e.object.Namespace)
	}
	delete(s.byUID, e.object.UID)
	if last != nil {
		remember(last, e.object)
	} else if e.object.Terminating() {
		last = e.object
	}
	if last != nil && len(inv.set.Ownership.AsOwner(s.kind)) > 0 {
		tombstone := &object.Tombstone{Object: last, At: time.Now()}
		if definition := inv.cachedDefinition(s.kind); definition != nil {
			tombstone.Definition = definition.UID
		}
		inv.tombstones.add(tombstone, inv.hasChildren)
	}
	return c
}

// replace makes the store hold exactly the listed objects.
func (inv *Inventory) replace(s *store, objects []*object.Object) []change {
	var changes []change
	listed := make(map[types.UID]bool, len(objects))
	for _, o := range objects {
		listed[o.UID] = true
		// Listeners hear of removals one by one, and of the rest through the reset that follows.
		if put := inv.put(s, o); len(put) > 1 {
			changes = append(changes, put[0])
		}
	}
	for uid, e := range s.byUID {
		if !listed[uid] {
			changes = append(changes, inv.remove(s, e, nil))
		}
	}
	return changes
}

func marksOf(keys []ownerKey, marks []object.Mark) []object.Mark {
	for _, key := range keys {
		marks = append(marks, key.Value())
	}
	return marks
}

func (inv *Inventory) cachedDefinition(kind schema.GroupKind) *object.Object {
	if s := inv.stores[object.KindDefinition]; s != nil {
		if e := s.objects[""][inv.definitionName(kind)]; e != nil {
			return e.object
		}
	}
	return nil
}

// Outdate notes that an object has moved past these versions, so that nobody
// writes on the strength of them again while the watch catches up.
func (inv *Inventory) Outdate(o *object.Object, versions ...string) {
	inv.mu.Lock()
	defer inv.mu.Unlock()
	if s := inv.stores[o.Kind]; s != nil {
		if e := s.byUID[o.UID]; e != nil && slices.Contains(versions, e.object.ResourceVersion) {
			e.outdated = &outdated{versions: versions, until: time.Now().Add(OutdatedFor)}
		}
	}
}

// OutdatedFor is how long Outdate's note lasts if no event comes.
const OutdatedFor = 5 * time.Second

// Outdated says whether the object is known to have changed since this version.
func (inv *Inventory) Outdated(o *object.Object) bool {
	inv.mu.RLock()
	defer inv.mu.RUnlock()
	s := inv.stores[o.Kind]
	if s == nil {
		return true
	}
	e := s.byUID[o.UID]
	return e == nil || e.object.ResourceVersion != o.ResourceVersion || e.outdated != nil && time.Now().Before(e.outdated.until)
}
