package cases

import (
	"testing"

	. "github.com/onsi/gomega"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"belay.dev/belay/e2e/internal/cluster"
	"belay.dev/belay/e2e/internal/harness"
	"belay.dev/belay/policy/v1alpha1"
)

func nativeReferenceTo(owner *unstructured.Unstructured) []metav1.OwnerReference {
	return []metav1.OwnerReference{{APIVersion: owner.GetAPIVersion(), Kind: owner.GetKind(), Name: owner.GetName(), UID: owner.GetUID()}}
}

func TestAChildThatRefersToAnotherNamespaceLivesAsLongAsItsOwner(t *testing.T) {
	e := harness.Shared(t)
	policy := e.Ownership(harness.Widgets, harness.Secrets)
	policy.Spec.Owner.From = &v1alpha1.OwnerFrom{OwnerReferences: true}
	e.Apply(policy)
	owner, elsewhere := cluster.Widget.New(e.Namespace().Name, "owner"), e.Namespace().Name
	e.Create(owner)
	child, uncovered := harness.Secret(elsewhere, "child"), harness.ConfigMap(elsewhere, "uncovered")
	child.OwnerReferences, uncovered.OwnerReferences = nativeReferenceTo(owner), nativeReferenceTo(owner)
	rewrite := child.DeepCopy()
	e.Create(child, uncovered)

	// The collector has been here, and took what Belay doesn't cover.
	e.Gone(uncovered)
	e.Bound(owner, child)
	e.Must(e.Client.Update(e.Ctx, rewrite))
	e.Expect(rewrite.ResourceVersion).To(Equal(child.ResourceVersion))
	e.Stays(child)

	e.Delete(owner)
	e.Gone(child, owner)
}

func TestAClusterRoleGoesWithItsOwnersNamespace(t *testing.T) {
	e := harness.Shared(t)
	policy := e.Ownership(harness.Widgets, v1alpha1.Kind{Group: rbacv1.GroupName, Kind: "ClusterRole"})
	policy.Spec.Children.Selector = e.Selector()
	e.Apply(policy, e.Teardown())
	ns := e.Namespace()
	owner := cluster.Widget.New(ns.Name, "owner")
	role := harness.Marked(&rbacv1.ClusterRole{
		ObjectMeta: metav1.ObjectMeta{Name: e.Name("reader"), Labels: e.Labels()},
		Rules:      []rbacv1.PolicyRule{cluster.Rule("", "configmaps", "update")},
	}, e.Mark(owner))
	e.Create(owner, role)
	e.Bound(owner, role)

	e.Delete(ns)
	e.Gone(role, ns)
}
