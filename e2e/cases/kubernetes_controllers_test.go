package cases

import (
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/e2e/internal/cluster"
	"belay.dev/belay/e2e/internal/harness"
)

func TestKubernetesEmptiesANamespaceAfterFiveSecondsDespiteItsFinalizer(t *testing.T) {
	e := harness.Shared(t)
	ns := e.Namespace()
	content := harness.Secret(ns.Name, "content")
	e.Create(content)
	e.Change(ns, func() { harness.Finalized(ns, slowFinalizer) })

	deleted := time.Now()
	e.Delete(ns)
	e.Gone(content)
	e.Expect(time.Since(deleted)).To(BeNumerically(">=", 5*time.Second), "Belay's early release counts on this pause")
	e.Consistently(e.Live(ns)).Should(harness.BeTerminating())
	e.RemoveFinalizer(ns, slowFinalizer)
}

func TestKubernetesDeletesNothingElseWhileAPodRemains(t *testing.T) {
	e := harness.Shared(t)
	ns := e.Namespace()
	pod := harness.Finalized(&corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: ns.Name, Name: "slow"},
		Spec: corev1.PodSpec{
			SchedulingGates: []corev1.PodSchedulingGate{{Name: "example.com/never"}},
			Containers:      []corev1.Container{{Name: "none", Image: "none"}},
		},
	}, slowFinalizer)
	secret := harness.Secret(ns.Name, "other")
	e.Create(secret)
	// The Pod needs the namespace's default ServiceAccount.
	e.Eventually(func() error { return e.Client.Create(e.Ctx, pod) }).Should(Succeed())

	e.Delete(ns)
	e.Eventually(e.Live(pod)).Should(harness.BeTerminating())
	e.Stays(secret)
	e.RemoveFinalizer(pod, slowFinalizer)
}

func TestKubernetesMisreadsOwnerReferencesThatLeaveTheNamespace(t *testing.T) {
	e := harness.Shared(t)
	owner := harness.ConfigMap(e.Namespace().Name, "owner")
	e.Create(owner)
	references := []metav1.OwnerReference{{APIVersion: "v1", Kind: "ConfigMap", Name: owner.Name, UID: owner.UID}}
	elsewhere, above := harness.Secret(e.Namespace().Name, "elsewhere"), cluster.Gadget.New("", e.Name("above"))
	elsewhere.SetOwnerReferences(references)
	above.SetOwnerReferences(references)
	e.Create(elsewhere, above)

	e.Gone(elsewhere)
	e.Delete(owner)
	e.Stays(above)
}

func TestKubernetesLeavesNoTraceOfAnOrphaningDelete(t *testing.T) {
	e := harness.Shared(t)
	// Belay would add the trace to a kind that any other test's policy has as its owner.
	owner := harness.Finalized(&corev1.LimitRange{ObjectMeta: metav1.ObjectMeta{Namespace: e.Namespace().Name, Name: "owner"}}, slowFinalizer)
	e.Create(owner)

	e.Delete(owner, client.PropagationPolicy(metav1.DeletePropagationOrphan))
	e.Eventually(e.Live(owner)).Should(HaveField("Finalizers", ConsistOf(slowFinalizer)))
	e.Expect(e.Live(owner)()).To(And(harness.BeTerminating(), HaveField("Annotations", BeEmpty()), HaveField("Labels", BeEmpty())))
	e.RemoveFinalizer(owner, slowFinalizer)
}

func TestKubernetesMakesTheInstancesOfADeletedCRDLookDeliberatelyDeleted(t *testing.T) {
	// While the CRD is going, every namespace's deletion would meet its half-served kind.
	e := harness.Exclusive(t)
	kind := e.NewKind("Doomed", false)
	e.Install(kind)
	instance := harness.Finalized(kind.New(e.Namespace().Name, "instance"), slowFinalizer)
	e.Create(instance)

	e.Delete(kind.CRD())
	e.Eventually(e.Live(instance)).Should(harness.BeTerminating())
	e.Expect(e.Live(kind.CRD())()).To(harness.BeTerminating())
	e.Eventually(func() (*metav1.APIResourceList, error) {
		return e.Cluster.Clientset.Discovery().ServerResourcesForGroupVersion(kind.GVK().GroupVersion().String())
	}).Should(HaveField("APIResources", ConsistOf(HaveField("Verbs", Not(ContainElement("patch"))))))

	e.Must(e.Client.Patch(e.Ctx, instance, client.RawPatch(types.MergePatchType, []byte(`{"metadata":{"finalizers":null}}`))))
	e.Gone(instance)
}
