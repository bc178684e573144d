package world

import (
	"context"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"belay.dev/belay/internal/kube"
	"belay.dev/belay/internal/operator"
	"belay.dev/belay/policy/graph"
	"belay.dev/belay/policy/object"
)

// Graph is the model of deletion on a world, and the index that explores it. What it can't read becomes a blind spot.
type Graph struct {
	*graph.Graph
	world *World
	ctx   context.Context
}

// Graph returns the world's model of deletion. The finder may be nil, if nobody asks what a finalizer needs.
func (w *World) Graph(ctx context.Context, finder *operator.Finder, now time.Time) *Graph {
	g := &Graph{Graph: w.WithContext(ctx).Graph(now), world: w, ctx: ctx}
	g.World = listed{g.World, g}
	g.Operators = w.Set.Protection.Correct(&operators{Finder: finder, graph: g, answers: map[finalizerSetter]operator.Answer{}}, g.World.Get)
	return g
}

// Below implements graph.Index, for every kind.
func (g *Graph) Below(o *object.Object) ([]*object.Object, error) {
	w, ctx := g.world, g.ctx
	var contents []*object.Object
	switch o.Kind {
	case object.KindNamespace:
		contents = w.Survey(ctx, o.Name).Objects
	case object.KindDefinition:
		contents = w.instances(ctx, o)
	case graph.KindHelmRelease:
		contents = slices.DeleteFunc(w.Everything(ctx), func(other *object.Object) bool { return graph.FluxManager(o.Kind, other) != o.Ref })
	}
	named, err := g.Lists(o)
	return slices.Concat(contents, w.scopeOf(ctx, o.Namespace).referring[o.UID], w.claimants(ctx, o), named), err
}

// listed is a graph.World that answers from the lists that have been made, where it can.
type listed struct {
	graph.World
	graph *Graph
}

func (l listed) Get(ref object.Ref) (*object.Object, error) {
	if s := l.graph.world.covering(ref.Kind, ref.Namespace); s != nil {
		return s.byRef[ref], nil
	}
	o, err := l.World.Get(ref)
	l.note(ref.Kind, err)
	return o, err
}

func (l listed) List(kind schema.GroupKind, namespace string) ([]*object.Object, error) {
	if s := l.graph.world.covering(kind, namespace); s != nil {
		return slices.DeleteFunc(slices.Clone(s.byKind[kind]), func(o *object.Object) bool { return namespace != "" && o.Namespace != namespace }), nil
	}
	objects, err := l.World.List(kind, namespace)
	l.note(kind, err)
	return objects, err
}

func (l listed) Spec(o *object.Object) (graph.Spec, error) {
	spec, err := l.World.Spec(o)
	l.note(o.Kind, err)
	return spec, err
}

func (l listed) note(kind schema.GroupKind, err error) {
	if w := l.graph.world; err != nil {
		w.client.Note(w.resource(kind), err)
	}
}

// operators is a graph.Operators that asks once for all the objects on which one program set one finalizer in one namespace.
type operators struct {
	*operator.Finder
	graph   *Graph
	answers map[finalizerSetter]operator.Answer
}

type finalizerSetter struct {
	kind                          schema.GroupKind
	namespace, finalizer, manager string
}

func (ops *operators) Behind(o *object.Object, finalizer string) (graph.Operator, error) {
	manager := operator.FieldManager(ops.graph.world.Detailed(ops.graph.ctx, o).ManagedFields, finalizer)
	key := finalizerSetter{o.Kind, o.Namespace, finalizer, manager}
	answer, known := ops.answers[key]
	if !known {
		var err error
		if answer, err = ops.Identify(o, finalizer, manager); err != nil {
			ops.graph.world.client.Note("the controller of "+kube.RefTo(o.Ref).String(), err)
			return graph.Operator{}, err
		}
		ops.answers[key] = answer
	}
	return answer.Operator(), nil
}
