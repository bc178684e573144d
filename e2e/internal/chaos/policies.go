package chaos

import (
	"context"
	"fmt"
	"slices"
	"time"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/e2e/internal/cluster"
	"belay.dev/belay/policy/v1alpha1"
)

const (
	// A Team's children go this long after it, and those that name a Team that never came after pendingGrace.
	delay, pendingGrace = 5 * time.Second, 40 * time.Second
	// labelVault is on the protected ConfigMaps, and on the Databases that need them.
	labelVault = "example.com/vault"
)

var team = cluster.CustomKind{Group: "example.com", Kind: "Team", ClusterScoped: true}

// ownerKinds lists the kinds that have an OwnershipPolicy.
var ownerKinds = []cluster.CustomKind{cluster.Widget, cluster.Gadget, team}

func runNamespaces() *metav1.LabelSelector {
	return &metav1.LabelSelector{MatchLabels: map[string]string{labelRun: "true"}}
}

func ownershipOf(owner cluster.CustomKind) *v1alpha1.OwnershipPolicy {
	policy := &v1alpha1.OwnershipPolicy{ObjectMeta: metav1.ObjectMeta{Name: owner.Resource()}, Spec: v1alpha1.OwnershipPolicySpec{
		Owner: v1alpha1.Owner{Group: owner.Group, Kind: owner.Kind, NamespaceSelector: &metav1.LabelSelector{}},
		Children: v1alpha1.Children{NamespaceSelector: runNamespaces(), Kinds: []v1alpha1.Kind{
			{Kind: "Secret"}, {Kind: "ConfigMap"}, {Kind: "ServiceAccount"}, {Kind: "Namespace"}, cluster.Widget.PolicyKind(),
		}},
		KeepWhile:  fmt.Sprintf("!has(owner.metadata.labels) || !(%q in owner.metadata.labels)", labelRetired),
		PruneLimit: new(int32(1_000_000)),
	}}
	switch owner {
	case cluster.Gadget:
		policy.Spec.Order, policy.Spec.CascadeLimit = v1alpha1.OrderFirst, new(int32(4))
	case team:
		policy.Spec.DeleteChildren = v1alpha1.DeleteAfterOwner
		policy.Spec.Delay, policy.Spec.PendingGrace = &metav1.Duration{Duration: delay}, &metav1.Duration{Duration: pendingGrace}
	}
	return policy
}

func applyPolicies(ctx context.Context, c *cluster.Cluster) error {
	if err := c.InstallCRDs(ctx, team.CRD()); err != nil {
		return err
	}
	if err := installChests(ctx, c); err != nil {
		return err
	}
	named, vaults := metav1.ObjectMeta{Name: "chaos"}, &metav1.LabelSelector{MatchLabels: map[string]string{labelVault: "true"}}
	policies := []client.Object{&v1alpha1.TeardownPolicy{ObjectMeta: named, Spec: v1alpha1.TeardownPolicySpec{NamespaceSelector: runNamespaces()}}}
	for _, owner := range ownerKinds {
		policies = append(policies, ownershipOf(owner))
	}
	policies = append(policies,
		&v1alpha1.TeardownPolicy{ObjectMeta: metav1.ObjectMeta{Name: "helm"}, Spec: v1alpha1.TeardownPolicySpec{
			Scope: v1alpha1.ScopeHelmRelease, NamespaceSelector: runNamespaces(),
			Hold: []v1alpha1.Hold{{Kind: v1alpha1.Kind{Kind: "ConfigMap"}}, {Kind: v1alpha1.Kind{Kind: "ServiceAccount"}}},
		}},
		&v1alpha1.ProtectionPolicy{ObjectMeta: named, Spec: v1alpha1.ProtectionPolicySpec{
			Objects:       []v1alpha1.Protect{{Kind: v1alpha1.Kind{Kind: "ConfigMap"}, Selector: vaults, Name: &v1alpha1.DependentSource{Path: "spec.vault"}}},
			NeededBy:      &v1alpha1.NeededBy{Kinds: []v1alpha1.DependentKind{{Kind: cluster.Database.PolicyKind(), Selector: vaults}}},
			FailurePolicy: admissionregistrationv1.Fail,
		}})
	for _, policy := range slices.Concat(policies, treasurePolicies(), overlappingPolicies()) {
		if err := c.ApplyPolicy(ctx, policy); err != nil {
			return err
		}
	}
	return nil
}
