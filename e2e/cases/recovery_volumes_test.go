package cases

import (
	"context"
	"fmt"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"belay.dev/belay/e2e/internal/cluster"
	"belay.dev/belay/e2e/internal/harness"
	"belay.dev/belay/policy/v1alpha1"
)

// followSuccessor waits until a disk's deleted volume has been replaced, and makes the new one the disk's.
func followSuccessor(e *harness.Env, d *harness.Disk) {
	e.T.Helper()
	e.Gone(d.Volume)
	d.Volume = &corev1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: "kept-" + string(d.Volume.UID)}}
	e.Eventually(e.Volume(d)).Should(HaveField("Status.Phase", corev1.VolumeReleased))
	e.Refresh(d.Volume)
	e.Expect(d.File()).To(BeARegularFile())
}

func annotateVolume(e *harness.Env, d *harness.Disk, key, value string) {
	e.T.Helper()
	fresh := &corev1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: d.Volume.Name}}
	e.Change(fresh, func() { fresh.Annotations[key] = value })
}

// secondVolume makes another volume for a disk, as an admin does by hand.
func secondVolume(e *harness.Env, d *harness.Disk) *corev1.PersistentVolume {
	e.T.Helper()
	pv := &corev1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: e.Name("for-" + d.Claim.Name)}, Spec: *d.Volume.Spec.DeepCopy()}
	pv.Spec.ClaimRef, pv.Spec.StorageClassName, pv.Spec.PersistentVolumeReclaimPolicy = nil, pv.Name, corev1.PersistentVolumeReclaimRetain
	e.Create(pv)
	return pv
}

func TestADiskWhoseVolumeIsDeletedIsKeptUnderAnother(t *testing.T) {
	e := harness.SharedLocal(t)
	policy, ns := e.Recovery(time.Hour), e.Namespace().Name
	e.Apply(policy)
	released, bound, forGood := retainedDisk(e, ns, "released"), retainedDisk(e, ns, "bound"), retainedDisk(e, ns, "for-good")
	annotateVolume(e, forGood, v1alpha1.AnnotationKeep, "true")
	deleteClaims(e, released, forGood)

	for range 2 {
		e.Expect(e.Warnings(func(ctx context.Context) { e.Must(e.Client.Delete(ctx, released.Volume)) })).
			To(ContainElement(ContainSubstring("will be kept as pv/kept-" + string(released.Volume.UID))))
		followSuccessor(e, released)
	}
	e.Delete(bound.Volume)
	e.Delete(bound.Claim)
	followSuccessor(e, bound)
	e.Delete(forGood.Volume)
	e.Eventually(e.Events(policy, "DiskLeft")).Should(ConsistOf(HaveField("Note", ContainSubstring(forGood.Volume.Spec.HostPath.Path))))
	e.Eventually(recoveryStatus(e, policy)).Should(HaveField("Kept", And(HaveLen(2), HaveEach(HaveField("Until", Not(BeNil()))))))

	mustRun(e, "restore", "-n", ns, "pvc/bound", "--yes")
	claim := cluster.HostPathClaim(ns, "bound")
	e.Refresh(claim)
	e.Expect(claim).To(And(HaveField("Status.Phase", corev1.ClaimBound), HaveField("Spec.VolumeName", bound.Volume.Name)))
	mustRun(e, "purge", "-n", ns, "--yes")
	e.Destroyed(released)
	e.Expect(bound.File()).To(BeARegularFile())
}

func TestADiskIsDestroyedInTimeUnlessItsClaimOrAnotherVolumeKeepsIt(t *testing.T) {
	e := harness.SharedLocal(t)
	policy, ns := e.Recovery(time.Second), e.Namespace().Name
	e.Apply(policy)
	deleted, shared := retainedDisk(e, ns, "deleted"), retainedDisk(e, ns, "shared")
	annotated := e.NewDisk(harness.Annotated(cluster.HostPathClaim(ns, "annotated"), v1alpha1.AnnotationKeep, "true"))
	byHand := secondVolume(e, shared)

	deleteClaims(e, shared, annotated)
	e.Eventually(e.Events(policy, "DiskShared")).Should(ConsistOf(HaveField("Note", ContainSubstring(byHand.Name))))
	e.Delete(byHand)
	e.Expect(e.Warnings(func(ctx context.Context) { e.Must(e.Client.Delete(ctx, annotated.Volume)) })).To(ContainElement(ContainSubstring("with no expiry")))
	followSuccessor(e, annotated)
	e.Delete(deleted.Volume)
	e.Delete(deleted.Claim)
	e.Eventually(deleted.File).ShouldNot(BeAnExistingFile())
	e.Eventually(recoveryStatus(e, policy)).Should(HaveField("Kept", ConsistOf(
		HaveField("Reason", ContainSubstring("its claim was annotated")), HaveField("Reason", ContainSubstring("it is annotated")))))
	e.Kept(shared)
	e.Expect(annotated.File()).To(BeARegularFile())

	annotateVolume(e, annotated, v1alpha1.AnnotationKeep, "false")
	e.Destroyed(annotated)
}

// A new installation has another key, so to it each seal is as wrong as these.
func TestAfterAReinstallBoundVolumesAreTakenOverAndKeptOnesReported(t *testing.T) {
	e := harness.SharedLocal(t)
	policy, ns := e.Recovery(time.Hour), e.Namespace().Name
	e.Apply(policy)
	bound, kept := retainedDisk(e, ns, "bound"), retainedDisk(e, ns, "kept")
	deleteClaims(e, kept)
	const foreign = "0123456789abcdef0123456789abcdef"
	annotateVolume(e, bound, v1alpha1.AnnotationRecoverySeal, foreign)
	annotateVolume(e, kept, v1alpha1.AnnotationRecoverySeal, foreign)

	e.Eventually(e.Volume(bound)).Should(HaveField("Annotations", HaveKeyWithValue(v1alpha1.AnnotationRecoverySeal, Not(Equal(foreign)))))
	e.Eventually(e.Condition(policy, v1alpha1.ConditionDegraded)).Should(HaveField("Message",
		And(ContainSubstring("belay purge pv/"+kept.Volume.Name), Not(ContainSubstring(bound.Volume.Name)))))
	e.Expect(mustRun(e, "restore", "-n", ns, "--dry-run")).To(ContainSubstring("not written by this installation"))
	mustRun(e, "purge", "-n", ns, "--yes")
	e.Destroyed(kept)
}

func TestAskingForRetainWithKubectlKeepsADiskForGood(t *testing.T) {
	e := harness.SharedLocal(t)
	e.Apply(e.Recovery(time.Second))
	ns := e.Namespace().Name
	saved, applied, labelled := retainedDisk(e, ns, "saved"), retainedDisk(e, ns, "applied"), retainedDisk(e, ns, "labelled")
	patch := func(d *harness.Disk, body string) (string, error) {
		return e.Kubectl("", "patch", "pv", d.Volume.Name, "--patch="+body)
	}
	e.Expect(patch(saved, `{"spec":{"persistentVolumeReclaimPolicy":"Retain"}}`)).To(ContainSubstring("taken as asking to keep its disk"))
	e.Expect(patch(labelled, `{"metadata":{"labels":{"team":"shop"}}}`)).To(ContainSubstring("to keep its disk for good: kubectl annotate"))
	manifest := "apiVersion: v1\nkind: PersistentVolume\nmetadata: {name: " + applied.Volume.Name + "}\nspec: {persistentVolumeReclaimPolicy: Retain}"
	e.Expect(e.Kubectl(manifest, "apply", "--server-side", "-f", "-")).NotTo(ContainSubstring("limited time"))

	deleteClaims(e, saved, applied)
	e.Delete(labelled.Claim)
	e.Destroyed(labelled)
	e.Kept(saved, applied)
	e.Expect(mustFail(e, "purge", "-n", ns, "pvc/applied", "--yes")).To(ContainSubstring("someone besides Belay"))
}

func TestADiskThatAnotherVolumeNamesIsNotPurgedRestoredOrGivenBack(t *testing.T) {
	e := harness.SharedLocal(t)
	policy, ns := e.Recovery(time.Hour), e.Namespace().Name
	e.Apply(policy)
	bound, released := retainedDisk(e, ns, "bound"), retainedDisk(e, ns, "released")
	ofBound := secondVolume(e, bound)
	deleteClaims(e, released)
	e.Expect(e.RunCLI("", "uninstall", "--dry-run")).To(ContainSubstring("leave pv/%s at Retain, since volume %s", bound.Volume.Name, ofBound.Name))
	narrowed := fmt.Sprintf("{apiVersion: belay.dev/v1alpha1, kind: RecoveryPolicy, metadata: {name: %s}, spec: {storageClassNames: [other]}}", policy.Name)
	e.Expect(e.AskWith(narrowed, "plan", "-f", "-")).To(MatchRegexp(`release +PersistentVolume/%s .* is Retain from then on`, bound.Volume.Name))
	e.Expect(e.AskWith(narrowed, "plan", "pvc/bound", "-n", ns, "-f", "-")).To(MatchRegexp(`keep +PersistentVolume/%s`, bound.Volume.Name))
	e.Must(e.Cluster.RemovePolicy(e.Ctx, policy))
	e.Eventually(e.Events(policy, "DiskShared")).Should(ConsistOf(HaveField("Note", ContainSubstring(ofBound.Name))))
	deleteClaims(e, bound)

	ofReleased, user := secondVolume(e, released), cluster.HostPathClaim(ns, "user")
	user.Spec.StorageClassName, user.Spec.VolumeName = &ofReleased.Name, ofReleased.Name
	e.Create(user)
	_, err := e.Cluster.AwaitVolume(e.Ctx, user)
	e.Must(err)
	for _, command := range []string{"purge", "restore"} {
		e.Expect(mustFail(e, command, "-n", ns, "--yes")).To(ContainSubstring("volume %s names the same disk, and claim %s/user uses it", ofReleased.Name, ns))
	}
	e.Kept(bound, released)
}

func TestAProtectedDiskIsGivenNoExpiry(t *testing.T) {
	e := harness.SharedLocal(t)
	ns := e.Namespace()
	e.Apply(e.Recovery(time.Hour), e.Protection(nil, v1alpha1.Protect{
		Kind: v1alpha1.Kind{Kind: "PersistentVolumeClaim"}, Selector: &metav1.LabelSelector{MatchLabels: map[string]string{"protect": e.ID}},
	}))
	d := e.NewDisk(harness.Labelled(cluster.HostPathClaim(ns.Name, "ledger"), "protect", e.ID))
	e.Retained(d)
	e.Change(ns, func() { harness.Labelled(ns, v1alpha1.LabelAllowDelete, "true") })
	e.Expect(e.Warnings(func(ctx context.Context) { e.Must(e.Client.Delete(ctx, ns)) })).
		To(And(ContainElement(ContainSubstring("will be kept while protected")), Not(ContainElement(ContainSubstring("then destroyed")))))
	e.Kept(d)
	e.Expect(mustRun(e, "restore", "-n", ns.Name, "--dry-run")).To(ContainSubstring("with no expiry, since ProtectionPolicy"))
	e.Expect(e.Ask("why", "pv/"+d.Volume.Name)).To(ContainSubstring("with no expiry, since ProtectionPolicy"))
}
