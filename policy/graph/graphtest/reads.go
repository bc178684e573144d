package graphtest

import (
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"belay.dev/belay/policy/graph"
	"belay.dev/belay/policy/object"
)

func (w *World) where(test func(*object.Object) bool) []*object.Object {
	return slices.DeleteFunc(slices.Clone(w.Objects), func(o *object.Object) bool { return !test(o) })
}

func (w *World) failure(kind schema.GroupKind) error {
	if w.Failing[kind] {
		return ErrDown
	}
	return nil
}

// Cached implements object.Cluster.
func (w *World) Cached(mark object.Mark) *object.Object {
	for _, o := range w.Objects {
		found := o.Kind == mark.Kind && o.UID == mark.UID
		if mark.UID == "" {
			found = o.Ref == mark.Ref
		}
		if found && !w.Failing[o.Kind] {
			return o
		}
	}
	return nil
}

// Tombstone implements object.Cluster. Nothing has gone.
func (w *World) Tombstone(object.Mark) *object.Tombstone { return nil }

// Read implements object.Cluster.
func (w *World) Read(mark object.Mark) (*object.Object, error) { return w.Get(mark.Ref) }

// Definition implements object.Cluster.
func (w *World) Definition(kind schema.GroupKind) (*object.Object, bool, error) {
	definition, err := w.Get(object.DefinitionOf(w.Kinds, kind))
	return definition, definition != nil, err
}

// Content implements object.Cluster.
func (w *World) Content(o *object.Object) (object.Content, error) {
	if err := w.failure(o.Kind); err != nil {
		return nil, err
	}
	return w.bodies[o.UID], nil
}

// Inside implements object.Cluster.
func (w *World) Inside(container *object.Object) ([]*object.Object, error) {
	return w.where(func(o *object.Object) bool {
		return container.Ref == object.NamespaceRef(o.Namespace) || container.Ref == object.DefinitionOf(w.Kinds, o.Kind)
	}), nil
}

// Get implements graph.World.
func (w *World) Get(ref object.Ref) (*object.Object, error) {
	return w.Cached(object.Mark{Ref: ref}), w.failure(ref.Kind)
}

// List implements graph.World.
func (w *World) List(kind schema.GroupKind, namespace string) ([]*object.Object, error) {
	if err := w.failure(kind); err != nil {
		return nil, err
	}
	return w.where(func(o *object.Object) bool { return o.Kind == kind && (namespace == "" || o.Namespace == namespace) }), nil
}

// Spec implements graph.World.
func (w *World) Spec(o *object.Object) (graph.Spec, error) {
	content, err := w.Content(o)
	if err != nil {
		return graph.Spec{}, err
	}
	return graph.ReadSpec(o.Kind, content)
}

// Below implements graph.Index. It offers every object, which an index may.
func (w *World) Below(*object.Object) ([]*object.Object, error) { return w.Objects, nil }

// Behind implements graph.Operators.
func (w *World) Behind(_ *object.Object, finalizer string) (graph.Operator, error) {
	if operator, known := w.Finalizers[finalizer]; known {
		return operator, nil
	}
	return graph.Operator{Attribution: graph.Gone}, nil
}

// Support implements graph.Operators.
func (w *World) Support(workload *object.Object, _ func(*object.Object) bool) ([]*object.Object, error) {
	return w.Supports[workload], nil
}
