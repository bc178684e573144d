package cases

import (
	"context"
	"errors"
	"net/http"
	"sync"
	"testing"

	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/e2e/internal/cluster"
	"belay.dev/belay/e2e/internal/harness"
	"belay.dev/belay/e2e/internal/proxy"
	"belay.dev/belay/policy/v1alpha1"
)

var claimKind = v1alpha1.Kind{Kind: "PersistentVolumeClaim"}

// awaitOwnerKinds waits until the policy has its own webhook rules for some kinds of owner.
// A refusal doesn't show that: it may have come by the rules of another test's policy, which is about to go.
func awaitOwnerKinds(e *harness.Env, policy *v1alpha1.ProtectionPolicy, kinds ...cluster.CustomKind) {
	e.T.Helper()
	for _, kind := range kinds {
		e.Eventually(protectionStatus(e, policy)).Should(HaveField("OwnerKinds", ContainElement(kind.PolicyKind())))
	}
	e.Ready(policy)
}

func TestAProtectedClaimOutlivesAScaleDownAndIsUsedAgain(t *testing.T) {
	e := harness.Shared(t)
	policy := e.Protection(nil, labelledEntry(claimKind))
	e.Apply(policy)
	ns, labels := e.Namespace().Name, map[string]string{"app": "db"}
	set := &appsv1.StatefulSet{ObjectMeta: metav1.ObjectMeta{Namespace: ns, Name: "db"}, Spec: appsv1.StatefulSetSpec{
		Replicas: new(int32(2)), PodManagementPolicy: appsv1.ParallelPodManagement, Selector: &metav1.LabelSelector{MatchLabels: labels},
		Template:                             corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: labels}, Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "db", Image: "db"}}}},
		VolumeClaimTemplates:                 []corev1.PersistentVolumeClaim{{ObjectMeta: metav1.ObjectMeta{Name: "data"}, Spec: cluster.ClaimSpec()}},
		PersistentVolumeClaimRetentionPolicy: &appsv1.StatefulSetPersistentVolumeClaimRetentionPolicy{WhenScaled: appsv1.DeletePersistentVolumeClaimRetentionPolicyType},
	}}
	e.Create(set)
	plain := &corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Namespace: ns, Name: "data-db-0"}}
	claim := &corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Namespace: ns, Name: "data-db-1"}}
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: ns, Name: "db-1"}}
	e.Eventually(e.Live(pod)).ShouldNot(BeNil())
	e.Eventually(e.Live(&corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: ns, Name: "db-0"}})).ShouldNot(BeNil())
	e.Change(claim, func() { protected(e, claim) })

	e.Change(set, func() { set.Spec.Replicas = new(int32(0)) })
	e.Gone(pod, plain)
	e.Stays(claim)
	e.Expect(e.Ask("why", e.Mark(claim))).To(ContainSubstring("ProtectionPolicy " + policy.Name + " protects"))
	e.Eventually(e.Events(policy, "DeleteRefused")).Should(ContainElement(HaveField("Note", ContainSubstring("statefulset-controller"))))

	e.Change(set, func() {
		set.Spec.Replicas, set.Spec.PersistentVolumeClaimRetentionPolicy.WhenDeleted = new(int32(2)), appsv1.DeletePersistentVolumeClaimRetentionPolicyType
	})
	e.Eventually(e.Live(pod)).ShouldNot(BeNil())
	e.Eventually(e.Live(claim)).Should(HaveField("OwnerReferences", ConsistOf(HaveField("UID", set.UID))))
	e.Eventually(func() error { return tryDelete(e, set) }).Should(beProtected(e.Mark(claim)))
}

func TestTheCollectorTakesAProtectedObjectOnlyByAnOverride(t *testing.T) {
	e := harness.Shared(t)
	policy := e.Protection(nil, labelledEntry(harness.Secrets))
	e.Apply(policy)
	ns := e.Namespace().Name
	chain := func(name string) (top, middle, secret client.Object) {
		top, middle, secret = cluster.Widget.New(ns, name), cluster.Database.New(ns, name), protected(e, harness.Secret(ns, name))
		e.Create(top)
		e.Create(e.OwnedBy(middle, top))
		e.Create(e.OwnedBy(secret, middle))
		return top, middle, secret
	}

	// Belay was never asked about the delete of this owner, as it isn't before it has learned the owner's kind.
	departed := cluster.Gadget.New("", e.Name("departed"))
	e.Create(departed)
	e.Delete(departed)
	left := e.OwnedBy(protected(e, harness.Secret(ns, "left")), departed)
	e.Create(left)
	e.Eventually(e.Events(policy, "DeleteRefused")).Should(ContainElement(HaveField("Note", ContainSubstring(e.Mark(left)))))
	e.Stays(left)
	e.Expect(e.Ask("why", e.Mark(left))).To(And(
		ContainSubstring("ProtectionPolicy "+policy.Name+" protects"), ContainSubstring("refuses the garbage collector, and it stays"), ContainSubstring(`"ownerReferences":null`)))

	// Each of these deletes passes while the other owner is still there, and both are on their way.
	one, other := cluster.Widget.New(ns, "one"), cluster.Widget.New(ns, "other")
	e.Create(one, other)
	shared := e.OwnedBy(protected(e, harness.Secret(ns, "shared")), one, other)
	e.Create(shared)
	var deletes sync.WaitGroup
	for _, owner := range []client.Object{one, other} {
		deletes.Go(func() { _ = e.Client.Delete(e.Ctx, owner) })
	}
	deletes.Wait()

	for name, propagation := range map[string]metav1.DeletionPropagation{"background": metav1.DeletePropagationBackground, "foreground": metav1.DeletePropagationForeground} {
		top, middle, secret := chain(name)
		awaitOwnerKinds(e, policy, cluster.Widget, cluster.Database)
		e.Eventually(func() error { return tryDelete(e, top) }).Should(beProtected(e.Mark(secret)))
		e.Must(e.Client.Patch(e.Ctx, top, allowDelete))
		e.Delete(top, client.PropagationPolicy(propagation))
		e.Gone(top, middle, secret)
	}
	e.Stays(left, shared)
}

func TestAProtectedVolumesDiskIsNotDestroyedByAnUpdate(t *testing.T) {
	e := harness.SharedLocal(t)
	e.Apply(e.Protection(nil, v1alpha1.Protect{Kind: v1alpha1.Kind{Kind: "PersistentVolume"}, Selector: e.Selector()}))
	e.Must(e.Cluster.InstallHostPathClass(e.Ctx))
	claim := cluster.HostPathClaim(e.Namespace().Name, "data")
	e.Create(claim)
	volume := e.BoundVolume(claim)
	e.Change(volume, func() { ofCase(e, volume) })
	patchSpec := func(spec string) error {
		return e.Client.Patch(e.Ctx, volume, client.RawPatch(types.MergePatchType, []byte(`{"spec":`+spec+`}`)))
	}
	const retain, destroy = `{"persistentVolumeReclaimPolicy":"Retain"}`, `{"persistentVolumeReclaimPolicy":"Delete"}`
	e.Expect(patchSpec(`{"claimRef":{"uid":"another"}}`)).To(beProtected("disk would be destroyed"))
	e.Must(errors.Join(patchSpec(retain), patchSpec(destroy), patchSpec(retain)))

	e.Delete(claim)
	e.Gone(claim)
	e.Expect(patchSpec(destroy)).To(beProtected("disk would be destroyed"))
	e.Expect(patchSpec(`{"persistentVolumeReclaimPolicy":"Recycle"}`)).To(beProtected("disk would be destroyed"))
	e.Must(e.Client.Patch(e.Ctx, volume, allowDelete))
	e.Must(patchSpec(destroy))
	e.Gone(volume)
}

func TestTheVolumeOfAProtectedClaimIsProtected(t *testing.T) {
	e := harness.SharedLocal(t)
	e.Apply(e.Protection(nil, labelledEntry(claimKind)))
	e.Must(e.Cluster.InstallHostPathClass(e.Ctx))
	claim := protected(e, cluster.HostPathClaim(e.Namespace().Name, "data"))
	e.Create(claim)
	volume := e.BoundVolume(claim)

	e.Expect(tryDelete(e, volume)).To(beProtected(e.Mark(claim)))
	for _, claimRef := range []string{`{"name":"other"}`, `{"uid":"other"}`} {
		patch := client.RawPatch(types.MergePatchType, []byte(`{"spec":{"claimRef":`+claimRef+`}}`))
		e.Expect(e.Client.Patch(e.Ctx, volume, patch)).To(beProtected("disk would be destroyed"), claimRef)
	}
	e.Must(e.Client.Patch(e.Ctx, claim, allowDelete))
	e.Delete(claim)
	e.Gone(claim, volume)
}

func TestWhatADependentOwnsAndNeedsGoesLastInTheForeground(t *testing.T) {
	e := harness.Shared(t)
	policy := e.Protection(neededBy(e, cluster.Database.PolicyKind()), v1alpha1.Protect{Kind: harness.Secrets, Name: &v1alpha1.DependentSource{Path: "spec.secret"}})
	e.Apply(policy)
	ns := e.Namespace().Name
	database := withSpec(e, ofCase(e, harness.Finalized(cluster.Database.New(ns, "orders"), slowFinalizer)), "{secret: password}")
	e.Create(database)
	secret, unneeded := e.OwnedBy(harness.Secret(ns, "password"), database), e.OwnedBy(harness.Secret(ns, "unneeded"), database)
	references := secret.GetOwnerReferences()
	references[0].BlockOwnerDeletion = new(true)
	e.Create(secret, unneeded)
	awaitOwnerKinds(e, policy, cluster.Database)

	e.Delete(database, client.PropagationPolicy(metav1.DeletePropagationForeground))
	e.Gone(unneeded)
	e.Eventually(e.Events(policy, "Held")).ShouldNot(BeEmpty())
	e.Stays(secret)
	e.RemoveFinalizer(database, slowFinalizer)
	e.Gone(secret, database)
}

// waitingFor returns an owner that is deleted in the foreground, and waits for an object. Belay was not asked about its
// delete, as it isn't while it is down: the object gets its reference only afterwards.
func waitingFor(e *harness.Env, dependent client.Object) client.Object {
	e.T.Helper()
	owner := cluster.Widget.New(dependent.GetNamespace(), "owner-of-"+dependent.GetName())
	blockingReference := func(obj client.Object) {
		e.OwnedBy(obj, owner).GetOwnerReferences()[0].BlockOwnerDeletion = new(true)
	}
	delayer := harness.Finalized(harness.ConfigMap(owner.GetNamespace(), owner.GetName()), slowFinalizer)
	e.Create(dependent, owner)
	blockingReference(delayer)
	e.Create(delayer)
	e.Delete(owner, client.PropagationPolicy(metav1.DeletePropagationForeground))
	e.Eventually(e.Live(delayer)).Should(harness.BeTerminating())
	e.Change(dependent, func() { blockingReference(dependent) })
	e.RemoveFinalizer(delayer, slowFinalizer)
	e.Gone(delayer)
	return owner
}

func TestAForegroundOwnerWaitsForWhatIsNeededOnlyUntilTheTimeout(t *testing.T) {
	e := harness.Shared(t)
	policy := e.Protection(neededBy(e, cluster.Database.PolicyKind()), v1alpha1.Protect{Kind: harness.Secrets, Name: &v1alpha1.DependentSource{Path: "spec.secret"}})
	e.Apply(policy)
	ns := e.Namespace().Name
	e.Create(withSpec(e, ofCase(e, cluster.Database.New(ns, "orders")), "{secret: password}"))
	secret := harness.Secret(ns, "password")
	owner := waitingFor(e, secret)
	e.Eventually(e.Events(policy, "Held")).ShouldNot(BeEmpty())
	e.Expect(e.Ask("why", e.Mark(owner))).To(And(
		ContainSubstring("ProtectionPolicy "+policy.Name+" protects"), ContainSubstring("holds it while it is needed, until"), ContainSubstring(`"ownerReferences":null`)))

	e.Edit(policy, func() { policy.Spec.Timeout = seconds(1) })
	e.Gone(secret, owner)
}

func ownerOfAProtectedObjectIsReported(e *harness.Env) {
	policy := e.Protection(nil, labelledEntry(harness.Secrets))
	e.Apply(policy)
	secret := protected(e, harness.Secret(e.Namespace().Name, "data"))
	owner := waitingFor(e, secret)
	e.Eventually(e.Events(owner, "StuckDeletion")).Should(ContainElement(HaveField("Note", And(ContainSubstring("(Protected)"), ContainSubstring("belay why")))))
	e.Expect(e.Ask("why", e.Mark(owner))).To(And(
		ContainSubstring("ProtectionPolicy "+policy.Name+" protects"), ContainSubstring(`"ownerReferences":null`), ContainSubstring(v1alpha1.LabelAllowDelete)))

	e.Change(secret, func() { secret.OwnerReferences = nil })
	e.Gone(owner)
	e.Stays(secret)
}

func TestAnOverrideLastsForAsLongAsItsOwnersFinalizersTake(t *testing.T) {
	e := harness.SharedLocal(t)
	policy := e.Protection(nil, labelledEntry(harness.Secrets))
	e.Apply(policy)
	ns := e.Namespace().Name
	top, middle, secret := harness.Finalized(cluster.Widget.New(ns, "top"), slowFinalizer), cluster.Database.New(ns, "middle"), protected(e, harness.Secret(ns, "data"))
	e.Create(top)
	e.Create(e.OwnedBy(middle, top))
	e.Create(e.OwnedBy(secret, middle))
	awaitOwnerKinds(e, policy, cluster.Widget, cluster.Database)
	e.Eventually(func() error { return tryDelete(e, top) }).Should(beProtected())
	e.Must(e.Client.Patch(e.Ctx, top, allowDelete))
	e.Delete(top)

	// Kubernetes does this after an hour.
	record := &corev1.Event{ObjectMeta: metav1.ObjectMeta{Namespace: cluster.BelayAccount.Namespace, Name: "override-" + string(middle.GetUID())}}
	e.Delete(record)
	e.Eventually(func() error { return e.Client.Get(e.Ctx, client.ObjectKeyFromObject(record), record) }).Should(Succeed())
	e.RemoveFinalizer(top, slowFinalizer)
	e.Gone(top, middle, secret)
}

func TestAnOverrideThatCanNotFindWhatItCoversPassesWithAWarning(t *testing.T) {
	e := harness.Proxied(t)
	policy := e.Protection(nil, labelledEntry(harness.Secrets))
	e.Apply(policy)
	ns := e.Namespace().Name
	owner, secret := cluster.Widget.New(ns, "owner"), protected(e, harness.Secret(ns, "data"))
	e.Create(owner)
	e.Create(e.OwnedBy(secret, owner))
	awaitOwnerKinds(e, policy, cluster.Widget)
	e.Eventually(func() error { return tryDelete(e, owner) }).Should(beProtected())
	e.Must(e.Client.Patch(e.Ctx, owner, allowDelete))

	e.Proxy.Inject(proxy.Fault{Path: "/namespaces/" + ns + "/secrets$", Status: http.StatusInternalServerError})
	e.Expect(e.Warnings(func(ctx context.Context) { e.Must(e.Client.Delete(ctx, owner)) })).
		To(ContainElement(ContainSubstring("the override could not be recorded in full")))
	e.Gone(owner)
}
