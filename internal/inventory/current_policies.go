package inventory

import (
	"context"
	"errors"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"belay.dev/belay/internal/kube"
	"belay.dev/belay/policy"
	"belay.dev/belay/policy/object"
	"belay.dev/belay/policy/ownership"
)

// ErrPoliciesChanged says that the API server has other policies than a view.
var ErrPoliciesChanged = errors.New("the policies have just changed")

// CheckPolicies confirms that the API server's OwnershipPolicies call for the same write.
//
// If they have changed, it decides again under the new ones, from the reads that were already made. To start
// afresh would take seconds for a child with hundreds of owners, and never end while other policies keep changing.
func (c Confirmed) CheckPolicies() error {
	current, err := c.live.currentPolicies()
	if err != nil || current == &c.live.Set.Ownership {
		return err
	}
	again, err := current.Decide(c.child, c.cluster, c.when)
	if err != nil || !again.SameWrite(c.decision) {
		return ErrPoliciesChanged
	}
	return nil
}

// readPolicies returns the API server's OwnershipPolicies, which are the view's own unless they have changed.
// It fails if the new ones read something that the view doesn't keep.
func (v *View) readPolicies() (*ownership.Set, error) {
	known := &v.Set.Ownership
	versions, err := v.inv.policyLists.ask(v.ctx, struct{}{}, v.inv.policyVersions)
	if err != nil {
		return nil, fmt.Errorf("confirming the policies: %w", err)
	}
	if sameVersions(known, versions) {
		return known, nil
	}
	stored, err := v.inv.wholePolicyLists.ask(v.ctx, struct{}{}, v.inv.api.Policies)
	if err != nil {
		return nil, fmt.Errorf("confirming the policies: %w", err)
	}
	current := ownership.NewSet(stored.Ownership, v.Set.Kinds(), v.inv.namespace, known)
	if !keepsAllThatItReads(v.Set, &current) {
		return nil, ErrPoliciesChanged
	}
	return &current, nil
}

// policyVersions lists the OwnershipPolicies that are not being deleted.
func (inv *Inventory) policyVersions(ctx context.Context) (stored []*object.Object, err error) {
	_, err = inv.api.Each(ctx, kube.OwnershipPolicies, "", metav1.ListOptions{}, func(m *metav1.ObjectMeta) {
		if m.DeletionTimestamp == nil {
			stored = append(stored, object.NewObject(schema.GroupKind{}, m))
		}
	})
	return stored, err
}

func sameVersions(known *ownership.Set, stored []*object.Object) bool {
	differs := func(o *object.Object) bool {
		p := known.Policy(o.Name)
		return p == nil || p.UID != o.UID || p.Generation != o.Generation
	}
	return len(stored) == len(known.Policies) && !slices.ContainsFunc(stored, differs)
}

// keepsAllThatItReads says whether an inventory under the known policies has every kind and key that the current ones read.
func keepsAllThatItReads(known *policy.Set, current *ownership.Set) bool {
	kept, read := known.Watched(), object.KeysByKind{}
	current.AddWatched(read)
	for kind, keys := range read {
		have, watched := kept[kind]
		if !watched || !have.Covers(keys) {
			return false
		}
	}
	// A Namespace is searched only for the kinds of children that were known.
	return !slices.ContainsFunc(current.ChildKinds(), func(kind schema.GroupKind) bool { return len(known.Ownership.AsChild(kind)) == 0 })
}
