package kube

import (
	"cmp"
	"context"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"

	"belay.dev/belay/internal/cluster"
	"belay.dev/belay/policy/object"
)

// Ref names an object in a report.
type Ref struct {
	Group     string `json:"group,omitempty"`
	Kind      string `json:"kind"`
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name"`
}

// RefTo gives a name the form that reports use.
func RefTo(r object.Ref) Ref {
	return Ref{Group: r.Kind.Group, Kind: r.Kind.Kind, Namespace: r.Namespace, Name: r.Name}
}

// String is Kind/[namespace/]name, which the commands accept as an argument.
func (r Ref) String() string {
	if r.Namespace == "" {
		return r.Kind + "/" + r.Name
	}
	return r.Kind + "/" + r.Namespace + "/" + r.Name
}

// GroupKind is the kind that r names.
func (r Ref) GroupKind() schema.GroupKind { return schema.GroupKind{Group: r.Group, Kind: r.Kind} }

// Compare orders by namespace, kind and name.
func (r Ref) Compare(o Ref) int {
	return cmp.Or(cmp.Compare(r.Namespace, o.Namespace), cmp.Compare(r.Kind, o.Kind), cmp.Compare(r.Group, o.Group), cmp.Compare(r.Name, o.Name))
}

// Object is an object as policies see it, with what a command needs in order to
// read it again and to explain it.
type Object struct {
	object.Object
	// Kind adds what discovery knows to the group and kind of the embedded object.
	Kind Kind
	// Version is the one in which it could be read.
	Version       string
	ManagedFields []metav1.ManagedFieldsEntry
	// GracePeriod is the time that a graceful deletion allows. Deleted is the end of that time.
	GracePeriod time.Duration
}

// NewObject takes the metadata of an object that was read in that version.
func NewObject(kind Kind, version string, m *metav1.ObjectMeta) *Object {
	return &Object{
		Object: *object.NewObject(kind.GroupKind, m), Kind: kind, Version: version, ManagedFields: m.ManagedFields,
		GracePeriod: time.Duration(ptr.Deref(m.DeletionGracePeriodSeconds, 0)) * time.Second,
	}
}

// Ref names o in a report.
func (o *Object) Ref() Ref { return RefTo(o.Object.Ref) }

func (o *Object) String() string { return o.Ref().String() }

// Terminating says whether o's deletion has begun. It is false for nil.
func (o *Object) Terminating() bool { return o != nil && o.Object.Terminating() }

// Address locates o, in the version in which it was read.
func (o *Object) Address() cluster.Address { return o.Kind.address(o.Version, o.Namespace, o.Name) }

// Get reads one object. If there is none, [Absent] recognises the error.
func (r *Reader) Get(ctx context.Context, kind Kind, namespace, name string) (*Object, error) {
	var o *Object
	err := kind.inAnyVersion(func(version string) error {
		m, err := r.API.source.Get(ctx, kind.address(version, namespace, name))
		if err == nil {
			o = NewObject(kind, version, m)
		}
		return err
	})
	if o == nil && err == nil {
		return nil, object.ErrNotServed
	}
	return o, err
}

// Find is Get for a name from a report. The error is [object.ErrNotServed] if the cluster lacks the kind.
func (r *Reader) Find(ctx context.Context, ref Ref) (*Object, error) {
	kind, served := r.Kind(ref.GroupKind())
	if !served {
		return nil, fmt.Errorf("%s: %w", ref.GroupKind(), object.ErrNotServed)
	}
	return r.Get(ctx, kind, ref.Namespace, ref.Name)
}
