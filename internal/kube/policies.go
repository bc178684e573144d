package kube

import (
	"context"
	"encoding/json"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"belay.dev/belay/internal/cluster"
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
	return c.source.EachWhole(ctx, cluster.Selection{Resource: kind.Resource}, func(raw json.RawMessage) error {
		stored := kind.New()
		if err := json.Unmarshal(raw, stored); err != nil {
			return err
		}
		kind.Add(in, stored)
		return nil
	})
}
