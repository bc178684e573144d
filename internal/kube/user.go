package kube

import (
	"context"

	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// Username asks the API server who the client's user is.
func (c *Client) Username(ctx context.Context) (string, error) {
	version, question := authenticationv1.SchemeGroupVersion, &unstructured.Unstructured{}
	question.SetGroupVersionKind(version.WithKind("SelfSubjectReview"))
	answer, err := c.Dynamic.Resource(version.WithResource("selfsubjectreviews")).Create(ctx, question, metav1.CreateOptions{})
	if err != nil {
		return "", err
	}
	name, _, err := unstructured.NestedString(answer.Object, "status", "userInfo", "username")
	return name, err
}
