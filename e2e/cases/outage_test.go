package cases

import (
	"maps"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/e2e/internal/cluster"
	"belay.dev/belay/e2e/internal/harness"
	"belay.dev/belay/policy/v1alpha1"
)

func TestWhileBelayIsDown(t *testing.T) {
	harness.Exclusive(t).ShareOutages(map[string]func(*harness.Env, harness.Outage){
		"writes go on and are stamped later":           writesGoOnWithBelayDown,
		"deletions wait and resume unaided":            deletionsResumeAfterAnOutage,
		"kubectl overrides each wait":                  kubectlOverridesEachWait,
		"failurePolicy Ignore lets namespaces go":      ignoringPolicyLetsNamespacesGo,
		"an orphaning delete keeps the children":       orphaningSurvivesAnOutage,
		"kubectl overrides an orphaning delete's wait": kubectlRecordsAnOrphaningDelete,
		"a deleted policy releases its children":       policyDeletedInAnOutageReleases,
		"the guard holds":                              guardHoldsWithBelayDown,
		"copies and restores are told apart":           copiesAndRestoresInAnOutage,
		"unreadable bindings cause no deletion":        unreadableBindingsDeleteNothing,
		"vanished owners leave orphans":                vanishedOwnersLeaveOrphans,
		"orphanGrace runs out":                         orphanGraceRunsOut,
		"the hourly count of prunes is not lost":       hourlyCountOutlastsARestart,
		"the removal of the owners' CRD is noticed":    crdRemovedInAnOutagePauses,
	})
}

// This override lifts every hold and the guard too, so it can't share an outage.
func TestWithoutTheValidatingWebhooksAPolicyCanBeNarrowedWhileBelayIsDown(t *testing.T) {
	e := harness.Exclusive(t)
	policy := e.Ownership(harness.Widgets, harness.Secrets, harness.ConfigMaps)
	e.Apply(policy)
	owner, child := boundPair(e)

	e.Must(e.Belay.Kill(e.Ctx))
	out, err := e.Kubectl("", "delete", "validatingwebhookconfiguration", "belay")
	e.Expect(err).NotTo(HaveOccurred(), out)
	e.Eventually(func() error {
		return e.Cluster.Change(e.Ctx, policy, func() { policy.Spec.Children.Kinds = []v1alpha1.Kind{harness.ConfigMaps} })
	}).Should(Succeed())
	e.Delete(owner)

	e.Must(e.Belay.Start(e.Ctx))
	e.Ready(policy)
	e.Gone(owner)
	e.Eventually(e.Live(child)).Should(harness.BeUnstamped())
	e.Stays(child)
}

// stripFinalizers is the override for an owner, a child or a policy, as an admin types it.
func stripFinalizers(e *harness.Env, kind string, obj client.Object) {
	e.T.Helper()
	out, err := e.Kubectl("", "patch", kind, obj.GetName(), "--namespace="+obj.GetNamespace(), "--type=merge", `--patch={"metadata":{"finalizers":null}}`)
	e.Expect(err).NotTo(HaveOccurred(), out)
}

// vanish removes an owner in spite of Belay's finalizer.
func vanish(e *harness.Env, owner client.Object) {
	e.T.Helper()
	e.Delete(owner)
	e.RemoveFinalizer(owner, v1alpha1.FinalizerCascade)
	e.Must(e.Cluster.CheckGone(e.Ctx, owner))
}

// awaitRefusedTeardown waits until the namespace controller has run into Belay's dead webhook.
func awaitRefusedTeardown(e *harness.Env, ns *corev1.Namespace) {
	e.T.Helper()
	e.Eventually(func() ([]corev1.NamespaceCondition, error) {
		err := e.Client.Get(e.Ctx, client.ObjectKeyFromObject(ns), ns)
		return ns.Status.Conditions, err
	}).Should(ContainElement(HaveField("Message", ContainSubstring("hold.belay.dev"))))
}

func writesGoOnWithBelayDown(e *harness.Env, outage harness.Outage) {
	e.Apply(e.Ownership(harness.Widgets, harness.Secrets, v1alpha1.Kind{Kind: "Pod"}), e.Teardown())
	owner, rewritten := boundPair(e)
	ns := rewritten.Namespace
	_, account := e.Account(ns, ns, cluster.Rule("", "secrets", "get"))
	missed := secretOf(e, "missed", owner)
	pod := &corev1.Pod{ObjectMeta: secretOf(e, "pod", owner).ObjectMeta, Spec: corev1.PodSpec{
		ServiceAccountName: account.Name, Containers: []corev1.Container{{Name: "main", Image: "example.com/none"}},
	}}

	outage(func() {
		e.Create(missed, pod)
		e.Expect(missed).To(harness.BeUnstamped())
		e.Must(e.Client.Update(e.Ctx, secretOf(e, rewritten.Name, owner)))
		binding := &rbacv1.RoleBinding{ObjectMeta: metav1.ObjectMeta{Namespace: ns, Name: account.Name}}
		e.Delete(binding)
		e.Must(e.Cluster.CheckGone(e.Ctx, binding))
		e.Expect(e.Client.DeleteAllOf(e.Ctx, &rbacv1.Role{}, client.InNamespace(ns))).To(Succeed())
	})
	e.Bound(owner, missed, pod, rewritten)
	e.Expect(e.Live(pod)()).To(HaveField("Finalizers", BeEmpty()))
	e.Delete(owner)
	e.Gone(missed, pod, rewritten, owner)
}

func deletionsResumeAfterAnOutage(e *harness.Env, outage harness.Outage) {
	e.Apply(e.Ownership(harness.Widgets, harness.Secrets), e.Teardown())
	owner, child := boundPair(e)
	living, deletedChild := boundPair(e)
	ns, dependent, role := namespaceWithDependent(e)
	unstamped := secretOf(e, "unstamped", owner)

	outage(func() {
		e.Create(unstamped)
		for _, obj := range []client.Object{owner, deletedChild, ns} {
			e.Delete(obj)
			e.Expect(e.Live(obj)()).To(harness.BeTerminating())
		}
		awaitRefusedTeardown(e, ns)
		e.Stays(child, role)
		e.RemoveFinalizer(dependent, slowFinalizer)
	})
	e.Gone(child, unstamped, owner, deletedChild, ns)
	e.Eventually(e.Live(living)).Should(harness.BeUnstamped())
}

func kubectlOverridesEachWait(e *harness.Env, outage harness.Outage) {
	policy, teardown := e.Ownership(harness.Widgets, harness.Secrets), e.Teardown()
	e.Apply(policy, teardown)
	owner, child := boundPair(e)
	orphaning, orphaned := boundPair(e)
	_, deletedChild := boundPair(e)
	ns, dependent, _ := namespaceWithDependent(e)
	e.RemoveFinalizer(dependent, slowFinalizer)

	outage(func() {
		e.Delete(ns)
		e.Delete(owner)
		e.Delete(orphaning, orphaningDelete)
		e.Delete(deletedChild)
		stripFinalizers(e, "widget", owner)
		stripFinalizers(e, "widget", orphaning)
		stripFinalizers(e, "secret", deletedChild)
		awaitRefusedTeardown(e, ns)
		out, err := e.Kubectl("", "label", "namespace", ns.Name, "belay.dev/teardown=released")
		e.Expect(err).NotTo(HaveOccurred(), out)
		e.Gone(owner, orphaning, deletedChild, ns)

		e.Expect(e.Cluster.Change(e.Ctx, policy, func() { policy.Spec.KeepWhile = "false" })).To(MatchError(ContainSubstring("policies.belay.dev")))
		policy.Spec.KeepWhile = ""
		approvePrunes(e, policy, "passes")
		e.Delete(teardown)
		e.Delete(policy)
		stripFinalizers(e, "ownershippolicy", policy)
		e.Gone(policy, teardown)
	})
	e.Stays(child, orphaned)
}

func ignoringPolicyLetsNamespacesGo(e *harness.Env, outage harness.Outage) {
	policy := e.Teardown()
	policy.Spec.FailurePolicy = admissionregistrationv1.Ignore
	e.Apply(policy)
	ns, dependent, role := namespaceWithDependent(e)
	outage(func() {
		e.Delete(ns)
		e.Gone(role)
		e.RemoveFinalizer(dependent, slowFinalizer)
	})
	e.Gone(ns)
}

func orphaningSurvivesAnOutage(e *harness.Env, outage harness.Outage) {
	e.Apply(e.Ownership(harness.Widgets, harness.Secrets))
	owner, child := boundPair(e)
	outage(func() {
		e.Delete(owner, orphaningDelete)
		e.Consistently(e.Live(owner)).Should(harness.HaveFinalizer(metav1.FinalizerOrphanDependents))
	})
	e.Gone(owner)
	e.Stays(child)
	e.Expect(e.Live(child)()).To(And(haveClaims("kept"), beUnbound()))
}

func kubectlRecordsAnOrphaningDelete(e *harness.Env, outage harness.Outage) {
	e.Apply(e.Ownership(harness.Widgets, harness.Secrets))
	owner, child := boundPair(e)
	e.Change(owner, func() { harness.Finalized(owner, slowFinalizer) })
	outage(func() {
		e.Delete(owner, orphaningDelete)
		out, err := e.Kubectl("", "annotate", "widget", owner.GetName(), "-n", owner.GetNamespace(), "belay.dev/orphaning="+string(owner.GetUID()))
		e.Expect(err).NotTo(HaveOccurred(), out)
		e.RemoveFinalizer(owner, v1alpha1.FinalizerCascade)
		e.Eventually(e.Live(owner)).Should(HaveField("Finalizers", ConsistOf(slowFinalizer)))
	})
	e.Eventually(e.Live(child)).Should(haveClaims("kept"))
	e.RemoveFinalizer(owner, slowFinalizer)
	e.Stays(child)
}

func policyDeletedInAnOutageReleases(e *harness.Env, outage harness.Outage) {
	policy := e.Ownership(harness.Widgets, harness.Secrets)
	e.Apply(policy)
	living, child := boundPair(e)
	deleted, left := boundPair(e)
	outage(func() {
		e.Delete(policy)
		e.Delete(deleted)
	})
	e.Gone(policy, deleted)
	e.Stays(child, left)
	for _, obj := range []client.Object{living, child, left} {
		e.Expect(e.Live(obj)()).To(harness.BeUnstamped())
	}
}

func copiesAndRestoresInAnOutage(e *harness.Env, outage harness.Outage) {
	e.Apply(e.Ownership(harness.Widgets, harness.Secrets))
	deleted, original := boundPair(e)
	copied, labelled := withMetadataOf(harness.Secret(original.Namespace, "copied"), original), harness.Secret(original.Namespace, "labelled")
	labelled.Labels = maps.Clone(original.Labels)
	lost, child := boundPair(e)
	restoredOwner, restored := cluster.Widget.New(child.Namespace, lost.GetName()), withMetadataOf(harness.Secret(child.Namespace, child.Name), child)

	outage(func() {
		e.Create(copied, labelled)
		e.Delete(deleted)
		vanish(e, lost)
		e.RemoveFinalizer(child, v1alpha1.FinalizerChild)
		e.Delete(child)
		e.Create(restored)
	})
	e.Gone(original, deleted)
	e.Eventually(e.Live(copied)).Should(HaveField("Finalizers", BeEmpty()))
	e.Stays(copied, labelled, restored)
	e.Create(restoredOwner)
	e.Bound(restoredOwner, restored)
}

func unreadableBindingsDeleteNothing(e *harness.Env, outage harness.Outage) {
	policy := e.Ownership(harness.Widgets, harness.Secrets)
	e.Apply(policy)
	owner, sound := boundPair(e)
	corrupt, newer := secretOf(e, "corrupt", owner), secretOf(e, "newer", owner)
	e.Create(corrupt, newer)
	rebind := func(child *corev1.Secret, from, to string) {
		e.Change(child, func() {
			harness.Annotated(child, v1alpha1.AnnotationBindings, strings.Replace(child.Annotations[v1alpha1.AnnotationBindings], from, to, 1))
		})
	}

	outage(func() {
		rebind(corrupt, `]}`, ``)
		rebind(newer, `"v":1`, `"v":2`)
		e.Delete(owner)
	})
	e.Gone(sound, owner)
	e.Stays(corrupt, newer)
	e.Eventually(e.Counts(policy)).Should(Equal(v1alpha1.ChildCounts{Unreadable: 2}))
	e.Eventually(e.Events(policy, "Unreadable")).Should(ContainElement(HaveField("Note", ContainSubstring(v1alpha1.AnnotationBindings))))
	e.Expect(e.Live(newer)()).To(HaveField("Annotations", newer.Annotations), "a newer Belay's binding must not be overwritten")

	// Neither is stuck when someone deletes it.
	e.Delete(corrupt)
	e.Delete(newer)
	e.Gone(corrupt, newer)
}

func vanishedOwnersLeaveOrphans(e *harness.Env, outage harness.Outage) {
	policy := e.Ownership(harness.Widgets, harness.Secrets)
	e.Apply(policy)
	vanished, orphan := boundPair(e)
	replaced, rebound := boundPair(e)
	successor := cluster.Widget.New(rebound.Namespace, replaced.GetName())
	outage(func() {
		vanish(e, vanished)
		vanish(e, replaced)
		e.Create(successor)
	})
	e.Bound(successor, rebound)
	e.Eventually(e.Counts(policy)).Should(Equal(v1alpha1.ChildCounts{Bound: 1, Orphaned: 1}))
	e.Stays(orphan, rebound)
	e.Expect(e.Live(orphan)()).To(And(haveClaims("orphaned"), beUnbound()))
}

func orphanGraceRunsOut(e *harness.Env, outage harness.Outage) {
	policy := e.Ownership(harness.Widgets, harness.Secrets)
	policy.Spec.OrphanGrace = &metav1.Duration{Duration: 6 * time.Second}
	e.Apply(policy)
	owner, child := boundPair(e)
	kept := harness.Annotated(secretOf(e, "kept", owner), v1alpha1.AnnotationKeep, "true")
	e.Create(kept)
	var vanished time.Time
	outage(func() {
		vanish(e, owner)
		vanished = time.Now()
	})
	e.Gone(child)
	e.Expect(time.Since(vanished)).To(BeNumerically(">=", policy.Spec.OrphanGrace.Duration))
	e.Eventually(e.Events(policy, "Pruned")).ShouldNot(BeEmpty())
	e.Stays(kept)
}

func hourlyCountOutlastsARestart(e *harness.Env, outage harness.Outage) {
	policy := e.Ownership(harness.Widgets, harness.Secrets)
	policy.Spec.OrphanGrace, policy.Spec.PruneLimit = &metav1.Duration{Duration: time.Second}, new(int32(1))
	e.Apply(policy)
	first, withinLimit := boundPair(e)
	second, pastLimit := boundPair(e)

	outage(func() { vanish(e, first) })
	e.Gone(withinLimit)
	outage(func() { vanish(e, second) })
	token := pausedToken(e, policy, 1)
	e.Stays(pastLimit)
	outage(func() { approvePrunes(e, policy, token) })
	e.Gone(pastLimit)
}

func crdRemovedInAnOutagePauses(e *harness.Env, outage harness.Outage) {
	kind := e.NewKind("Source", false)
	e.Install(kind)
	policy := e.Ownership(kind.PolicyKind(), harness.Secrets)
	e.Apply(policy)
	owner := kind.New(e.Namespace().Name, "owner")
	child := secretOf(e, "child", owner)
	e.Create(owner, child)
	e.Bound(owner, child)

	outage(func() {
		e.Delete(kind.CRD())
		e.Eventually(e.Live(owner)).Should(harness.BeTerminating())
	})
	e.Gone(kind.CRD())
	pausedToken(e, policy, 1)
	e.Stays(child)
}
