package cases

import (
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"belay.dev/belay/e2e/internal/cluster"
	"belay.dev/belay/e2e/internal/harness"
	"belay.dev/belay/policy/v1alpha1"
)

func TestANewPolicyAdoptsWhatIsThereAndDeletesNothing(t *testing.T) {
	e := harness.Shared(t)
	ns := e.Namespace().Name
	owner := cluster.Widget.New(ns, "owner")
	child := harness.Marked(harness.Secret(e.Namespace().Name, "child"), e.Mark(owner))
	ownerless := harness.Marked(harness.Secret(ns, "ownerless"), "Widget.example.com/long-gone")
	e.Create(owner, child, ownerless)
	e.Expect(child).To(harness.BeUnstamped())

	policy := e.Ownership(harness.Widgets, harness.Secrets)
	e.Apply(policy)
	e.Bound(owner, child)
	e.Eventually(e.Counts(policy)).Should(Equal(v1alpha1.ChildCounts{Bound: 1, Pending: 1}))

	e.Delete(owner)
	e.Gone(owner, child)
	e.Stays(ownerless)
}

func TestChildrenAreAdoptedAndReleasedAsTheirNamespaceEntersAndLeavesThePolicy(t *testing.T) {
	e := harness.Shared(t)
	policy := e.Ownership(harness.Widgets, harness.Secrets)
	policy.Spec.Children.NamespaceSelector.MatchLabels["opted-in"] = "true"
	e.Apply(policy)
	ns := e.Namespace()
	owner := cluster.Widget.New(ns.Name, "owner")
	child := harness.Marked(harness.Secret(ns.Name, "child"), e.Mark(owner))
	e.Create(owner, child)
	e.Expect(child).To(harness.BeUnstamped())

	e.Change(ns, func() { ns.Labels["opted-in"] = "true" })
	e.Bound(owner, child)

	e.Change(ns, func() { delete(ns.Labels, "opted-in") })
	e.Eventually(e.Live(child)).Should(harness.BeUnstamped())
	e.Eventually(e.Live(owner)).Should(harness.BeUnstamped())
	e.Stays(child)
}

func TestRemovingAMarkReleasesTheChildInTheSameWrite(t *testing.T) {
	e := harness.Shared(t)
	e.Apply(e.Ownership(harness.Widgets, harness.Secrets))
	ns := e.Namespace().Name
	owner := cluster.Widget.New(ns, "owner")
	child := harness.Marked(harness.Secret(ns, "child"), e.Mark(owner))
	e.Create(owner, child)
	e.Bound(owner, child)

	e.Change(child, func() { delete(child.Annotations, v1alpha1.AnnotationOwner) })
	e.Expect(child).To(harness.BeUnstamped())
	e.Eventually(e.Live(owner)).Should(harness.BeUnstamped())

	e.Delete(owner)
	e.Stays(child)
}

func TestAPolicyGoesOnlyAfterItsStampsAndLeavesTheRestAlone(t *testing.T) {
	// While another policy has the owner's kind, this one doesn't wait for the owner's finalizer.
	e := harness.Exclusive(t)
	policy := e.Ownership(harness.Widgets, harness.Secrets)
	e.Apply(policy)
	ns := e.Namespace().Name
	owner := cluster.Widget.New(ns, "owner")
	written := metav1.ObjectMeta{
		Namespace: ns, Name: "child",
		Labels: map[string]string{"app": "shop"}, Annotations: map[string]string{v1alpha1.AnnotationOwner: e.Mark(owner)}, Finalizers: []string{slowFinalizer},
	}
	child := &corev1.Secret{ObjectMeta: *written.DeepCopy()}
	e.Create(owner, child)
	e.Bound(owner, child)
	e.Expect(policy).To(harness.HaveFinalizer(v1alpha1.FinalizerPolicy))
	e.Expect(policy.Status.StampedKinds).To(ConsistOf(harness.Widgets, harness.Secrets))

	e.Delete(policy)
	e.Gone(policy)
	e.Refresh(child)
	e.Expect(child).To(And(HaveField("Labels", written.Labels), HaveField("Annotations", written.Annotations), HaveField("Finalizers", written.Finalizers)))
	e.Expect(e.Live(owner)()).To(harness.BeUnstamped())
	onlyEvent(e, policy, "Released")

	e.Delete(owner)
	e.Stays(child)
	e.RemoveFinalizer(child, slowFinalizer)
}
