package protection

import (
	"cmp"
	"fmt"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"belay.dev/belay/policy/graph"
	"belay.dev/belay/policy/object"
)

// World answers protection's questions. A delete may be let through only on the word of one that asks the API server.
type World interface {
	graph.World
	// Known is Selectable across the cluster, and Recall is Get. Both may answer from a cache.
	Known(kind schema.GroupKind) ([]*object.Object, error)
	Recall(object.Ref) (*object.Object, error)
	// Selectable is List, but may leave out the objects that lack a label which the policies ask for.
	Selectable(kind schema.GroupKind, namespace string) ([]*object.Object, error)
	// Fields reads the set's Paths from objects of one kind. One that has gone has none.
	Fields([]*object.Object) (map[types.UID]Fields, error)
	// InUse says whether a CustomResourceDefinition has objects.
	InUse(definition *object.Object) (bool, error)
	// Selected lists the objects of some kinds that have the labels, in a namespace or in all. With an error it lists those that are known.
	Selected(kinds []schema.GroupKind, namespace string, selector labels.Selector) ([]*object.Object, error)
	// Overridden says whether an owner was among the [Overridden.Owners] of a recent delete.
	Overridden(owner types.UID) (bool, error)
	// Operators says what workloads run on.
	Operators() graph.Operators
	// Directory says who is behind the cluster's finalizers.
	Directory() Directory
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
	// Operator is set if the object is needed since that workload has to remove the dependents' Finalizers.
	Operator   *object.Object
	Finalizers []string
	// Wait is set if a client's delete may wait for the need to end.
	Wait *Wait
}

func (n *Need) needed() bool { return len(n.Dependents) > 0 || n.Blind != nil }

// Always says that no dependent's departure would end the protection.
func (n *Need) Always() bool { return !n.needed() }

// evaluation answers questions about one moment, and asks the world each of its own only once.
type evaluation struct {
	set   *Set
	world World
	graph *graph.Graph
	// deletion is the one that is being checked. It has no targets if none is.
	deletion *graph.Deletion
	// goFirst has the targets of an ordered request, which go before the CRDs among them.
	goFirst []*object.Object

	lists       memo[object.Ref, []*object.Object]
	selectables memo[object.Ref, []*object.Object]
	objects     memo[object.Ref, *object.Object]
	corrected   memo[object.Ref, *object.Object]
	recalled    memo[object.Ref, *object.Object]
	teardowns   memo[string, *graph.Deletion]
	indexes     memo[indexKey, *index]
	workloads   memo[*entry, []*object.Object]

	directory    func() Directory
	cohorts      memo[*Policy, []graph.Finalized]
	operators    memo[*Policy, []operator]
	reconsidered memo[reconsideration, operator]
}

// evaluate begins an evaluation. Its graph reads what is in the given namespace from the world itself, and may recall the rest.
func (s *Set) evaluate(world World, now time.Time, namespace string) *evaluation {
	e := &evaluation{set: s, world: world, directory: sync.OnceValue(world.Directory)}
	e.graph = &graph.Graph{World: nearby{world, e, namespace}, Kinds: s.kinds, Ownership: s.ownership, Operators: world.Operators(), Now: now}
	e.deletion = e.graph.Delete("")
	return e
}

// nearby is a world that is up to date in one namespace. A delete may concern any protected object
// of the cluster, and reading the owners of them all would take too long.
type nearby struct {
	World
	evaluation *evaluation
	namespace  string
}

func (w nearby) Get(ref object.Ref) (*object.Object, error) {
	if ref.Namespace != "" && ref.Namespace == w.namespace {
		return w.evaluation.get(ref)
	}
	return w.evaluation.recall(ref)
}

func (e *evaluation) recall(ref object.Ref) (*object.Object, error) {
	return e.recalled.get(ref, func() (*object.Object, error) { return e.world.Recall(ref) })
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
	return listOnce(&e.lists, e.world.List, kind, namespace)
}

func (e *evaluation) selectable(kind schema.GroupKind, namespace string) ([]*object.Object, error) {
	return listOnce(&e.selectables, e.world.Selectable, kind, namespace)
}

type lister func(kind schema.GroupKind, namespace string) ([]*object.Object, error)

func listOnce(lists *memo[object.Ref, []*object.Object], list lister, kind schema.GroupKind, namespace string) ([]*object.Object, error) {
	return lists.get(object.Ref{Kind: kind, Namespace: namespace}, func() ([]*object.Object, error) {
		objects, err := list(kind, namespace)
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
	if !en.maySupport(o) {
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
		spare, err := e.dispensable(o, n)
		if err != nil {
			return nil, err
		}
		if !spare {
			needs = append(needs, n)
		}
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
	if en.anyKind {
		return selectable(o.Kind) && en.Selector.Matches(labels.Set(o.Labels))
	}
	return en.Matches(o) && cmp.Or(en.name.fixed(), o.Name) == o.Name && en.allowsNamespace(o.Namespace)
}

// allowsNamespace is false if the entry names another namespace.
func (en *entry) allowsNamespace(name string) bool {
	return name == "" || cmp.Or(en.namespace.fixed(), name) == name
}

// selectsNamespace applies an entry's namespaceSelector to an object's namespace, or to the Namespace that it is.
func (e *evaluation) selectsNamespace(en *entry, o *object.Object) (bool, error) {
	switch {
	case en.namespaces.Empty() || namespaceOf(o) == "":
		return true, nil
	case o.Kind == object.KindNamespace:
		return en.namespaces.Matches(labels.Set(o.Labels)), nil
	}
	namespace, err := e.get(object.NamespaceRef(o.Namespace))
	return namespace != nil && en.namespaces.Matches(labels.Set(namespace.Labels)), err
}

// direct says why an entry protects an object that it selects itself, or is nil.
func (e *evaluation) direct(p *Policy, en *entry, o *object.Object) (*Need, error) {
	if !en.matches(o) {
		return nil, nil
	}
	selected, err := e.selectsNamespace(en, o)
	if !selected || e.destroyed(o) {
		return nil, err
	}
	n := &Need{Object: o}
	if en.onlyIfUsed {
		if n.InUse, n.Blind = e.inUse(o); !n.InUse && n.Blind == nil {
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

// inUse says whether a CRD has objects, other than those that are deleted before it.
func (e *evaluation) inUse(definition *object.Object) (bool, error) {
	if taken, _ := e.deletion.Takes(definition); taken != nil && taken.Relation == graph.PrunedBy {
		return e.takesMore(definition)
	}
	i := slices.IndexFunc(e.goFirst, func(o *object.Object) bool { return object.DefinitionOf(e.set.kinds, o.Kind) == definition.Ref })
	if i < 0 {
		return e.world.InUse(definition)
	}
	first := map[types.UID]bool{}
	for _, o := range e.goFirst {
		first[o.UID] = true
	}
	objects, err := e.list(e.goFirst[i].Kind, "")
	return slices.ContainsFunc(objects, func(o *object.Object) bool { return !first[o.UID] }), err
}

// destroyed says that an object is a volume whose claim has gone and whose disk goes with that.
// Refusing the provisioner's delete of it would only leave an object that stands for nothing.
func (e *evaluation) destroyed(o *object.Object) bool {
	if o.Kind != object.KindVolume {
		return false
	}
	volume, err := e.graph.Spec(o)
	if err != nil || volume.ReclaimPolicy != corev1.PersistentVolumeReclaimDelete || volume.Claim.UID == "" {
		return false
	}
	claim, err := e.graph.Find(volume.Claim)
	return claim == nil && err == nil
}
