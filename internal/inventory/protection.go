package inventory

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"belay.dev/belay/internal/kube"
	"belay.dev/belay/internal/requester"
	"belay.dev/belay/policy/graph"
	"belay.dev/belay/policy/object"
	"belay.dev/belay/policy/protection"
	"belay.dev/belay/policy/v1alpha1"
)

const (
	// Up to this many objects are read one by one. More take a list of their kind.
	singleReads = 8
	// What was read from a body is right for as long as its resourceVersion lasts. This only frees the memory.
	fieldMemory = time.Hour
	// A list drops longer annotations, such as kubectl's copy of the whole object, unless a policy reads them.
	longAnnotation = 512
	// UnwatchedFor is how long a status relies on a read of something that no watch covers.
	UnwatchedFor = time.Minute
)

// CheckDelete asks the ProtectionPolicies about a delete, with up-to-date reads.
func (v *View) CheckDelete(r protection.Request) ([]protection.Refusal, error) {
	return v.Set.Protection.Check(r, v.liveWorld())
}

// ForecastDelete is CheckDelete from memory. That is enough to refuse a delete, but not to allow one.
func (v *View) ForecastDelete(r protection.Request) ([]protection.Refusal, error) {
	return v.Set.Protection.Check(r, cachedWorld{v.liveWorld()})
}

// CheckOverride says what the allow-delete label on the object of a delete overrides.
func (v *View) CheckOverride(r protection.Request) (protection.Overridden, error) {
	return v.Set.Protection.CheckOverride(r, v.liveWorld())
}

// Lifts lists the ways in which a create or an update lifts protection.
func (v *View) Lifts(old, updated *object.Object, now time.Time) ([]protection.Lift, error) {
	return v.Set.Protection.Lifts(old, updated, v.liveWorld(), now)
}

// CheckVolume asks the ProtectionPolicies about an update that gives a volume that spec.
func (v *View) CheckVolume(volume *object.Object, next graph.Spec, now time.Time) ([]protection.Refusal, error) {
	return v.Set.Protection.CheckVolume(volume, next, v.liveWorld(), now)
}

// DeleteWarning is what protection has to say of a delete that it lets pass. It is usually empty.
func (v *View) DeleteWarning(r protection.Request) string {
	return v.Set.Protection.Warning(r, v.liveWorld())
}

// ProtectionStatus works out what a policy protects now, mostly from memory.
func (v *View) ProtectionStatus(p *protection.Policy, now time.Time) (v1alpha1.ProtectionPolicyStatus, error) {
	return v.Set.Protection.Census(p, cachedWorld{v.liveWorld()}, now)
}

// liveWorld is a protection.World that asks the API server.
type liveWorld struct {
	*View
	// specsRead counts, by kind, the objects that were read one by one.
	specsRead map[schema.GroupKind]int
}

func (v *View) liveWorld() liveWorld { return liveWorld{v, map[schema.GroupKind]int{}} }

// List shares its request with those who ask at the same time, as do the reviews of a Helm uninstall.
func (w liveWorld) List(kind schema.GroupKind, namespace string) ([]*object.Object, error) {
	objects, err := w.inv.liveLists.ask(w.ctx, listOf{kind, namespace}, func(ctx context.Context) ([]*object.Object, error) {
		return w.list(ctx, kind, namespace, metav1.ListOptions{})
	})
	return slices.Clone(objects), err
}

func (w liveWorld) Selectable(kind schema.GroupKind, namespace string) ([]*object.Object, error) {
	return w.List(kind, namespace)
}

func (w liveWorld) list(ctx context.Context, kind schema.GroupKind, namespace string, options metav1.ListOptions) (objects []*object.Object, err error) {
	served, err := w.Served(kind)
	if err != nil {
		return nil, ignoreUnserved(err)
	}
	read := w.watchedKeys(kind)
	_, err = w.inv.api.Each(ctx, served.Resource, namespace, options, func(m *metav1.ObjectMeta) {
		o := object.NewObject(kind, m)
		o.Annotations = only(m.Annotations, func(key string) bool { return len(m.Annotations[key]) <= longAnnotation || read.Annotation(key) })
		objects = append(objects, o)
	})
	return objects, ignoreUnserved(w.inv.api.IgnoreUndefined(ctx, served.Resource, err))
}

// watchedKeys are the keys that the policies read on objects of a kind.
func (v *View) watchedKeys(kind schema.GroupKind) object.Keys {
	v.inv.mu.RLock()
	defer v.inv.mu.RUnlock()
	if s := v.inv.stores[kind]; s != nil && s.feed != nil {
		return s.feed.keys
	}
	return object.Keys{}
}

func (w liveWorld) Operators() graph.Operators { return w.View.Operators() }

func (w liveWorld) Overridden(owner types.UID) (bool, error) {
	return requester.Overridden(w.ctx, w.inv.api, w.inv.namespace, owner)
}

// ignoreUnserved passes over a kind whose CRD has gone, which has no objects.
func ignoreUnserved(err error) error {
	if errors.Is(err, object.ErrNotServed) {
		return nil
	}
	return err
}

func (w liveWorld) Known(kind schema.GroupKind) ([]*object.Object, error) {
	objects, err := w.Select(kind, func(*object.Object) bool { return true })
	return objects, ignoreUnserved(err)
}

func (w liveWorld) Get(ref object.Ref) (*object.Object, error) {
	o, err := w.Live().Read(object.Mark{Ref: ref})
	return o, ignoreUnserved(w.inv.api.IgnoreUndefined(w.ctx, w.Set.Kinds()[ref.Kind].Resource, err))
}

func (w liveWorld) Recall(ref object.Ref) (*object.Object, error) {
	if !w.Watches(ref.Kind) {
		return w.recallUnwatched(ref)
	}
	o, err := w.find(object.Mark{Ref: ref})
	// An owner that the cache lacks may be new. A CRD that it lacks is that of a built-in kind.
	if o != nil || err == nil && ref.Kind == object.KindDefinition {
		return o, nil
	}
	return w.Get(ref)
}

// recallUnwatched doesn't go by a memory that an object was missing, which would leave it unprotected once it is back.
// A missing CRD is that of a built-in kind, and is asked for too often to be read each time.
func (w liveWorld) recallUnwatched(ref object.Ref) (*object.Object, error) {
	if remembered, known := w.inv.unwatched.Get(ref); known && remembered.(*object.Object) == nil && ref.Kind != object.KindDefinition {
		w.inv.unwatched.Delete(ref)
	}
	return readLately(w.inv, ref, func() (*object.Object, error) { return w.Get(ref) })
}

func (w liveWorld) InUse(definition *object.Object) (_ bool, err error) {
	kinds := w.Set.Kinds()
	if _, served := object.DefinedBy(kinds, definition.Ref); !served {
		// It may have been installed a moment ago.
		kinds, _, err = w.inv.api.Discover()
	}
	kind, served := object.DefinedBy(kinds, definition.Ref)
	if !served {
		return false, err
	}
	resource := kinds[kind].Resource
	ctx, cancel := context.WithTimeout(w.ctx, kube.RequestTimeout)
	defer cancel()
	inUse, err := w.inv.api.Any(ctx, resource)
	if w.inv.api.IgnoreUndefined(ctx, resource, err) != nil {
		return false, fmt.Errorf("its objects can't be listed: %w", err)
	}
	return inUse, nil
}

// readFields is what some paths gave in one version of an object.
type readFields struct {
	version string
	paths   []string
	fields  protection.Fields
}

// Fields reads only the objects that have changed since they were last read.
func (w liveWorld) Fields(objects []*object.Object) (map[types.UID]protection.Fields, error) {
	if len(objects) == 0 {
		return nil, nil
	}
	paths, found := w.Set.Protection.Paths(objects[0].Kind), map[types.UID]protection.Fields{}
	known := func(o *object.Object) bool {
		value, _ := w.inv.fields.Get(o.UID)
		read, ok := value.(readFields)
		found[o.UID] = read.fields
		return ok && read.version == o.ResourceVersion && slices.Equal(read.paths, paths)
	}
	missing := slices.DeleteFunc(slices.Clone(objects), known)
	if len(missing) > singleReads {
		if err := w.listFields(missing, paths); err != nil {
			return nil, fmt.Errorf("%s can't be listed: %w", missing[0].Kind, err)
		}
		missing = slices.DeleteFunc(missing, known)
	}
	for _, o := range missing {
		whole, err := w.whole(o)
		if err != nil {
			return nil, fmt.Errorf("%s can't be read: %w", o.Kind, err)
		}
		if found[o.UID] = nil; whole != nil {
			found[o.UID] = w.remember(whole, paths)
		}
	}
	return found, nil
}

func (w liveWorld) remember(whole *unstructured.Unstructured, paths []string) protection.Fields {
	fields := protection.Extract(whole.Object, paths)
	w.inv.fields.Set(whole.GetUID(), readFields{whole.GetResourceVersion(), paths, fields}, fieldMemory)
	return fields
}

func (w liveWorld) listFields(objects []*object.Object, paths []string) error {
	kind, namespace := objects[0].Kind, objects[0].Namespace
	if slices.ContainsFunc(objects, func(o *object.Object) bool { return o.Namespace != namespace }) {
		namespace = ""
	}
	return w.listWhole("fields", kind, namespace, func(whole *unstructured.Unstructured) { w.remember(whole, paths) })
}

// listWhole reads a kind whole, once for all who ask for the same purpose meanwhile.
// That goes on if the caller runs out of time, so that its next attempt is quick.
func (w liveWorld) listWhole(purpose string, kind schema.GroupKind, namespace string, visit func(*unstructured.Unstructured)) error {
	select {
	case result := <-w.inv.fieldLists.DoChan(purpose+"/"+kind.String()+"/"+namespace, func() (any, error) {
		return nil, w.inv.api.EachWhole(context.WithoutCancel(w.ctx), w.Set.Kinds()[kind].Resource, namespace, visit)
	}):
		return result.Err
	case <-w.ctx.Done():
		return w.ctx.Err()
	}
}

// cachedWorld is a protection.World that answers from memory where it can.
type cachedWorld struct{ liveWorld }

// listOf names a kind's objects in a namespace, or in all.
type listOf struct {
	kind      schema.GroupKind
	namespace string
}

func (w cachedWorld) Recall(ref object.Ref) (*object.Object, error) { return w.Get(ref) }

func (w cachedWorld) List(kind schema.GroupKind, namespace string) ([]*object.Object, error) {
	if !w.Watches(kind) {
		where := listOf{kind, namespace}
		return readLately(w.inv, where, func() ([]*object.Object, error) { return w.liveWorld.List(kind, namespace) })
	}
	return w.kept(kind, namespace)
}

func (w cachedWorld) Selectable(kind schema.GroupKind, namespace string) ([]*object.Object, error) {
	if w.watchedKeys(kind).Partial() {
		return w.kept(kind, namespace)
	}
	return w.List(kind, namespace)
}

func (w cachedWorld) kept(kind schema.GroupKind, namespace string) ([]*object.Object, error) {
	if namespace == "" {
		return w.Known(kind)
	}
	return w.InNamespace(namespace, kind), ignoreUnserved(w.Problem(kind))
}

func (w cachedWorld) Get(ref object.Ref) (*object.Object, error) {
	if w.Watches(ref.Kind) {
		return w.find(object.Mark{Ref: ref})
	}
	return readLately(w.inv, ref, func() (*object.Object, error) { return w.liveWorld.Get(ref) })
}

func (w cachedWorld) InUse(definition *object.Object) (bool, error) {
	if kind, served := object.DefinedBy(w.Set.Kinds(), definition.Ref); served && w.inv.Operators != nil {
		if inUse, known := w.inv.Operators.InUse(kind); known {
			return inUse, nil
		}
	}
	return readLately(w.inv, definition.UID, func() (bool, error) { return w.liveWorld.InUse(definition) })
}

// supposing is a protection.World in which one object is in another state.
type supposing struct {
	cachedWorld
	supposed *object.Object
}

func (w supposing) Get(ref object.Ref) (*object.Object, error) {
	if ref == w.supposed.Ref {
		return w.supposed, nil
	}
	return w.cachedWorld.Get(ref)
}

func readLately[K comparable, V any](inv *Inventory, key K, read func() (V, error)) (V, error) {
	if value, ok := inv.unwatched.Get(key); ok {
		return value.(V), nil
	}
	value, err := read()
	if err == nil {
		inv.unwatched.Set(key, value, UnwatchedFor)
	}
	return value, err
}
