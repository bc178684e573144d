package graph

import (
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"belay.dev/belay/policy/object"
	"belay.dev/belay/policy/ownership"
)

// World is the cluster that a graph describes.
type World interface {
	object.Cluster
	// Get returns an object, or nil if there is none.
	Get(object.Ref) (*object.Object, error)
	// List returns the objects of a kind in a namespace, or in all. A kind that is not served has none.
	List(kind schema.GroupKind, namespace string) ([]*object.Object, error)
	// Spec returns what [ReadSpec] finds in the whole object. It is empty if the object has gone.
	Spec(*object.Object) (Spec, error)
}

// Graph is a cluster at one moment. It asks its world each question once, and is not safe for concurrent use.
type Graph struct {
	World     World
	Kinds     object.Kinds
	Ownership *ownership.Set
	// Operators may be nil, if nobody asks what a finalizer needs.
	Operators Operators
	Now       time.Time

	objects    map[object.Ref]answer[*object.Object]
	lists      map[object.Ref]answer[[]*object.Object]
	specs      map[object.Ref]answer[Spec]
	reads      map[object.Mark]answer[*object.Object]
	namedKinds map[referenceShape][]schema.GroupKind
}

type answer[V any] struct {
	value V
	err   error
}

// remembered returns the stored answer for a key, which it loads on first use.
func remembered[K comparable, V any](answers *map[K]answer[V], key K, load func() (V, error)) (V, error) {
	if *answers == nil {
		*answers = map[K]answer[V]{}
	}
	a, known := (*answers)[key]
	if !known {
		a.value, a.err = load()
		(*answers)[key] = a
	}
	return a.value, a.err
}

// Find returns the object that a mark names, or nil if there is none. Another object of the same name doesn't count.
func (g *Graph) Find(mark object.Mark) (*object.Object, error) {
	if _, served := g.Kinds[mark.Kind]; !served {
		return nil, nil
	}
	o, err := remembered(&g.objects, mark.Ref, func() (*object.Object, error) { return g.World.Get(mark.Ref) })
	if o == nil || !means(mark, o) {
		return nil, err
	}
	return o, nil
}

// means says whether a mark that has the object's name means that very object.
func means(mark object.Mark, o *object.Object) bool { return mark.UID == "" || mark.UID == o.UID }

func (g *Graph) list(kind schema.GroupKind, namespace string) ([]*object.Object, error) {
	if _, served := g.Kinds[kind]; !served {
		return nil, nil
	}
	return remembered(&g.lists, object.Ref{Kind: kind, Namespace: namespace}, func() ([]*object.Object, error) {
		objects, err := g.World.List(kind, namespace)
		if err != nil {
			return nil, fmt.Errorf("%s can't be listed: %w", kind, err)
		}
		return objects, nil
	})
}

// Spec returns what the graph reads from an object's body.
func (g *Graph) Spec(o *object.Object) (Spec, error) {
	return remembered(&g.specs, o.Ref, func() (Spec, error) { return g.World.Spec(o) })
}
