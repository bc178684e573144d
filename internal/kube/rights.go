package kube

import (
	"context"
	"fmt"

	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"belay.dev/belay/internal/cluster"
	"belay.dev/belay/policy/object"
)

// HasRight asks the API server whether the client's own user has a right in every namespace.
func (c *Client) HasRight(ctx context.Context, right object.Right) (bool, error) {
	allowed, err := c.source.Allowed(ctx, authorizationv1.SubjectAccessReviewSpec{
		ResourceAttributes: &authorizationv1.ResourceAttributes{Group: right.Resource.Group, Resource: right.Resource.Resource, Verb: right.Verb},
	})
	if err != nil {
		return false, fmt.Errorf("checking the right to %s %s: %w", right.Verb, right.Resource, err)
	}
	return allowed, nil
}

// Allowed makes an access review. One that names no user and no group is about the caller.
// On files it fails with [cluster.ErrNotInFiles].
func (r *Reader) Allowed(ctx context.Context, question authorizationv1.SubjectAccessReviewSpec) (bool, error) {
	return r.API.source.Allowed(ctx, question)
}

// DryRun asks what the API server would do with a request. On files it fails with [cluster.ErrNotInFiles].
func (r *Reader) DryRun(ctx context.Context, request cluster.DryRun) (*metav1.ObjectMeta, error) {
	return r.API.source.DryRun(ctx, request)
}
