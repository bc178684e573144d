package cases

import (
	"fmt"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/e2e/internal/cluster"
	"belay.dev/belay/e2e/internal/harness"
	"belay.dev/belay/policy/v1alpha1"
)

func beDegraded(texts ...string) OmegaMatcher {
	all := []OmegaMatcher{HaveField("Status", metav1.ConditionTrue)}
	for _, text := range texts {
		all = append(all, HaveField("Message", ContainSubstring(text)))
	}
	return And(all...)
}

func TestAStatefulSetGoesWithItsClaimsAndPods(t *testing.T) {
	e := harness.Shared(t)
	policy := e.Ownership(v1alpha1.Kind{Group: "apps", Kind: "StatefulSet"}, v1alpha1.Kind{Kind: "PersistentVolumeClaim"})
	policy.Spec.Owner.From = &v1alpha1.OwnerFrom{Name: &v1alpha1.Source{Field: "name", Pattern: `^data-(.+)-\d+$`}}
	e.Apply(policy)
	set := cluster.StatefulSet(e.Namespace().Name, "db", 1)
	claim := &corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Namespace: set.Namespace, Name: "data-db-0"}}
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: set.Namespace, Name: "db-0"}}
	e.Create(set)
	e.Bound(set, claim)
	e.Eventually(e.Live(pod)).ShouldNot(BeNil())

	e.Delete(set)
	e.Gone(set, pod, claim)
}

func TestACascadeThatWaitsForItsOwnersDependentGoesOnWithoutTheOwner(t *testing.T) {
	e := harness.Exclusive(t)
	e.Apply(e.Ownership(harness.Widgets, harness.Secrets, v1alpha1.Kind{Kind: "ServiceAccount"}))
	owner, child := boundPair(e)
	e.Change(child, func() { harness.Finalized(child, slowFinalizer) })
	native := harness.ConfigMap(child.Namespace, "user")
	native.OwnerReferences = nativeReferenceTo(owner)
	access := harness.Marked(&corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: child.Namespace, Name: "access"}}, e.Mark(owner))
	e.Create(native, access)
	e.Bound(owner, access)

	e.Delete(owner)
	e.Gone(owner, native)
	e.Must(e.Belay.Kill(e.Ctx))
	e.Must(e.Belay.Start(e.Ctx))
	e.Stays(access)
	e.RemoveFinalizer(child, slowFinalizer)
	e.Gone(child, access)
}

func TestARefusedWriteShowsInThePolicysStatus(t *testing.T) {
	e := harness.Shared(t)
	policy := e.Ownership(harness.Widgets, harness.Secrets)
	e.Apply(policy)
	owner, child := boundPair(e)
	rule := e.Refuse("secrets", child)

	e.Delete(owner)
	e.Eventually(e.Condition(policy, v1alpha1.ConditionDegraded)).Should(beDegraded(child.Name, harness.RefusalText))
	e.Expect(e.Ask("why", "widget/"+owner.GetName(), "-n", child.Namespace)).To(ContainSubstring(harness.RefusalText))

	e.Delete(rule)
	e.Gone(owner, child)
	e.Eventually(e.Condition(policy, v1alpha1.ConditionDegraded)).Should(HaveField("Status", metav1.ConditionFalse))
}

func TestNewChildrenDontRestartACascadesClock(t *testing.T) {
	e := harness.Shared(t)
	policy := e.Ownership(harness.Widgets, harness.Secrets)
	policy.Spec.Timeout = seconds(8)
	e.Apply(policy)
	owner, _ := boundPair(e)
	replacement := func(n int) client.Object {
		return harness.Finalized(secretOf(e, fmt.Sprint("rotated-", n), owner), slowFinalizer)
	}
	made := 0
	e.Create(replacement(made))

	e.Delete(owner)
	e.Eventually(func() error {
		e.Create(replacement(made + 1))
		e.Must(client.IgnoreNotFound(e.Client.Delete(e.Ctx, replacement(made))))
		e.RemoveFinalizer(replacement(made), slowFinalizer)
		made++
		return e.Cluster.CheckGone(e.Ctx, owner)
	}).WithPolling(time.Second).Should(Succeed())
	e.RemoveFinalizer(replacement(made), slowFinalizer)
}

func TestAChildThatCantBeUpdatedKeepsItsOwnerOnlyUntilTheTimeout(t *testing.T) {
	e := harness.Shared(t)
	policy := e.Ownership(harness.Widgets, harness.Secrets)
	policy.Spec.Timeout = seconds(3)
	e.Apply(policy)
	owner, child := boundPair(e)
	webhook := e.BreakUpdates("secrets", child)
	e.Delete(child)

	e.Delete(owner)
	e.Gone(owner)
	e.Delete(webhook)
	e.Gone(child)
}

func TestAnOldStuckChildDoesNotShortenTheWaves(t *testing.T) {
	e := harness.Shared(t)
	policy := e.Ownership(harness.Widgets, harness.Secrets, v1alpha1.Kind{Kind: "ServiceAccount"})
	policy.Spec.Timeout = seconds(20)
	e.Apply(policy)
	owner, old := boundPair(e)
	e.Change(old, func() { harness.Finalized(old, slowFinalizer) })
	access := harness.Marked(&corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: old.Namespace, Name: "access"}}, e.Mark(owner))
	e.Create(access)
	e.Bound(owner, access)
	e.Delete(old)
	e.Consistently(e.Live(old), 22*time.Second, 2*time.Second).Should(harness.BeTerminating())

	e.Delete(owner)
	e.Eventually(e.Live(owner)).Should(HaveField("Annotations", HaveKey(v1alpha1.AnnotationCascadeStarted)))
	e.Stays(access)
	e.Gone(owner, access)
	e.RemoveFinalizer(old, slowFinalizer)
}
