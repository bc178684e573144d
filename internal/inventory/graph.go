package inventory

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"belay.dev/belay/policy/graph"
	"belay.dev/belay/policy/object"
)

// Graph returns the model of deletion, on what the API server has now.
func (v *View) Graph(now time.Time) *graph.Graph { return v.graphOn(v.liveWorld(), now) }

// ForecastGraph is Graph from memory. What no watch covers may be up to UnwatchedFor old.
func (v *View) ForecastGraph(now time.Time) *graph.Graph {
	return v.graphOn(cachedWorld{v.liveWorld()}, now)
}

func (v *View) graphOn(world graph.World, now time.Time) *graph.Graph {
	operators := v.Set.Protection.Correct(v.Operators(), world.Get)
	return &graph.Graph{World: world, Kinds: v.Set.Kinds(), Ownership: &v.Set.Ownership, Operators: operators, Now: now}
}

// Explore forecasts, from memory, what an object's deletion takes of the watched kinds. That includes all that Belay would delete.
// An error means that there may be more.
func (v *View) Explore(target *object.Object, now time.Time) (*graph.Deletion, error) {
	deletion := v.ForecastGraph(now).Delete("", target)
	return deletion, deletion.Explore(v.ctx, v)
}

// Below implements graph.Index, for the watched kinds.
func (v *View) Below(o *object.Object) ([]*object.Object, error) {
	below := v.Children(o)
	v.inv.mu.RLock()
	for e := range v.inv.dependents[o.UID] {
		below = append(below, e.object)
	}
	for kind, s := range v.inv.stores {
		if o.Kind == object.KindNamespace {
			below = appendObjects(below, s.objects[o.Name])
		} else if o.Kind == object.KindDefinition && o.Name == v.inv.definitionName(kind) {
			below = appendObjects(below, s.byUID)
		}
	}
	v.inv.mu.RUnlock()
	if v.Set.Ownership.HasUnknownChildren(o.Kind, v) {
		return below, fmt.Errorf("some kinds of children of %s can't be listed", o.Ref)
	}
	return below, nil
}

// A kind counts as a parent for this long after it last was one, so that watches and webhooks don't come and go with each object.
const parentMemory = 10 * time.Minute

// indexDependent indexes an object by its native owners, if there could be children below it.
func (inv *Inventory) indexDependent(e *entry) {
	if len(inv.set.Ownership.AsOwner(e.object.Kind)) == 0 && !slices.Contains(inv.set.Parents, e.object.Kind) {
		return
	}
	for _, reference := range e.object.OwnerReferences {
		if inv.dependents[reference.UID] == nil {
			inv.dependents[reference.UID] = map[*entry]struct{}{}
		}
		inv.dependents[reference.UID][e] = struct{}{}
	}
}

func (inv *Inventory) unindexDependent(e *entry) {
	for _, reference := range e.object.OwnerReferences {
		delete(inv.dependents[reference.UID], e)
		if len(inv.dependents[reference.UID]) == 0 {
			delete(inv.dependents, reference.UID)
		}
	}
}

// hasNewParentKind says whether an object may have children below it, and has a native owner of a kind that is not yet a parent.
func (inv *Inventory) hasNewParentKind(o *object.Object) bool {
	if len(o.OwnerReferences) == 0 {
		return false
	}
	inv.mu.RLock()
	defer inv.mu.RUnlock()
	if !o.Owning() && len(inv.dependents[o.UID]) == 0 {
		return false
	}
	for _, reference := range o.OwnerReferences {
		if !slices.Contains(inv.set.Parents, object.ReferenceKind(reference)) {
			return true
		}
	}
	return false
}

// parentKinds lists the kinds of the native owners of objects that have children. Once those are watched, it finds their owners' too.
func (f *Follower) parentKinds() []schema.GroupKind {
	f.inv.mu.RLock()
	defer f.inv.mu.RUnlock()
	now, visited := time.Now(), map[*entry]bool{}
	var climb func(e *entry)
	climb = func(e *entry) {
		if e == nil || visited[e] {
			return
		}
		visited[e] = true
		for _, reference := range e.object.OwnerReferences {
			kind := object.ReferenceKind(reference)
			if _, served := f.kinds[kind]; served {
				f.parents[kind] = now
			}
			if s := f.inv.stores[kind]; s != nil {
				climb(s.byUID[reference.UID])
			}
		}
	}
	for _, dependents := range f.inv.dependents {
		for e := range dependents {
			if e.object.Owning() {
				climb(e)
			}
		}
	}
	maps.DeleteFunc(f.parents, func(kind schema.GroupKind, seen time.Time) bool {
		_, served := f.kinds[kind]
		return !served || now.Sub(seen) > parentMemory
	})
	return object.SortKinds(slices.Collect(maps.Keys(f.parents)))
}
