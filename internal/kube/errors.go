package kube

import (
	"context"
	"errors"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"

	"belay.dev/belay/policy/object"
)

// missing returns the object that a 404 names. A kind that is not served, a
// namespaced kind asked for without a namespace and a proxy all answer 404 too,
// but name no object.
func missing(err error) *metav1.StatusDetails {
	var status apierrors.APIStatus
	if !apierrors.IsNotFound(err) || apierrors.IsUnexpectedServerError(err) || !errors.As(err, &status) {
		return nil
	}
	if details := status.Status().Details; details != nil && details.Name != "" {
		return details
	}
	return nil
}

// Absent says whether the error of a read means that the object doesn't exist.
func Absent(err error) bool { return missing(err) != nil }

// Gone says whether the error of any request means that this object doesn't
// exist. The 404 of a write may be about another one, such as its namespace.
func Gone(err error, ref object.Ref) bool {
	details := missing(err)
	return details != nil && details.Name == ref.Name && (details.Kind == "namespaces") == (ref.Kind == object.KindNamespace)
}

// ConversionFailed recognises the error of a CRD's conversion webhook, which has no reason of its own.
func ConversionFailed(err error) bool {
	return err != nil && strings.Contains(err.Error(), "conversion webhook for")
}

// Definitions is where CRDs are served.
var Definitions = schema.GroupVersionResource{Group: "apiextensions.k8s.io", Version: "v1", Resource: "customresourcedefinitions"}

// IgnoreUndefined drops a 404 that means that a resource has no objects: it is not built in, and no CRD defines it
// any more. Any other 404 may come from a proxy, or from an API server that has just started, and says nothing.
func (c *Client) IgnoreUndefined(ctx context.Context, resource schema.GroupVersionResource, err error) error {
	if !apierrors.IsNotFound(err) || scheme.Scheme.IsGroupRegistered(resource.Group) {
		return err
	}
	if definition, unknown := c.Get(ctx, Definitions, object.Ref{Kind: object.KindDefinition, Name: resource.GroupResource().String()}); definition != nil || unknown != nil {
		return err
	}
	return nil
}
