package cases

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/e2e/internal/cluster"
	"belay.dev/belay/e2e/internal/harness"
	"belay.dev/belay/policy/v1alpha1"
)

func TestAChildUnderTwoPoliciesGoesWithItsLastOwnerButNotOnARelease(t *testing.T) {
	e := harness.Shared(t)
	byMark, byLabel := e.Ownership(harness.Widgets, harness.Secrets), e.Ownership(harness.ConfigMaps, harness.Secrets)
	byLabel.Spec.Owner.From = &v1alpha1.OwnerFrom{Name: &v1alpha1.Source{Label: "example.com/source"}}
	e.Apply(byMark, byLabel)
	ns := e.Namespace().Name
	widget, deleted, living := cluster.Widget.New(ns, "widget"), harness.ConfigMap(ns, "deleted"), harness.ConfigMap(ns, "living")
	child := func(name string, source client.Object) client.Object {
		return harness.Labelled(secretOf(e, name, widget), "example.com/source", source.GetName())
	}
	doomed, unmarked, released := child("doomed", deleted), child("unmarked", living), child("released", living)
	e.Create(widget, deleted, living, doomed, unmarked, released)
	e.Bound(widget, doomed, unmarked, released)
	e.Bound(deleted, doomed)

	e.Delete(widget)
	e.Gone(widget)
	e.Stays(doomed)
	e.Delete(deleted)
	e.Gone(doomed, deleted)

	e.Change(unmarked, func() { delete(unmarked.GetLabels(), "example.com/source") })
	e.Delete(byLabel)
	e.Gone(byLabel)
	e.Stays(unmarked, released)
	e.Expect(e.Live(released)()).To(beUnbound())
}

func TestWherePoliciesDifferTheMoreCarefulWins(t *testing.T) {
	e := harness.Shared(t)
	hasty, careful := e.Ownership(harness.Widgets, harness.Secrets), e.Ownership(harness.Widgets, harness.Secrets)
	hasty.Spec.DeleteChildren, hasty.Spec.ChildFinalizer, hasty.Spec.KeepWhile = v1alpha1.DeleteImmediately, v1alpha1.ChildFinalizerNone, "false"
	e.Apply(hasty, careful)
	owner, child := boundPair(e)
	e.Expect(child).To(harness.HaveFinalizer(v1alpha1.FinalizerChild))
	outlastsAPrune(e, child).ShouldNot(harness.BeTerminating())

	e.Change(owner, func() { harness.Finalized(owner, slowFinalizer) })
	e.Delete(owner)
	e.Stays(child)
	e.RemoveFinalizer(owner, slowFinalizer)
	e.Gone(child, owner)
}

func TestANarrowedPolicyReleasesWhatItNoLongerCovers(t *testing.T) {
	e := harness.Shared(t)
	for name, narrow := range map[string]func(*v1alpha1.OwnershipPolicySpec){
		"kinds":           func(spec *v1alpha1.OwnershipPolicySpec) { spec.Children.Kinds = []v1alpha1.Kind{harness.ConfigMaps} },
		"selector":        func(spec *v1alpha1.OwnershipPolicySpec) { spec.Children.Selector = e.Selector() },
		"match":           func(spec *v1alpha1.OwnershipPolicySpec) { spec.Children.Match = `child.metadata.name != "child"` },
		"owner selector":  func(spec *v1alpha1.OwnershipPolicySpec) { spec.Owner.Selector = e.Selector() },
		"kind of owner":   func(spec *v1alpha1.OwnershipPolicySpec) { spec.Owner.Kind = cluster.Database.Kind },
		"leaving Enforce": func(spec *v1alpha1.OwnershipPolicySpec) { spec.Mode = v1alpha1.ModeAudit },
	} {
		e.Run(name, func(e *harness.Env) {
			policy := e.Ownership(harness.Widgets, harness.Secrets, harness.ConfigMaps)
			e.Apply(policy)
			owner, child := boundPair(e)

			e.Edit(policy, func() { narrow(&policy.Spec) })
			e.Eventually(e.Live(child)).Should(harness.BeUnstamped())
			e.Eventually(e.Live(owner)).Should(harness.BeUnstamped())
			e.Delete(owner)
			e.Stays(child)
		})
	}
}

func TestTeardownPoliciesOnOneNamespaceAddUp(t *testing.T) {
	e := harness.Shared(t)
	roles, accounts := e.Teardown(), e.Teardown()
	roles.Spec.Hold, roles.Spec.WaitFor.Finalizers = []v1alpha1.Hold{{Kind: v1alpha1.Kind{Group: rbacv1.GroupName, Kind: "Role"}}}, []string{slowFinalizer}
	accounts.Spec.Hold, accounts.Spec.WaitFor.Finalizers = []v1alpha1.Hold{{Kind: v1alpha1.Kind{Kind: "ServiceAccount"}}}, []string{"*/second"}
	e.Apply(roles, accounts)
	ns, dependent, role := namespaceWithDependent(e)
	second := harness.Finalized(cluster.Widget.New(ns.Name, "second"), "example.com/second")
	account := &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: ns.Name, Name: "operator"}}
	e.Create(second, account)

	e.Delete(ns)
	e.Eventually(e.Live(dependent)).Should(harness.BeTerminating())
	e.Stays(role, account)
	e.RemoveFinalizer(dependent, slowFinalizer)
	e.Stays(account)
	e.RemoveFinalizer(second, "example.com/second")
	e.Gone(ns)
}
