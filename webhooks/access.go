package webhooks

import (
	"context"
	"crypto/subtle"
	"fmt"

	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"belay.dev/belay/internal/inventory"
	"belay.dev/belay/policy/object"
)

// mayDelete asks the API server whether the user of a request may delete every
// object of a resource in a namespace or, if that is empty, in the cluster.
func (h *handlers) mayDelete(ctx context.Context, req *request, resource schema.GroupResource, namespace string) (bool, error) {
	return h.may(ctx, req, authorizationv1.ResourceAttributes{Verb: "delete", Group: resource.Group, Resource: resource.Resource, Namespace: namespace})
}

// genuine says whether a review comes from the API server. Anyone who can reach this port can post one with any name in it.
func (h *handlers) genuine(req *request) bool {
	return h.Token != "" && subtle.ConstantTimeCompare([]byte(req.token), []byte(h.Token)) == 1
}

// maySee says whether the user of a request may be told of an object.
func (h *handlers) maySee(ctx context.Context, view *inventory.View, req *request, o *object.Object) bool {
	if !h.genuine(req) {
		return false
	}
	// The namespace controller copies what it is told into the namespace's conditions, and Belay into an event on an owner.
	if user := req.UserInfo.Username; h.Callers.ControlPlane(user) || user == h.Username {
		return o.Namespace == req.Namespace
	}
	resource := view.Set.Kinds()[o.Kind].Resource
	allowed, _ := h.may(ctx, req, authorizationv1.ResourceAttributes{Verb: "list", Group: resource.Group, Resource: resource.Resource, Namespace: o.Namespace})
	return allowed
}

// mayRelabel asks whether the user of a request has any of the rights by which a namespace's labels can be changed.
func (h *handlers) mayRelabel(ctx context.Context, req *request, namespace string) (bool, error) {
	for _, right := range [][2]string{{"patch", ""}, {"update", ""}, {"patch", "status"}, {"update", "status"}, {"update", "finalize"}} {
		// A RoleBinding inside a namespace can grant rights on that Namespace.
		attributes := authorizationv1.ResourceAttributes{Verb: right[0], Resource: "namespaces", Subresource: right[1], Namespace: namespace, Name: namespace}
		if allowed, err := h.may(ctx, req, attributes); allowed || err != nil {
			return allowed, err
		}
	}
	return false, nil
}

func (h *handlers) may(ctx context.Context, req *request, attributes authorizationv1.ResourceAttributes) (bool, error) {
	user, version := req.UserInfo, authorizationv1.SchemeGroupVersion
	review := &authorizationv1.SubjectAccessReview{
		TypeMeta: metav1.TypeMeta{APIVersion: version.String(), Kind: "SubjectAccessReview"},
		Spec: authorizationv1.SubjectAccessReviewSpec{
			User: user.Username, UID: user.UID, Groups: user.Groups, Extra: map[string]authorizationv1.ExtraValue{},
			ResourceAttributes: &attributes,
		},
	}
	for key, values := range user.Extra {
		review.Spec.Extra[key] = authorizationv1.ExtraValue(values)
	}
	question, err := runtime.DefaultUnstructuredConverter.ToUnstructured(review)
	if err != nil {
		return false, err
	}
	answered, err := h.inv.API().Dynamic.Resource(version.WithResource("subjectaccessreviews")).
		Create(ctx, &unstructured.Unstructured{Object: question}, metav1.CreateOptions{})
	if err != nil {
		return false, fmt.Errorf("asking whether %s may %s %s: %w", user.Username, attributes.Verb, attributes.Resource, err)
	}
	allowed, _, err := unstructured.NestedBool(answered.Object, "status", "allowed")
	return allowed, err
}

// mayOn asks whether the user of a request may do something to one object.
func (h *handlers) mayOn(ctx context.Context, view *inventory.View, req *request, verb string, o *object.Object) (bool, error) {
	resource := object.Resource(view.Set.Kinds(), o.Kind)
	attributes := authorizationv1.ResourceAttributes{Verb: verb, Group: resource.Group, Resource: resource.Resource, Namespace: o.Namespace, Name: o.Name}
	if o.Kind == object.KindNamespace {
		// A RoleBinding inside a namespace can grant rights on that Namespace.
		attributes.Namespace = o.Name
	}
	return h.may(ctx, req, attributes)
}

// mayLabel says whether the user of a request could run kubectl label on an object.
func (h *handlers) mayLabel(ctx context.Context, view *inventory.View, req *request, o *object.Object) bool {
	if !h.genuine(req) {
		return false
	}
	// What these are told is read by people, in a namespace's conditions or in an event.
	if user := req.UserInfo.Username; h.Callers.ControlPlane(user) || user == h.Username {
		return true
	}
	allowed, _ := h.mayOn(ctx, view, req, "patch", o)
	return allowed
}
