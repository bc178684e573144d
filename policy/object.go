package policy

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

func namespaceRef(name string) Ref { return Ref{Kind: KindNamespace, Name: name} }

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

// HasFinalizer says whether the object carries that finalizer.
func (o *Object) HasFinalizer(name string) bool { return slices.Contains(o.Finalizers, name) }

// WithFinalizer returns the object with or without that finalizer.
func (o *Object) WithFinalizer(name string, present bool) *Object {
	if o.HasFinalizer(name) == present {
		return o
	}
	out := *o
	if present {
		out.Finalizers = append(slices.Clone(o.Finalizers), name)
	} else {
		out.Finalizers = slices.DeleteFunc(slices.Clone(o.Finalizers), func(f string) bool { return f == name })
	}
	return &out
}

// OtherFinalizers lists the finalizers that a cascade waits for: all but Belay's and the collector's.
func (o *Object) OtherFinalizers() []string {
	return slices.DeleteFunc(slices.Clone(o.Finalizers), func(f string) bool {
		return isOurs(f) || f == metav1.FinalizerDeleteDependents || f == metav1.FinalizerOrphanDependents
	})
}

func isOurs(finalizer string) bool {
	return finalizer == v1alpha1.FinalizerChild || finalizer == v1alpha1.FinalizerCascade || finalizer == v1alpha1.FinalizerPolicy
}

// Kept says whether an annotation asks that the object never be deleted.
func (o *Object) Kept() bool {
	is := func(key, value string) bool { return strings.EqualFold(strings.TrimSpace(o.Annotations[key]), value) }
	return is(v1alpha1.AnnotationKeep, "true") || is(v1alpha1.AnnotationHelmPolicy, "keep")
}

// sameMetadata compares the fields that Belay may write.
func sameMetadata(a, b *Object) bool {
	return a == b || maps.Equal(a.Labels, b.Labels) && maps.Equal(a.Annotations, b.Annotations) &&
		slices.Equal(a.Finalizers, b.Finalizers) && sameReferences(a, b)
}

func sameReferences(a, b *Object) bool {
	return slices.EqualFunc(a.OwnerReferences, b.OwnerReferences, func(x, y metav1.OwnerReference) bool {
		return x.UID == y.UID && referenceKind(x) == referenceKind(y)
	})
}

func referenceKind(ref metav1.OwnerReference) schema.GroupKind {
	return schema.FromAPIVersionAndKind(ref.APIVersion, ref.Kind).GroupKind()
}

func (o *Object) withAnnotation(key, value string) *Object {
	out := *o
	out.Annotations = make(map[string]string, len(o.Annotations)+1)
	maps.Copy(out.Annotations, o.Annotations)
	out.Annotations[key] = value
	return &out
}

func (o *Object) withoutReference(owner types.UID) *Object {
	out := *o
	out.OwnerReferences = slices.DeleteFunc(slices.Clone(o.OwnerReferences), func(r metav1.OwnerReference) bool { return r.UID == owner })
	return &out
}
