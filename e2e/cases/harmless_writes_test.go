package cases

import (
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1ac "k8s.io/client-go/applyconfigurations/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/e2e/internal/cluster"
	"belay.dev/belay/e2e/internal/harness"
	"belay.dev/belay/policy/v1alpha1"
)

func TestRewritesOfAChildLeaveItsResourceVersionAlone(t *testing.T) {
	e := harness.Shared(t)
	e.Apply(e.Ownership(harness.Widgets, harness.Secrets))
	owner, replaced := boundPair(e)
	applied := harness.Secret(replaced.Namespace, "applied")
	pass := func() []string {
		e.Change(replaced, func() { replaced.Labels = map[string]string{"app": "shop"} })
		whole := harness.Labelled(secretOf(e, replaced.Name, owner), "app", "shop")
		e.Must(e.Client.Update(e.Ctx, whole))
		desired := corev1ac.Secret(applied.Name, applied.Namespace).
			WithLabels(map[string]string{"app": "shop"}).WithAnnotations(map[string]string{v1alpha1.AnnotationOwner: e.Mark(owner)})
		e.Must(e.Client.Apply(e.Ctx, desired, client.FieldOwner("operator")))
		return []string{replaced.ResourceVersion, whole.ResourceVersion, *desired.ResourceVersion}
	}

	pass()
	e.Consistently(pass).Should(Equal(pass()))
	e.Bound(owner, replaced, applied)
}

func TestAPolicyLeavesObjectsThatAreAlreadyGoingToTheirOperator(t *testing.T) {
	e := harness.Shared(t)
	ns := e.Namespace().Name
	living, going := cluster.Widget.New(ns, "living"), harness.Finalized(cluster.Widget.New(ns, "going"), slowFinalizer)
	child, witness := harness.Finalized(secretOf(e, "child", living), slowFinalizer), secretOf(e, "witness", living)
	left := secretOf(e, "left", going)
	e.Create(living, going, child, witness, left)
	e.Delete(child)
	e.Delete(going)
	e.Refresh(child)
	e.Refresh(going)

	e.Apply(e.Ownership(harness.Widgets, harness.Secrets))
	e.Bound(living, witness)
	e.Eventually(e.Live(left)).Should(HaveField("Annotations", HaveKey(v1alpha1.AnnotationBindings)))
	// The operator still has the versions that it read before the policy came.
	for _, obj := range []client.Object{harness.Labelled(child, "state", "finalized"), going} {
		obj.SetFinalizers(nil)
		e.Expect(e.Client.Update(e.Ctx, obj)).To(Succeed())
		e.Must(e.Cluster.CheckGone(e.Ctx, obj))
	}
}

func TestADryRunShowsTheStampsAndChangesNothing(t *testing.T) {
	// With no other test's policies coming and going, any write here is the dry runs' doing.
	e := harness.Exclusive(t)
	e.Apply(e.Ownership(harness.Widgets, harness.Secrets), e.Teardown())
	owner, child := boundPair(e)
	ns := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: child.Namespace}}
	childless, unmarked := cluster.Widget.New(ns.Name, "childless"), harness.Secret(ns.Name, "unmarked")
	e.Create(childless, unmarked)
	e.Refresh(owner)
	e.Refresh(ns)

	created, updated := secretOf(e, "created", childless), harness.Marked(unmarked.DeepCopy(), e.Mark(childless))
	e.Must(e.Client.Create(e.Ctx, created, client.DryRunAll))
	e.Must(e.Client.Update(e.Ctx, updated, client.DryRunAll))
	for _, answer := range []client.Object{created, updated} {
		e.Expect(answer).To(And(harness.BeBoundTo(childless), harness.HaveFinalizer(v1alpha1.FinalizerChild)))
	}
	e.Delete(owner, client.DryRunAll, orphaningDelete)
	for _, obj := range []client.Object{owner, child, ns} {
		e.Delete(obj, client.DryRunAll)
	}

	e.Stays(owner, child, ns)
	e.Must(e.Cluster.CheckGone(e.Ctx, harness.Secret(ns.Name, created.Name)))
	for _, obj := range []client.Object{owner, child, ns, childless, unmarked} {
		e.Expect(e.Live(obj)()).To(HaveField("ResourceVersion", obj.GetResourceVersion()), obj.GetName())
	}
}
