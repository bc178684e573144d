package inventory

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"belay.dev/belay/policy"
	"belay.dev/belay/policy/object"
)

// View is the inventory under one set of policies, for the length of one task.
// As a object.Cluster it answers from memory, so its decisions are forecasts.
type View struct {
	// Set is nil until the policies have been read.
	Set *policy.Set
	inv *Inventory
	// The methods of object.Cluster take no context, since package policy knows nothing of I/O.
	ctx context.Context
}

// Forecast returns a view that answers from memory, and reads only whole objects live.
func (inv *Inventory) Forecast(ctx context.Context) *View {
	return &View{Set: inv.Set(), inv: inv, ctx: ctx}
}

// WithContext returns a view under the same policies whose reads end with that context.
func (v *View) WithContext(ctx context.Context) *View {
	return &View{Set: v.Set, inv: v.inv, ctx: ctx}
}

// Problem says why the objects of a kind aren't known, or is nil. It is object.ErrNotServed only if discovery says so.
func (v *View) Problem(kind schema.GroupKind) error {
	v.inv.mu.RLock()
	defer v.inv.mu.RUnlock()
	_, err := v.store(kind)
	return err
}

func (v *View) store(kind schema.GroupKind) (*store, error) {
	if served, err := v.served(kind); err != nil {
		return nil, err
	} else if served.Unwatchable {
		return nil, errors.New("its API doesn't offer the verb watch")
	}
	s := v.inv.stores[kind]
	if s == nil {
		return nil, ErrSyncing
	}
	if s.err != nil {
		return nil, s.err
	}
	return s, nil
}

func (v *View) served(kind schema.GroupKind) (object.Served, error) {
	if served, ok := v.Set.Kinds()[kind]; ok {
		return served, nil
	}
	if err := v.inv.undiscovered[kind.Group]; err != nil {
		return object.Served{}, fmt.Errorf("its API group doesn't answer: %w", err)
	}
	return object.Served{}, object.ErrNotServed
}

// Served describes a kind, or says why it can't.
func (v *View) Served(kind schema.GroupKind) (object.Served, error) {
	v.inv.mu.RLock()
	defer v.inv.mu.RUnlock()
	return v.served(kind)
}

// Cached implements object.Cluster.
func (v *View) Cached(mark object.Mark) *object.Object {
	o, _ := v.find(mark)
	return o
}

// Lookup is Cached, but fails for a watched kind with a Problem, whose objects only seem to be absent.
func (v *View) Lookup(mark object.Mark) (*object.Object, error) {
	o, err := v.find(mark)
	if err != nil && !v.Watches(mark.Kind) {
		return nil, nil
	}
	return o, err
}

func (v *View) find(mark object.Mark) (*object.Object, error) {
	v.inv.mu.RLock()
	defer v.inv.mu.RUnlock()
	s, err := v.store(mark.Kind)
	if err != nil {
		return nil, err
	}
	if e := s.find(mark); e != nil {
		return e.object, nil
	}
	return nil, nil
}

// Tombstone implements object.Cluster.
func (v *View) Tombstone(mark object.Mark) *object.Tombstone {
	v.inv.mu.RLock()
	defer v.inv.mu.RUnlock()
	return v.inv.tombstones.find(mark)
}

// Read implements object.Cluster, from memory. A kind that is not kept, as that of a related object, is read live.
func (v *View) Read(mark object.Mark) (*object.Object, error) {
	if v.located(mark) {
		mark.UID = ""
	}
	if !v.Watches(mark.Kind) {
		return v.Live().Read(mark)
	}
	o, err := v.find(mark)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", mark.Kind, err)
	}
	return o, nil
}

// List implements object.Cluster, from memory. A kind that is not kept is read live.
func (v *View) List(kind schema.GroupKind, namespace string) ([]*object.Object, error) {
	if !v.Watches(kind) {
		return v.Live().List(kind, namespace)
	}
	return v.Select(kind, func(o *object.Object) bool { return namespace == "" || o.Namespace == namespace })
}

// Owner returns the object with that UID, or its last state if it was seen to go.
func (v *View) Owner(uid types.UID) *object.Object {
	v.inv.mu.RLock()
	defer v.inv.mu.RUnlock()
	if tombstone := v.inv.tombstones.byUID[uid]; tombstone != nil {
		return tombstone.Object
	}
	for _, s := range v.inv.stores {
		if e := s.byUID[uid]; e != nil {
			return e.object
		}
	}
	return nil
}

// Watches says whether the inventory keeps every object of the kind.
func (v *View) Watches(kind schema.GroupKind) bool {
	v.inv.mu.RLock()
	defer v.inv.mu.RUnlock()
	s := v.inv.stores[kind]
	return s != nil && !s.feed.keys.Partial()
}

// located says whether a mark has all that a request by name needs.
func (v *View) located(mark object.Mark) bool {
	return mark.Name != "" && (mark.Namespace != "" || !v.Set.Kinds()[mark.Kind].Namespaced)
}

// Definition implements object.Cluster, from memory.
func (v *View) Definition(kind schema.GroupKind) (*object.Object, bool, error) {
	return v.definition(kind, v.Read)
}

func (v *View) definition(kind schema.GroupKind, read func(object.Mark) (*object.Object, error)) (*object.Object, bool, error) {
	// The group of a CRD always has a dot.
	if !strings.Contains(kind.Group, ".") {
		return nil, false, nil
	}
	v.inv.mu.RLock()
	name := v.inv.definitionName(kind)
	remembered := v.inv.defined[name]
	_, unknown := v.store(object.KindDefinition)
	v.inv.mu.RUnlock()
	definition, err := read(object.Mark{Ref: object.Ref{Kind: object.KindDefinition, Name: name}})
	if _, served := v.Set.Kinds()[kind]; definition != nil || remembered || !served || err != nil {
		return definition, true, err
	}
	// Only a list of CRDs from before tells a built-in kind from one whose CRD has just gone.
	return nil, false, unknown
}

func (inv *Inventory) definitionName(kind schema.GroupKind) string {
	if served, ok := inv.set.Kinds()[kind]; ok {
		return served.Resource.GroupResource().String()
	}
	if name, ok := inv.resources[kind]; ok {
		return name
	}
	plural, _ := meta.UnsafeGuessKindToResource(kind.WithVersion(""))
	return plural.GroupResource().String()
}

// Inside implements object.Cluster, from memory.
func (v *View) Inside(container *object.Object) ([]*object.Object, error) {
	v.inv.mu.RLock()
	defer v.inv.mu.RUnlock()
	var inside []*object.Object
	kinds, namespace := v.kindsInside(container)
	for _, kind := range kinds {
		s, err := v.store(kind)
		switch {
		case err != nil:
			return nil, fmt.Errorf("%s: %w", kind, err)
		case namespace == "":
			inside = appendObjects(inside, s.byUID)
		default:
			inside = appendObjects(inside, s.objects[namespace])
		}
	}
	return inside, nil
}

// InNamespace lists, in no order, the objects of a kind in a namespace.
func (v *View) InNamespace(name string, kind schema.GroupKind) []*object.Object {
	v.inv.mu.RLock()
	defer v.inv.mu.RUnlock()
	if s := v.inv.stores[kind]; s != nil {
		return appendObjects(nil, s.objects[name])
	}
	return nil
}

// AllInNamespace is InNamespace for every watched kind.
func (v *View) AllInNamespace(name string) []*object.Object {
	v.inv.mu.RLock()
	defer v.inv.mu.RUnlock()
	var objects []*object.Object
	for _, s := range v.inv.stores {
		objects = appendObjects(objects, s.objects[name])
	}
	return objects
}

func appendObjects[K comparable](objects []*object.Object, entries map[K]*entry) []*object.Object {
	for _, e := range entries {
		objects = append(objects, e.object)
	}
	return objects
}

// kindsInside lists the kinds of children that go with a container, and the namespace that confines them, if any.
func (v *View) kindsInside(container *object.Object) (kinds []schema.GroupKind, namespace string) {
	if container.Kind == object.KindNamespace {
		namespace = container.Name
	}
	for _, kind := range v.Set.Ownership.ChildKinds() {
		served, ok := v.Set.Kinds()[kind]
		if ok && (namespace != "" && served.Namespaced || namespace == "" && served.Resource.GroupResource().String() == container.Name) {
			kinds = append(kinds, kind)
		}
	}
	return kinds, namespace
}

// Select lists the objects of a kind that pass a test, in no order. The test must not use the inventory.
func (v *View) Select(kind schema.GroupKind, test func(*object.Object) bool) ([]*object.Object, error) {
	v.inv.mu.RLock()
	defer v.inv.mu.RUnlock()
	s, err := v.store(kind)
	if err != nil {
		return nil, err
	}
	var objects []*object.Object
	for _, e := range s.byUID {
		if test(e.object) {
			objects = append(objects, e.object)
		}
	}
	return objects, nil
}

// LastKnown lists the objects of a kind with a Problem as they were last seen, if they had a finalizer of Belay's.
func (v *View) LastKnown(kind schema.GroupKind) (objects []*object.Object) {
	v.inv.mu.RLock()
	defer v.inv.mu.RUnlock()
	if s := v.inv.stores[kind]; s != nil {
		for _, e := range s.byUID {
			if slices.ContainsFunc(e.object.Finalizers, object.OwnFinalizer) {
				objects = append(objects, e.object)
			}
		}
	}
	return objects
}

// Children lists, in no order, the objects that name an owner or are bound to it. Kinds with a Problem are left out.
func (v *View) Children(owner *object.Object) []*object.Object {
	var children []*object.Object
	v.AnyChild(owner, func(child *object.Object) bool {
		children = append(children, child)
		return false
	})
	return children
}

// AnyChild says whether one of those objects passes a test. The test must not use the inventory.
func (v *View) AnyChild(owner *object.Object, test func(*object.Object) bool) bool {
	v.inv.mu.RLock()
	defer v.inv.mu.RUnlock()
	named := v.inv.children[nameKey(owner.Ref)]
	visit := func(e *entry) bool { return v.inv.stores[e.object.Kind].err == nil && test(e.object) }
	for e := range named {
		if visit(e) {
			return true
		}
	}
	for e := range v.inv.children[uidKey(owner.Kind, owner.UID)] {
		if _, visited := named[e]; !visited && visit(e) {
			return true
		}
	}
	return false
}

// Involved lists every object that has a mark or a stamp, and every owner,
// present or seen to go, that has children or Belay's finalizer.
func (v *View) Involved() (children, owners []*object.Object) {
	v.inv.mu.RLock()
	defer v.inv.mu.RUnlock()
	for kind, s := range v.inv.stores {
		if s.err != nil {
			continue
		}
		owning := len(v.Set.Ownership.AsOwner(kind)) > 0
		for _, e := range s.byUID {
			if v.Set.Ownership.Concerns(e.object) {
				children = append(children, e.object)
			}
			if e.object.Owning() || owning && v.inv.hasChildren(e.object) {
				owners = append(owners, e.object)
			}
		}
	}
	for _, tombstone := range v.inv.tombstones.oldest {
		if v.inv.hasChildren(tombstone.Object) {
			owners = append(owners, tombstone.Object)
		}
	}
	return children, owners
}
