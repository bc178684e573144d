package harness

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/e2e/internal/cluster"
	"belay.dev/belay/policy/v1alpha1"
)

// Kinds that many policies name.
var (
	Secrets    = v1alpha1.Kind{Kind: "Secret"}
	ConfigMaps = v1alpha1.Kind{Kind: "ConfigMap"}
	Widgets    = cluster.Widget.PolicyKind()
	Gadgets    = cluster.Gadget.PolicyKind()
)

// Ownership returns a policy, not yet created, for children and owners in this
// test's namespaces. A namespace selector doesn't filter cluster-scoped children
// other than Namespaces: for those, also set Children.Selector to Selector and give them Labels.
func (e *Env) Ownership(owner v1alpha1.Kind, children ...v1alpha1.Kind) *v1alpha1.OwnershipPolicy {
	return &v1alpha1.OwnershipPolicy{
		ObjectMeta: metav1.ObjectMeta{Name: cluster.UniqueName(e.ID)},
		Spec: v1alpha1.OwnershipPolicySpec{
			Children: v1alpha1.Children{Kinds: children, NamespaceSelector: e.Selector()},
			Owner:    v1alpha1.Owner{Group: owner.Group, Kind: owner.Kind, NamespaceSelector: e.Selector()},
		},
	}
}

// Teardown returns a policy with every default, not yet created, for this test's namespaces.
func (e *Env) Teardown() *v1alpha1.TeardownPolicy {
	return &v1alpha1.TeardownPolicy{
		ObjectMeta: metav1.ObjectMeta{Name: cluster.UniqueName(e.ID)},
		Spec:       v1alpha1.TeardownPolicySpec{NamespaceSelector: e.Selector()},
	}
}

// Protection returns a policy, not yet created, for objects in this test's namespaces.
func (e *Env) Protection(neededBy *v1alpha1.NeededBy, objects ...v1alpha1.Protect) *v1alpha1.ProtectionPolicy {
	for i := range objects {
		if objects[i].Namespace == nil {
			objects[i].NamespaceSelector = e.Selector()
		}
	}
	return &v1alpha1.ProtectionPolicy{
		ObjectMeta: metav1.ObjectMeta{Name: cluster.UniqueName(e.ID)},
		Spec:       v1alpha1.ProtectionPolicySpec{Objects: objects, NeededBy: neededBy},
	}
}

// Apply grants Belay the rights for the policies, creates them and waits until they are Ready.
func (e *Env) Apply(policies ...client.Object) {
	e.T.Helper()
	for _, policy := range policies {
		e.Must(e.Cluster.GrantFor(e.Ctx, policy))
		e.Create(policy)
	}
	for _, policy := range policies {
		e.Ready(policy)
	}
}

// Edit changes a policy, grants what it now needs and waits until it is Ready again.
func (e *Env) Edit(policy client.Object, edit func()) {
	e.T.Helper()
	e.Change(policy, edit)
	e.Must(e.Cluster.GrantFor(e.Ctx, policy))
	e.Ready(policy)
}

// Ready waits until a policy's current generation is Ready.
func (e *Env) Ready(policy client.Object) {
	e.T.Helper()
	e.Must(e.Cluster.AwaitReady(e.Ctx, policy))
}

// Condition returns a function, for Eventually and Consistently, that reads a policy again and returns that condition.
func (e *Env) Condition(policy client.Object, conditionType string) func() (metav1.Condition, error) {
	return func() (metav1.Condition, error) { return e.Cluster.Condition(e.Ctx, policy, conditionType) }
}

// Counts returns a function, for Eventually and Consistently, that reads a policy's counts.
func (e *Env) Counts(policy *v1alpha1.OwnershipPolicy) func() (v1alpha1.ChildCounts, error) {
	return func() (v1alpha1.ChildCounts, error) {
		var live v1alpha1.OwnershipPolicy
		if err := e.Client.Get(e.Ctx, client.ObjectKeyFromObject(policy), &live); err != nil || live.Status.Children == nil {
			return v1alpha1.ChildCounts{}, err
		}
		return *live.Status.Children, nil
	}
}

// Bound waits until each child carries owner's label and owner carries Belay's finalizer.
func (e *Env) Bound(owner client.Object, children ...client.Object) {
	e.T.Helper()
	for _, child := range children {
		e.Eventually(e.Live(child)).Should(BeBoundTo(owner))
	}
	e.Eventually(e.Live(owner)).Should(HaveFinalizer(v1alpha1.FinalizerCascade))
}
