package plan

import (
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"belay.dev/belay/policy"
)

// future is a policy.Cluster in which some objects have changed or gone.
type future struct {
	present policy.Cluster
	changed map[types.UID]*policy.Object
	gone    map[types.UID]bool
	// now is when all of it happens.
	now time.Time
}

// of returns what has become of an object, or nil if it has gone.
func (f *future) of(o *policy.Object) *policy.Object {
	switch {
	case o == nil || f.gone[o.UID]:
		return nil
	case f.changed[o.UID] != nil:
		return f.changed[o.UID]
	}
	return o
}

func (f *future) ofAll(objects []*policy.Object) []*policy.Object {
	var remaining []*policy.Object
	for _, o := range objects {
		if o = f.of(o); o != nil {
			remaining = append(remaining, o)
		}
	}
	return remaining
}

// terminate begins a deletion, and lets other controllers finish their part at once.
func (f *future) terminate(o *policy.Object) {
	next := *o
	if !next.Terminating() {
		next.Deleted = f.now
	}
	others := o.OtherFinalizers()
	next.Finalizers = slices.DeleteFunc(slices.Clone(o.Finalizers), func(name string) bool { return slices.Contains(others, name) })
	f.changed[o.UID] = &next
}

func (f *future) Cached(mark policy.Mark) *policy.Object { return f.of(f.present.Cached(mark)) }

func (f *future) Departure(mark policy.Mark) *policy.Departure {
	if o := f.present.Cached(mark); o != nil && f.gone[o.UID] {
		return &policy.Departure{Object: f.changed[o.UID], At: f.now}
	}
	return nil
}

func (f *future) Read(mark policy.Mark) (*policy.Object, error) {
	o, err := f.present.Read(mark)
	return f.of(o), err
}

func (f *future) Definition(kind schema.GroupKind) (*policy.Object, bool, error) {
	definition, custom, err := f.present.Definition(kind)
	return f.of(definition), custom, err
}

func (f *future) Inside(container *policy.Object) ([]*policy.Object, error) {
	inside, err := f.present.Inside(container)
	return f.ofAll(inside), err
}

// Content shows an expression the deletionTimestamp that the object would have.
func (f *future) Content(o *policy.Object) (policy.Content, error) {
	content, err := f.present.Content(o)
	metadata, readable := content["metadata"].(policy.Content)
	if !readable || !o.Terminating() {
		return content, err
	}
	content, metadata = maps.Clone(content), maps.Clone(metadata)
	content["metadata"], metadata["deletionTimestamp"] = metadata, o.Deleted.UTC().Format(time.RFC3339)
	return content, err
}
