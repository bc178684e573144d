package webhooks

import (
	"context"
	"fmt"

	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// mayDelete asks the API server whether the user of a request may delete every
// object of a resource in a namespace or, if that is empty, in the cluster.
func (h *handlers) mayDelete(ctx context.Context, req *request, resource schema.GroupResource, namespace string) (bool, error) {
	user, version := req.UserInfo, authorizationv1.SchemeGroupVersion
	review := &authorizationv1.SubjectAccessReview{
		TypeMeta: metav1.TypeMeta{APIVersion: version.String(), Kind: "SubjectAccessReview"},
		Spec: authorizationv1.SubjectAccessReviewSpec{
			User: user.Username, UID: user.UID, Groups: user.Groups, Extra: map[string]authorizationv1.ExtraValue{},
			ResourceAttributes: &authorizationv1.ResourceAttributes{Verb: "delete", Group: resource.Group, Resource: resource.Resource, Namespace: namespace},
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
		return false, fmt.Errorf("asking whether %s may delete %s: %w", user.Username, resource, err)
	}
	allowed, _, err := unstructured.NestedBool(answered.Object, "status", "allowed")
	return allowed, err
}
