package policy

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"belay.dev/belay/policy/internal/object"
)

// Objects, and what a decision may ask about them.
type (
	// Ref names an object.
	Ref = object.Ref
	// Object is the metadata of an object. Its maps and slices are shared and must not be changed.
	Object = object.Object
	// Mark is an owner as a child names it: by name, by UID, or by both.
	Mark = object.Mark
	// Served describes a kind that a cluster serves.
	Served = object.Served
	// Kinds is what a cluster serves. A kind that is missing is not served.
	Kinds = object.Kinds
	// Content is a whole object, as CEL sees it.
	Content = object.Content
	// Cluster answers a decision's questions, from a cache or from the API server.
	Cluster = object.Cluster
	// Departure is a tombstone: the last state of an object whose deletion was seen.
	Departure = object.Tombstone
	// Right is a permission that Belay needs for a policy, beside reading.
	Right = object.Right
)

// Kinds whose deletion takes other objects with it.
var (
	KindNamespace  = object.KindNamespace
	KindDefinition = object.KindDefinition
)

// ErrNotServed says that the cluster doesn't serve a kind. It is never absence.
var ErrNotServed = object.ErrNotServed

// NewObject takes an object's metadata.
func NewObject(kind schema.GroupKind, m *metav1.ObjectMeta) *Object { return object.NewObject(kind, m) }

// OwnFinalizer says whether a finalizer is one of Belay's.
func OwnFinalizer(name string) bool { return object.OwnFinalizer(name) }

// ControlPlaneFinalizer says whether Kubernetes' own controllers clear a finalizer.
func ControlPlaneFinalizer(name string) bool { return object.ControlPlaneFinalizer(name) }

// StampLabel says whether Belay writes that label on children.
func StampLabel(key string) bool { return object.IsStampLabel(key) }
