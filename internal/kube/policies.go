package kube

import (
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"belay.dev/belay/internal/policykind"
	"belay.dev/belay/policy"
)

// The resources of two kinds of policy.
var (
	OwnershipPolicies = policykind.Ownership.Resource
	TeardownPolicies  = policykind.Teardown.Resource
)

// Policies reads the stored policies. A kind whose CRD is not installed has none.
func (c *Client) Policies(ctx context.Context) (policy.Input, error) {
	var in policy.Input
	for _, kind := range policykind.All {
		if err := c.addPolicies(ctx, &in, kind); err != nil && !apierrors.IsNotFound(err) {
			return policy.Input{}, fmt.Errorf("listing %s: %w", kind.Resource.Resource, err)
		}
	}
	return in, nil
}

func (c *Client) addPolicies(ctx context.Context, in *policy.Input, kind *policykind.Kind) error {
	ctx, cancel := c.bounded(ctx)
	defer cancel()
	stored, err := c.Dynamic.Resource(kind.Resource).List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	list := kind.NewList()
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(stored.UnstructuredContent(), list); err != nil {
		return err
	}
	return kind.AddList(in, list)
}
