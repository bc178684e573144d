package inventory

import (
	"context"
	"fmt"

	"golang.org/x/sync/errgroup"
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
func (a *API) Policies(ctx context.Context) (policy.Input, error) {
	var ownership v1alpha1.OwnershipPolicyList
	var teardown v1alpha1.TeardownPolicyList
	for resource, into := range map[schema.GroupVersionResource]runtime.Object{OwnershipPolicies: &ownership, TeardownPolicies: &teardown} {
		list, err := a.Dynamic.Resource(resource).List(ctx, metav1.ListOptions{})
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

// Load fills an inventory once, with no watches. It discovers the kinds unless the
// input has them. A kind that can't be listed is no error: [View.Problem] tells of it.
func Load(ctx context.Context, api *API, in policy.Input) (*Inventory, error) {
	inv := New(api, in.Namespace)
	if in.Kinds == nil {
		var err error
		if in.Kinds, inv.undiscovered, err = api.Discover(); err != nil {
			return nil, err
		}
	}
	inv.set = policy.Compile(in)
	close(inv.started)
	var mirrors []*mirror
	for kind, keys := range inv.set.Watched() {
		if served, ok := in.Kinds[kind]; ok {
			s := newStore(kind)
			s.feed, inv.stores[kind] = &feed{resource: served.Resource, keys: keys}, s
			mirrors = append(mirrors, &mirror{inv: inv, store: s, feed: s.feed})
		}
	}
	var lists errgroup.Group
	lists.SetLimit(concurrentReads)
	for _, m := range mirrors {
		lists.Go(func() error {
			if _, err := m.list(ctx); err != nil {
				return ctx.Err()
			}
			return m.Replace(nil, "")
		})
	}
	return inv, lists.Wait()
}
