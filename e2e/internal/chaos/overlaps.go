package chaos

import (
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/e2e/internal/cluster"
	"belay.dev/belay/policy/v1alpha1"
)

const (
	// labelCredentials is on the ConfigMaps that a second TeardownPolicy holds, beside the first one's Roles.
	labelCredentials = "example.com/credentials"
	// labelCycle is on a ServiceAccount and a Database, of which each is held for the other: a
	// TeardownPolicy holds the account for the Database's finalizer, and a ProtectionPolicy the Database for the account.
	labelCycle = "example.com/cycle"
)

func overlappingPolicies() []client.Object {
	flagged := func(label string) *metav1.LabelSelector {
		return &metav1.LabelSelector{MatchLabels: map[string]string{label: "true"}}
	}
	return []client.Object{
		&v1alpha1.TeardownPolicy{ObjectMeta: metav1.ObjectMeta{Name: "credentials"}, Spec: v1alpha1.TeardownPolicySpec{
			NamespaceSelector: runNamespaces(),
			Hold:              []v1alpha1.Hold{{Kind: v1alpha1.Kind{Kind: "ConfigMap"}, Selector: flagged(labelCredentials)}},
			WaitFor:           v1alpha1.WaitFor{Kinds: []v1alpha1.Awaited{{Kind: cluster.Database.PolicyKind()}}},
		}},
		&v1alpha1.ProtectionPolicy{ObjectMeta: metav1.ObjectMeta{Name: "cycle"}, Spec: v1alpha1.ProtectionPolicySpec{
			Objects:  []v1alpha1.Protect{{Kind: cluster.Database.PolicyKind(), Selector: flagged(labelCycle), Name: &v1alpha1.DependentSource{Field: "name"}}},
			NeededBy: &v1alpha1.NeededBy{Kinds: []v1alpha1.DependentKind{{Kind: v1alpha1.Kind{Kind: "ServiceAccount"}, Selector: flagged(labelCycle)}}},
		}},
	}
}

// overlapping returns what the second policies hold in a new namespace. At times it puts the namespace's dependent in a cycle.
func (u *users) overlapping(dependent client.Object) []client.Object {
	credentials := ref{"ConfigMap", dependent.GetNamespace(), "credentials"}.object()
	credentials.SetLabels(map[string]string{labelCredentials: "true"})
	if !u.chance(50) {
		return []client.Object{credentials}
	}
	account := ref{"ServiceAccount", dependent.GetNamespace(), dependent.GetName()}.object()
	account.SetLabels(map[string]string{labelCycle: "true"})
	dependent.SetLabels(map[string]string{labelCycle: "true"})
	return []client.Object{credentials, account}
}

// judgeCycles finds the terminating namespaces in which neither half of a cycle has been asked to go.
func (c *checker) judgeCycles() {
	for _, account := range c.objects {
		if account.ref.Kind != "ServiceAccount" || account.Labels[labelCycle] == "" || going(account) || !c.inTerminatingNamespace(account.ref) {
			continue
		}
		if database, exists := c.objects[ref{"Database", account.Namespace, account.Name}]; exists && !going(database) {
			c.Deadlocked = append(c.Deadlocked, fmt.Sprintf("%s and %s are each held for the other", account.ref, database.ref))
		}
	}
	slices.Sort(c.Deadlocked)
}
