package object

import (
	"maps"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"belay.dev/belay/policy/v1alpha1"
)

// Ref names an object.
type Ref struct {
	Kind      schema.GroupKind
	Namespace string
	Name      string
}

// String gives the form of the default mark: Kind[.group]/[namespace/]name.
func (r Ref) String() string {
	if r.Namespace == "" {
		return r.Kind.String() + "/" + r.Name
	}
	return r.Kind.String() + "/" + r.Namespace + "/" + r.Name
}

// Object is the metadata of an object. Its maps and slices are shared and must not be changed.
type Object struct {
	Ref
	GenerateName    string
	UID             types.UID
	ResourceVersion string
	Generation      int64
	Created         time.Time
	// Deleted is the deletionTimestamp; zero if there is none.
	Deleted         time.Time
	Labels          map[string]string
	Annotations     map[string]string
	Finalizers      []string
	OwnerReferences []metav1.OwnerReference
	// Orphaning says that the object was deleted with --cascade=orphan.
	Orphaning bool
	// DeletionUnseen says that the deletion began while nothing of Belay's could have noticed --cascade=orphan.
	DeletionUnseen bool
	// FirstVersion is the resourceVersion at which the object was first seen, or zero if that isn't known.
	FirstVersion uint64
}

// NewObject takes an object's metadata.
func NewObject(kind schema.GroupKind, m *metav1.ObjectMeta) *Object {
	o := &Object{
		Ref:             Ref{Kind: kind, Namespace: m.Namespace, Name: m.Name},
		GenerateName:    m.GenerateName,
		UID:             m.UID,
		ResourceVersion: m.ResourceVersion,
		Generation:      m.Generation,
		Created:         m.CreationTimestamp.Time,
		Labels:          m.Labels,
		Annotations:     m.Annotations,
		Finalizers:      m.Finalizers,
		OwnerReferences: m.OwnerReferences,
	}
	if m.DeletionTimestamp != nil {
		o.Deleted = m.DeletionTimestamp.Time
		o.Orphaning = o.HasFinalizer(metav1.FinalizerOrphanDependents) ||
			m.Annotations[v1alpha1.AnnotationOrphaning] == string(m.UID)
	}
	return o
}

// Terminating says whether the object's deletion has begun.
func (o *Object) Terminating() bool { return o != nil && !o.Deleted.IsZero() }

// Kept says whether an annotation asks that the object never be deleted.
func (o *Object) Kept() bool {
	is := func(key, value string) bool { return strings.EqualFold(strings.TrimSpace(o.Annotations[key]), value) }
	return is(v1alpha1.AnnotationKeep, "true") || is(v1alpha1.AnnotationHelmPolicy, "keep")
}

// SameMetadata compares the fields that Belay may write.
func SameMetadata(a, b *Object) bool {
	return a == b || maps.Equal(a.Labels, b.Labels) && maps.Equal(a.Annotations, b.Annotations) &&
		slices.Equal(a.Finalizers, b.Finalizers) && SameReferences(a, b)
}

// SameReferences says whether two objects have ownerReferences to the same owners.
func SameReferences(a, b *Object) bool {
	return slices.EqualFunc(a.OwnerReferences, b.OwnerReferences, func(x, y metav1.OwnerReference) bool {
		return x.UID == y.UID && ReferenceKind(x) == ReferenceKind(y)
	})
}

// ReferenceKind gives the kind of the owner that a reference names.
func ReferenceKind(ref metav1.OwnerReference) schema.GroupKind {
	return schema.FromAPIVersionAndKind(ref.APIVersion, ref.Kind).GroupKind()
}

// WithAnnotation returns a copy of the object that has the annotation.
func WithAnnotation(o *Object, key, value string) *Object {
	out := *o
	out.Annotations = make(map[string]string, len(o.Annotations)+1)
	maps.Copy(out.Annotations, o.Annotations)
	out.Annotations[key] = value
	return &out
}

// WithoutReference returns a copy of the object that has no ownerReference to the owner.
func WithoutReference(o *Object, owner types.UID) *Object {
	out := *o
	out.OwnerReferences = slices.DeleteFunc(slices.Clone(o.OwnerReferences), func(r metav1.OwnerReference) bool { return r.UID == owner })
	return &out
}
