package scan

import (
	"cmp"
	"context"
	"errors"
	"path"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Ref names an object in a report.
type Ref struct {
	Group     string `json:"group,omitempty"`
	Kind      string `json:"kind"`
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name"`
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

// Object is the metadata of one object.
type Object struct {
	metav1.ObjectMeta
	Kind Kind
	// Version is the one in which it could be read.
	Version string
}

// Ref names o.
func (o *Object) Ref() Ref {
	return Ref{Group: o.Kind.Group, Kind: o.Kind.Kind, Namespace: o.Namespace, Name: o.Name}
}

func (o *Object) String() string { return o.Ref().String() }

// Terminating says whether o's deletion has begun.
func (o *Object) Terminating() bool { return o.DeletionTimestamp != nil }

// Path is o's path in the API.
func (o *Object) Path() string {
	root := path.Join("/apis", o.Kind.Group, o.Version)
	if o.Kind.Group == "" {
		root = path.Join("/api", o.Version)
	}
	if o.Namespace != "" {
		root = path.Join(root, "namespaces", o.Namespace)
	}
	return path.Join(root, o.Kind.Plural, o.Name)
}

// Get reads one object. While a conversion webhook is down only the stored
// version can be read, so it tries each.
func (c *Client) Get(ctx context.Context, kind Kind, namespace, name string) (*Object, error) {
	if !kind.Namespaced {
		namespace = ""
	}
	var first error
	for _, version := range kind.Versions {
		found, err := c.Metadata.Resource(kind.At(version)).Namespace(namespace).Get(ctx, name, metav1.GetOptions{})
		if err == nil {
			return &Object{ObjectMeta: found.ObjectMeta, Kind: kind, Version: version}, nil
		}
		first = cmp.Or(first, err)
		if !ConversionFailed(err) {
			break
		}
	}
	return nil, first
}

// Gone says that the object itself is missing. A kind that is no longer served
// answers 404 too, but without naming an object.
func Gone(err error) bool {
	var status apierrors.APIStatus
	if !apierrors.IsNotFound(err) || !errors.As(err, &status) {
		return false
	}
	return status.Status().Details != nil && status.Status().Details.Name != "" && !apierrors.IsUnexpectedServerError(err)
}
