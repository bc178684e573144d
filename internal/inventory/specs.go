package inventory

import (
	"fmt"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"belay.dev/belay/policy/graph"
	"belay.dev/belay/policy/object"
)

// readSpec is what the graph found in one version of an object.
type readSpec struct {
	version string
	spec    graph.Spec
}

// Spec implements graph.World. It reads only an object that has changed since it was last read.
// After a few of one kind it lists their namespace, and after a few more the whole cluster.
func (w liveWorld) Spec(o *object.Object) (graph.Spec, error) {
	if o.Kind == object.KindSecret || o.Kind == object.KindConfigMap {
		return graph.Spec{}, nil
	}
	if spec, ok := w.knownSpec(o); ok {
		return spec, nil
	}
	w.specsRead[o.Kind]++
	switch w.specsRead[o.Kind] {
	case singleReads:
		w.listSpecs(o.Kind, o.Namespace)
	case 2 * singleReads:
		w.listSpecs(o.Kind, "")
	}
	if spec, ok := w.knownSpec(o); ok {
		return spec, nil
	}
	whole, err := w.whole(o)
	if err != nil {
		return graph.Spec{}, fmt.Errorf("%s can't be read: %w", o.Ref, err)
	}
	if whole == nil {
		return graph.Spec{}, nil
	}
	return w.rememberSpec(o.Kind, whole)
}

func (w liveWorld) knownSpec(o *object.Object) (graph.Spec, bool) {
	value, _ := w.inv.specs.Get(o.UID)
	read, ok := value.(readSpec)
	return read.spec, ok && read.version == o.ResourceVersion
}

// listSpecs reads the objects of a kind. If that fails they are read one by one, which reports the error.
func (w liveWorld) listSpecs(kind schema.GroupKind, namespace string) {
	_ = w.listWhole("specs", kind, namespace, func(whole *unstructured.Unstructured) { _, _ = w.rememberSpec(kind, whole) })
}

func (w liveWorld) rememberSpec(kind schema.GroupKind, whole *unstructured.Unstructured) (graph.Spec, error) {
	spec, err := graph.ReadSpec(kind, whole.Object)
	if err != nil {
		return graph.Spec{}, fmt.Errorf("%s %q can't be read: %w", kind, whole.GetName(), err)
	}
	w.inv.specs.Set(whole.GetUID(), readSpec{whole.GetResourceVersion(), spec}, fieldMemory)
	return spec, nil
}
