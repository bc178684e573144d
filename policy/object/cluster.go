package object

import (
	"errors"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
)

// ErrNotServed says that the cluster doesn't serve a kind. It is never absence.
var ErrNotServed = errors.New("the kind is not served")

// Content is a whole object, as CEL sees it.
type Content = map[string]any

// Cluster answers a decision's questions. A decision may be carried out only if
// Read, List, Definition and Inside asked the API server, and did so after the child
// was read. One that answers from a cache gives a forecast.
type Cluster interface {
	// Cached returns the object with the mark's UID or, if it has none, its name.
	// It may be stale, and nil is not absence.
	Cached(Mark) *Object
	// Tombstone returns the deletion that was seen of such an object, or nil.
	Tombstone(Mark) *Tombstone
	// Read returns the object of that name, whatever its UID, or nil if the API
	// server says that there is none. A mark that lacks the name or the
	// namespace is searched for by its UID.
	Read(Mark) (*Object, error)
	// List returns the objects of a kind in a namespace or, if that is empty, in all.
	List(kind schema.GroupKind, namespace string) ([]*Object, error)
	// Definition returns the kind's CustomResourceDefinition, or nil if it is
	// gone. Custom is false for a kind that never had one.
	Definition(schema.GroupKind) (definition *Object, custom bool, err error)
	// Content returns the whole object, no older than the given metadata, or nil if it is
	// gone and was not read during its deletion.
	Content(*Object) (Content, error)
	// Inside lists the possible children that the deletion of a Namespace or a
	// CustomResourceDefinition would take with it.
	Inside(container *Object) ([]*Object, error)
}

// Tombstone is an object's deletion, seen as it happened.
type Tombstone struct {
	// Object is its last known state.
	Object *Object
	// At is when it was seen to be gone.
	At time.Time
	// Definition is the UID of the CustomResourceDefinition that served it, if any.
	Definition types.UID
}
