package protection

import (
	"cmp"
	"fmt"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"belay.dev/belay/policy/internal/object"
)

// World answers protection's questions. A delete may be let through only on the word of one that asks the API server.
type World interface {
	// List returns the objects of a kind in a namespace, or in all. It returns none for a kind that is not served.
	List(kind schema.GroupKind, namespace string) ([]*object.Object, error)
	// Known is List across the cluster, and may answer from a cache.
	Known(kind schema.GroupKind) ([]*object.Object, error)
	// Get returns an object, or nil if there is none.
	Get(object.Ref) (*object.Object, error)
	// Fields reads the set's Paths from objects of one kind. One that has gone has none.
	Fields([]*object.Object) (map[types.UID]Fields, error)
	// InUse says whether a CustomResourceDefinition has objects.
	InUse(definition *object.Object) (bool, error)
}

// Need says why a policy protects an object.
type Need struct {
	Object *object.Object
	// Dependents need the object. With none, and nothing else set, it is always protected.
	Dependents []*object.Object
	// InUse says that the object is a CustomResourceDefinition that has objects.
	InUse bool
	// Blind is why the dependents aren't known, which counts as still needed.
	Blind error
}

func (n *Need) needed() bool { return len(n.Dependents) > 0 || n.Blind != nil }

// evaluation answers questions about one moment, and asks the world each of its own only once.
type evaluation struct {
	set   *Set
	world World

	lists     memo[object.Ref, []*object.Object]
	objects   memo[object.Ref, *object.Object]
	roles     memo[object.Ref, map[object.Ref]bool]
	indexes   memo[indexKey, *index]
	workloads memo[*entry, []*object.Object]
}

type memo[K comparable, V any] map[K]func() (V, error)

func (m *memo[K, V]) get(key K, load func() (V, error)) (V, error) {
	if *m == nil {
		*m = memo[K, V]{}
	}
	if (*m)[key] == nil {
		(*m)[key] = sync.OnceValues(load)
	}
	return (*m)[key]()
}

func (e *evaluation) list(kind schema.GroupKind, namespace string) ([]*object.Object, error) {
	return e.lists.get(object.Ref{Kind: kind, Namespace: namespace}, func() ([]*object.Object, error) {
		objects, err := e.world.List(kind, namespace)
		if err != nil {
			return nil, fmt.Errorf("%s can't be listed: %w", kind, err)
		}
		return objects, nil
	})
}

func (e *evaluation) get(ref object.Ref) (*object.Object, error) {
	return e.objects.get(ref, func() (*object.Object, error) { return e.world.Get(ref) })
}

// need says why a policy protects an object, or is nil if it doesn't.
func (e *evaluation) need(p *Policy, o *object.Object) (*Need, error) {
	if e.set.exempt(o) {
		return nil, nil
	}
	var total *Need
	for _, en := range p.entries {
		needs, err := e.needsUnder(p, en, o)
		if err != nil {
			return nil, err
		}
		for _, n := range needs {
			total = cmp.Or(total, &Need{Object: o})
			total.Dependents, total.InUse, total.Blind = append(total.Dependents, n.Dependents...), total.InUse || n.InUse, cmp.Or(total.Blind, n.Blind)
		}
	}
	if total != nil {
		slices.SortFunc(total.Dependents, func(a, b *object.Object) int {
			return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name), cmp.Compare(a.UID, b.UID))
		})
		total.Dependents = slices.CompactFunc(total.Dependents, func(a, b *object.Object) bool { return a.UID == b.UID })
	}
	return total, nil
}

// needsUnder has a Need if the entry selects the object, and one for each of its workloads that runs on it.
func (e *evaluation) needsUnder(p *Policy, en *entry, o *object.Object) (needs []*Need, err error) {
	if own, err := e.direct(p, en, o); own != nil || err != nil {
		return []*Need{own}, err
	}
	if !en.withSupport || !slices.Contains(supportKinds, o.Kind) && !slices.Contains(runningKinds, o.Kind) {
		return nil, nil
	}
	workloads, err := e.workloadsOf(en)
	for _, workload := range workloads {
		supports, err := e.supports(o, workload)
		var n *Need
		if supports {
			n, err = e.direct(p, en, workload)
		}
		if err != nil {
			return nil, err
		}
		if n == nil {
			continue
		}
		// Access that is granted inside another namespace serves only the dependents there.
		if o.Namespace != "" && o.Namespace != workload.Namespace {
			if n.Dependents = slices.DeleteFunc(n.Dependents, func(d *object.Object) bool { return d.Namespace != o.Namespace }); !n.needed() {
				continue
			}
		}
		needs = append(needs, n)
	}
	return needs, err
}

// workloadsOf lists the objects that an entry selects.
func (e *evaluation) workloadsOf(en *entry) ([]*object.Object, error) {
	return e.workloads.get(en, func() (selected []*object.Object, err error) {
		all, err := e.list(en.Kind, en.namespace.fixed())
		return slices.DeleteFunc(slices.Clone(all), func(o *object.Object) bool { return !en.matches(o) || e.set.exempt(o) }), err
	})
}

// matches applies those of an entry's tests that need only the object.
func (en *entry) matches(o *object.Object) bool {
	return en.Matches(o) && cmp.Or(en.name.fixed(), o.Name) == o.Name && (o.Namespace == "" || cmp.Or(en.namespace.fixed(), o.Namespace) == o.Namespace)
}

// direct says why an entry protects an object that it selects itself, or is nil.
func (e *evaluation) direct(p *Policy, en *entry, o *object.Object) (*Need, error) {
	if !en.matches(o) {
		return nil, nil
	}
	if !en.namespaces.Empty() && (o.Namespace != "" || o.Kind == object.KindNamespace) {
		ns, err := e.get(object.NamespaceRef(cmp.Or(o.Namespace, o.Name)))
		if ns == nil || !en.namespaces.Matches(labels.Set(ns.Labels)) {
			return nil, err
		}
	}
	n := &Need{Object: o}
	if en.onlyIfUsed {
		if n.InUse, n.Blind = e.world.InUse(o); !n.InUse && n.Blind == nil {
			return nil, nil
		}
	}
	if len(p.dependents) == 0 {
		return n, nil
	}
	if n.Dependents, n.Blind = e.dependentsOf(p, en, o); !n.needed() {
		return nil, nil
	}
	return n, nil
}

// owners lists an object's native owners. One that no longer exists is left out.
func (e *evaluation) owners(o *object.Object) (owners []*object.Object, err error) {
	for _, reference := range o.OwnerReferences {
		ref := object.Ref{Kind: object.ReferenceKind(reference), Name: reference.Name}
		if e.set.kinds[ref.Kind].Namespaced {
			ref.Namespace = o.Namespace
		}
		owner, err := e.get(ref)
		if err != nil {
			return nil, err
		}
		if owner != nil && owner.UID == reference.UID {
			owners = append(owners, owner)
		}
	}
	return owners, nil
}

// ownedBy says whether the garbage collector takes an object once those with the given UIDs have gone. It needs all owners to go.
func (e *evaluation) ownedBy(o *object.Object, going, visited map[types.UID]bool) (bool, error) {
	if going[o.UID] || visited[o.UID] {
		return going[o.UID], nil
	}
	visited[o.UID] = true
	defer delete(visited, o.UID)
	owners, err := e.owners(o)
	for _, owner := range owners {
		if goes, err := e.ownedBy(owner, going, visited); !goes {
			return false, err
		}
	}
	return len(owners) > 0, err
}
