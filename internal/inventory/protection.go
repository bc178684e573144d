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
	"belay.dev/belay/policy"
	"belay.dev/belay/policy/v1alpha1"
)

const (
	// Up to this many objects are read one by one. More take a list of their kind.
	singleReads = 8
	// What was read from a body is right for as long as its resourceVersion lasts. This only frees the memory.
	fieldMemory = time.Hour
	// UnwatchedFor is how long a status relies on a read of something that no watch covers.
	UnwatchedFor = time.Minute
)

// CheckDelete asks the ProtectionPolicies about a delete, with up-to-date reads.
func (v *View) CheckDelete(r policy.DeleteRequest) ([]policy.Refusal, error) {
	return v.checkDelete(r, liveWorld{v})
}

// ForecastDelete is CheckDelete from memory. That is enough to refuse a delete, but not to allow one.
func (v *View) ForecastDelete(r policy.DeleteRequest) ([]policy.Refusal, error) {
	return v.checkDelete(r, cachedWorld{liveWorld{v}})
}

func (v *View) checkDelete(r policy.DeleteRequest, world policy.World) ([]policy.Refusal, error) {
	if len(v.Set.Protections) == 0 {
		return nil, nil
	}
	if !r.Orphan && r.Caller != policy.Sweeper {
		r.Along = v.Set.Reach(v.ctx, r.Object, v, v, r.Now).Going
	}
	return v.Set.CheckDelete(r, world)
}

// ForecastSweep says, from memory, which policies would hold an object if its namespace were as given.
func (v *View) ForecastSweep(o, namespace *policy.Object, now time.Time) ([]policy.Refusal, error) {
	return v.checkDelete(policy.DeleteRequest{Object: o, Caller: policy.Sweeper, Now: now}, supposing{cachedWorld{liveWorld{v}}, namespace})
}

// ProtectionStatus works out what a policy protects now, mostly from memory.
func (v *View) ProtectionStatus(p *policy.ProtectionPolicy, now time.Time) (v1alpha1.ProtectionPolicyStatus, error) {
	return v.Set.ProtectionStatus(p, cachedWorld{liveWorld{v}}, now)
}

// liveWorld is a policy.World that asks the API server.
type liveWorld struct{ *View }

func (w liveWorld) List(kind schema.GroupKind, namespace string) (objects []*policy.Object, err error) {
	served, err := w.Served(kind)
	if err == nil {
		_, err = w.inv.api.Each(w.ctx, served.Resource, namespace, metav1.ListOptions{}, func(m *metav1.ObjectMeta) {
			objects = append(objects, policy.NewObject(kind, m))
		})
	}
	return objects, ignoreUnserved(w.inv.api.IgnoreUndefined(w.ctx, served.Resource, err))
}

// ignoreUnserved passes over a kind whose CRD has gone, which has no objects.
func ignoreUnserved(err error) error {
	if errors.Is(err, policy.ErrNotServed) {
		return nil
	}
	return err
}

func (w liveWorld) Known(kind schema.GroupKind) ([]*policy.Object, error) {
	objects, err := w.Select(kind, func(*policy.Object) bool { return true })
	return objects, ignoreUnserved(err)
}

func (w liveWorld) Get(ref policy.Ref) (*policy.Object, error) {
	o, err := w.Live().Read(policy.Mark{Ref: ref})
	return o, ignoreUnserved(w.inv.api.IgnoreUndefined(w.ctx, w.Set.Kinds()[ref.Kind].Resource, err))
}

func (w liveWorld) InUse(definition *policy.Object) (bool, error) {
	find := func(kinds policy.Kinds) (schema.GroupVersionResource, bool) {
		for _, served := range kinds {
			if served.Resource.GroupResource().String() == definition.Name {
				return served.Resource, true
			}
		}
		return schema.GroupVersionResource{}, false
	}
	resource, ok := find(w.Set.Kinds())
	if !ok {
		// It may have been installed a moment ago.
		kinds, _, err := w.inv.api.Discover()
		if resource, ok = find(kinds); !ok {
			return false, err
		}
	}
	ctx, cancel := context.WithTimeout(w.ctx, kube.RequestTimeout)
	defer cancel()
	list, err := w.inv.api.Metadata.Resource(resource).List(ctx, metav1.ListOptions{Limit: 1})
	if w.inv.api.IgnoreUndefined(ctx, resource, err) != nil {
		return false, fmt.Errorf("its objects can't be listed: %w", err)
	}
	return err == nil && len(list.Items) > 0, nil
}

// readFields is what some paths gave in one version of an object.
type readFields struct {
	version string
	paths   []string
	fields  policy.Fields
}

// Fields reads only the objects that have changed since they were last read.
func (w liveWorld) Fields(objects []*policy.Object) (map[types.UID]policy.Fields, error) {
	if len(objects) == 0 {
		return nil, nil
	}
	paths, found := w.Set.FieldPaths(objects[0].Kind), map[types.UID]policy.Fields{}
	known := func(o *policy.Object) bool {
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

func (w liveWorld) remember(whole *unstructured.Unstructured, paths []string) policy.Fields {
	fields := policy.ExtractFields(whole.Object, paths)
	w.inv.fields.Set(whole.GetUID(), readFields{whole.GetResourceVersion(), paths, fields}, fieldMemory)
	return fields
}

// listFields reads a kind whole. That goes on if the caller runs out of time, so that its next attempt is quick.
func (w liveWorld) listFields(objects []*policy.Object, paths []string) error {
	kind, namespace := objects[0].Kind, objects[0].Namespace
	if slices.ContainsFunc(objects, func(o *policy.Object) bool { return o.Namespace != namespace }) {
		namespace = ""
	}
	select {
	case result := <-w.inv.fieldLists.DoChan(kind.String()+"/"+namespace, func() (any, error) {
		return nil, w.inv.api.EachWhole(context.WithoutCancel(w.ctx), w.Set.Kinds()[kind].Resource, namespace, func(whole *unstructured.Unstructured) { w.remember(whole, paths) })
	}):
		return result.Err
	case <-w.ctx.Done():
		return w.ctx.Err()
	}
}

// cachedWorld is a policy.World that answers from memory where it can.
type cachedWorld struct{ liveWorld }

func (w cachedWorld) List(kind schema.GroupKind, namespace string) ([]*policy.Object, error) {
	if namespace == "" {
		return w.Known(kind)
	}
	return slices.DeleteFunc(w.InNamespace(namespace), func(o *policy.Object) bool { return o.Kind != kind }), ignoreUnserved(w.Problem(kind))
}

func (w cachedWorld) Get(ref policy.Ref) (*policy.Object, error) {
	if w.Watches(ref.Kind) {
		return w.find(policy.Mark{Ref: ref})
	}
	return readLately(w.inv, ref, func() (*policy.Object, error) { return w.liveWorld.Get(ref) })
}

func (w cachedWorld) InUse(definition *policy.Object) (bool, error) {
	return readLately(w.inv, definition.UID, func() (bool, error) { return w.liveWorld.InUse(definition) })
}

// supposing is a policy.World in which one object is in another state.
type supposing struct {
	cachedWorld
	supposed *policy.Object
}

func (w supposing) Get(ref policy.Ref) (*policy.Object, error) {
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
