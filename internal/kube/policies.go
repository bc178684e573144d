package kube

import (
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"belay.dev/belay/policy"
	"belay.dev/belay/policy/v1alpha1"
)

// The resources of the two policy kinds.
var (
	OwnershipPolicies = v1alpha1.GroupVersion.WithResource("ownershippolicies")
	TeardownPolicies  = v1alpha1.GroupVersion.WithResource("teardownpolicies")
)

// Policies reads the stored policies. Without Belay's CRDs there are none.
func (c *Client) Policies(ctx context.Context) (policy.Input, error) {
	var ownership v1alpha1.OwnershipPolicyList
	var teardown v1alpha1.TeardownPolicyList
	for resource, into := range map[schema.GroupVersionResource]runtime.Object{OwnershipPolicies: &ownership, TeardownPolicies: &teardown} {
		list, err := c.Dynamic.Resource(resource).List(ctx, metav1.ListOptions{})
		if apierrors.IsNotFound(err) {
			continue
		}
		if err == nil {
			err = runtime.DefaultUnstructuredConverter.FromUnstructured(list.UnstructuredContent(), into)
		}
		if err != nil {
			return policy.Input{}, fmt.Errorf("listing %s: %w", resource.Resource, err)
		}
	}
	return policy.Input{Ownership: ownership.Items, Teardown: teardown.Items}, nil
}
