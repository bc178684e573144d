package cases

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/types"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/e2e/internal/cluster"
	"belay.dev/belay/e2e/internal/harness"
	"belay.dev/belay/e2e/internal/helm"
	"belay.dev/belay/e2e/internal/programs"
	"belay.dev/belay/policy/v1alpha1"
)

// mustRun runs a command of Belay's that must succeed, and returns what it printed.
func mustRun(e *harness.Env, args ...string) string {
	e.T.Helper()
	out, err := e.RunCLI("", args...)
	e.Expect(err).NotTo(HaveOccurred(), out)
	return out
}

// mustFail runs a command of Belay's that must fail, and returns what it printed.
func mustFail(e *harness.Env, args ...string) string {
	e.T.Helper()
	out, err := e.RunCLI("", args...)
	e.Expect(err).To(HaveOccurred(), out)
	return out
}

func retainedDisk(e *harness.Env, namespace, name string) *harness.Disk {
	e.T.Helper()
	d := e.NewDisk(cluster.HostPathClaim(namespace, name))
	e.Retained(d)
	return d
}

func deleteClaims(e *harness.Env, disks ...*harness.Disk) {
	e.T.Helper()
	for _, d := range disks {
		e.Delete(d.Claim)
	}
	e.Kept(disks...)
}

func recoveryStatus(e *harness.Env, policy *v1alpha1.RecoveryPolicy) func() v1alpha1.RecoveryPolicyStatus {
	return func() v1alpha1.RecoveryPolicyStatus {
		live := &v1alpha1.RecoveryPolicy{ObjectMeta: metav1.ObjectMeta{Name: policy.Name}}
		e.Refresh(live)
		return live.Status
	}
}

func haveCounts(bound, kept int32) types.GomegaMatcher {
	return And(HaveField("BoundCount", HaveValue(Equal(bound))), HaveField("KeptCount", HaveValue(Equal(kept))))
}

func beGivenBack() types.GomegaMatcher {
	return And(HaveField("Spec.PersistentVolumeReclaimPolicy", corev1.PersistentVolumeReclaimDelete), HaveField("Annotations", Not(HaveKey(v1alpha1.AnnotationRecoveryRecord))))
}

func TestADeletedNamespacesDataComesBack(t *testing.T) {
	e := harness.SharedLocal(t)
	policy, ns := e.Recovery(time.Hour), e.Namespace(map[string]string{"team": "shop"})
	owner := harness.ConfigMap(ns.Name, "database")
	e.Create(owner)
	claim := harness.Annotated(harness.Labelled(cluster.HostPathClaim(ns.Name, "data"), "app", "db"), "meta.helm.sh/release-name", "db")
	claim.OwnerReferences = []metav1.OwnerReference{{APIVersion: "v1", Kind: "ConfigMap", Name: owner.Name, UID: owner.UID}}
	d := e.NewDisk(claim)
	e.Apply(policy)
	e.Expect(e.Volume(d)()).To(HaveField("Spec.PersistentVolumeReclaimPolicy", corev1.PersistentVolumeReclaimRetain), "Ready means that the volumes are covered")

	deleter, account := e.Account("default", "", cluster.Rule("", "namespaces", "delete"))
	e.Must(deleter.Client.Delete(e.Ctx, ns))
	e.Gone(ns)
	e.Kept(d)
	e.Eventually(recoveryStatus(e, policy)).Should(And(haveCounts(0, 1), HaveField("KeptSize.String()", "1Mi")))
	e.Eventually(e.Events(policy, "VolumeKept")).Should(HaveLen(1))
	e.Eventually(func() string { return mustRun(e, "restore", "-n", ns.Name, "--dry-run") }).Should(And(
		ContainSubstring(d.Volume.Name), ContainSubstring(account.Name), ContainSubstring("create namespace "+ns.Name)))

	e.Expect(e.Ask("why", "ns/"+ns.Name)).To(ContainSubstring("was deleted with Namespace/%s by system:serviceaccount:default:%s", ns.Name, account.Name))

	out, err := e.RunCLI("n\n", "restore", "-n", ns.Name)
	e.Expect(err).To(HaveOccurred(), out)
	e.Must(e.Cluster.CheckGone(e.Ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: ns.Name}}))
	out, err = e.RunCLI("y\n", "restore", "-n", ns.Name)
	e.Expect(err).NotTo(HaveOccurred(), out)

	e.Restored(d, "data")
	e.Expect(d.Claim.Labels).To(Equal(map[string]string{"app": "db"}))
	e.Expect(d.Claim.Annotations).To(HaveKeyWithValue("meta.helm.sh/release-name", "db"))
	e.Expect(d.Claim.Spec.Resources.Requests.Storage().String()).To(Equal("1Mi"))
	e.Expect(d.Claim.OwnerReferences).To(BeEmpty())
	e.Expect(e.Live(ns)()).To(HaveField("Labels", HaveKeyWithValue("team", "shop")))
	e.Expect(mustRun(e, "restore", "-n", ns.Name, "pvc/data", "--yes")).To(ContainSubstring("restored already"))
	e.Retained(d)
	e.Eventually(recoveryStatus(e, policy)).Should(haveCounts(1, 0))
}

func TestADiskOutlivesItsOwnerItsCRDAndAScaleDown(t *testing.T) {
	e := harness.SharedLocal(t)
	e.Apply(e.Recovery(time.Hour))
	e.Must(e.Cluster.InstallHostPathClass(e.Ctx))
	ns := e.Namespace().Name
	kind := e.NewKind("Cache", false)
	e.Install(kind)
	ownedBy := func(owner client.Object) *harness.Disk {
		e.Create(owner)
		claim := cluster.HostPathClaim(ns, owner.GetName())
		gvk := owner.GetObjectKind().GroupVersionKind()
		claim.OwnerReferences = []metav1.OwnerReference{{APIVersion: gvk.GroupVersion().String(), Kind: gvk.Kind, Name: owner.GetName(), UID: owner.GetUID()}}
		return e.NewDisk(claim)
	}
	widget, set := cluster.Widget.New(ns, "widget"), cluster.StatefulSet(ns, "db", 1)
	set.Spec.VolumeClaimTemplates[0].Spec = cluster.HostPathClaim(ns, "").Spec
	set.Spec.PersistentVolumeClaimRetentionPolicy = &appsv1.StatefulSetPersistentVolumeClaimRetentionPolicy{WhenScaled: appsv1.DeletePersistentVolumeClaimRetentionPolicyType}
	e.Create(set)
	ofWidget, ofCache, ofSet := ownedBy(widget), ownedBy(kind.New(ns, "cache")), e.DiskOf(cluster.HostPathClaim(ns, "data-db-0"))

	// The garbage collector must have learned of the new kind before its CRD goes.
	probe := kind.New(ns, "probe")
	e.Create(probe)
	e.Delete(probe, client.PropagationPolicy(metav1.DeletePropagationForeground))
	e.Gone(probe)

	e.Delete(widget)
	e.Delete(kind.CRD())
	e.Change(set, func() { set.Spec.Replicas = new(int32(0)) })
	e.Kept(ofWidget, ofSet, ofCache)
	e.Install(kind)

	mustRun(e, "restore", "-n", ns, "--yes")
	e.Change(set, func() { set.Spec.Replicas = new(int32(1)) })
	e.Eventually(e.Live(&corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: ns, Name: "db-0"}})).ShouldNot(BeNil())
	for _, d := range []*harness.Disk{ofWidget, ofCache, ofSet} {
		e.Restored(d, d.Claim.Name)
	}
	e.Stays(ofWidget.Claim, ofCache.Claim, ofSet.Claim)
}

func TestAClaimThatIsDeletedAsSoonAsItIsBoundKeepsItsDisk(t *testing.T) {
	e := harness.SharedLocal(t)
	e.Apply(e.Recovery(time.Hour))
	e.Must(e.Cluster.InstallHostPathClass(e.Ctx))
	ns := e.Namespace().Name
	watcher, err := e.Client.Watch(e.Ctx, &corev1.PersistentVolumeClaimList{}, client.InNamespace(ns))
	e.Must(err)
	defer watcher.Stop()
	const claims = 5
	for i := range claims {
		e.Create(cluster.HostPathClaim(ns, fmt.Sprint("data-", i)))
	}
	volumes := map[string]bool{}
	for event := range watcher.ResultChan() {
		if claim := event.Object.(*corev1.PersistentVolumeClaim); claim.Spec.VolumeName != "" && !volumes[claim.Spec.VolumeName] {
			e.Delete(claim)
			volumes[claim.Spec.VolumeName] = true
		}
		if len(volumes) == claims {
			break
		}
	}
	for name := range volumes {
		var volume *corev1.PersistentVolume
		e.Eventually(func() (_ *corev1.PersistentVolume, err error) {
			volume, err = e.Cluster.Volume(e.Ctx, name)
			return volume, err
		}).Should(HaveField("Status.Phase", corev1.VolumeReleased))
		e.Expect(volume.Spec.PersistentVolumeReclaimPolicy).To(Equal(corev1.PersistentVolumeReclaimRetain))
		e.Must(os.Remove(volume.Spec.HostPath.Path))
	}
}

func TestAClaimThatCameBackEmptyIsSwappedOrLeftItsName(t *testing.T) {
	e := harness.SharedLocal(t)
	e.Apply(e.Recovery(time.Hour))
	ns := e.Namespace().Name
	data, logs := retainedDisk(e, ns, "data"), retainedDisk(e, ns, "logs")
	deleteClaims(e, data, logs)
	emptyData, emptyLogs := retainedDisk(e, ns, "data"), retainedDisk(e, ns, "logs")
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: ns, Name: "db"}, Spec: cluster.ScheduledPod()}
	pod.Spec.Volumes = []corev1.Volume{{Name: "data", VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: "data"}}}}
	e.Eventually(func() error { return e.Client.Create(e.Ctx, pod) }).Should(Succeed())

	e.Expect(mustFail(e, "restore", "-n", ns, "--yes")).To(And(ContainSubstring("--swap"), ContainSubstring("--name")))
	e.Expect(mustFail(e, "restore", "-n", ns, "pvc/data", "--swap", "--yes")).To(ContainSubstring("used by 1 Pod (db)"))
	mustRun(e, "restore", "-n", ns, "pvc/logs", "--name", "old-logs", "--yes")
	e.Restored(logs, "old-logs")
	e.Stays(emptyData.Claim, emptyLogs.Claim)

	e.Delete(pod)
	e.Gone(pod)
	for range 2 {
		mustRun(e, "restore", "-n", ns, "--swap", "--yes")
		e.Restored(data, "data")
		e.Kept(emptyData)
	}

	e.Retained(data)
	deleteClaims(e, data)
	e.Expect(mustFail(e, "restore", "-n", ns, "pvc/data", "--yes")).To(ContainSubstring("2 disks are kept for this claim"))
	mustRun(e, "purge", "pv/"+emptyData.Volume.Name, "--yes")
	e.Destroyed(emptyData)
	mustRun(e, "restore", "-n", ns, "pvc/data", "--yes")
	e.Restored(data, "data")
}

func TestOnlyADiskWithATrustedRecordAndNoProtectionExpires(t *testing.T) {
	e := harness.SharedLocal(t)
	policy, ns := e.Recovery(time.Second), e.Namespace().Name
	e.Apply(policy)
	disk := func(name string) *harness.Disk { return retainedDisk(e, ns, name) }
	plain, annotated, edited, copied, protected, halfRestored := disk("plain"), disk("annotated"), disk("edited"), disk("copied"), disk("protected"), disk("half-restored")
	ofProtected := e.NewDisk(harness.Labelled(cluster.HostPathClaim(ns, "of-protected"), "protect", e.ID))
	e.Retained(ofProtected)
	staying := []*harness.Disk{annotated, edited, copied, protected, ofProtected, halfRestored}
	change := func(d *harness.Disk, edit func(*corev1.PersistentVolume)) {
		fresh := &corev1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: d.Volume.Name}}
		e.Change(fresh, func() { edit(fresh) })
	}
	// The annotation keeps them all until the scene is set.
	for _, d := range append(staying, plain) {
		change(d, func(pv *corev1.PersistentVolume) { pv.Annotations[v1alpha1.AnnotationKeep] = "true" })
	}
	deleteClaims(e, append(staying, plain)...)
	for _, d := range append(staying, plain) {
		e.Eventually(e.Volume(d)).Should(HaveField("Annotations", HaveKeyWithValue(v1alpha1.AnnotationRecoveryRecord, ContainSubstring(`"since"`))))
	}

	e.Refresh(plain.Volume)
	change(edited, func(pv *corev1.PersistentVolume) {
		pv.Annotations[v1alpha1.AnnotationRecoveryRecord] = strings.Replace(pv.Annotations[v1alpha1.AnnotationRecoveryRecord], `"since":"20`, `"since":"19`, 1)
	})
	change(copied, func(pv *corev1.PersistentVolume) { pv.Annotations = plain.Volume.Annotations })
	change(protected, func(pv *corev1.PersistentVolume) { harness.Labelled(pv, "protect", e.ID) })
	change(halfRestored, func(pv *corev1.PersistentVolume) { pv.Spec.ClaimRef.UID, pv.Spec.ClaimRef.ResourceVersion = "", "" })
	labelled := &metav1.LabelSelector{MatchLabels: map[string]string{"protect": e.ID}}
	e.Apply(e.Protection(nil,
		v1alpha1.Protect{Kind: v1alpha1.Kind{Kind: "PersistentVolume"}, Selector: labelled},
		v1alpha1.Protect{Kind: v1alpha1.Kind{Kind: "PersistentVolumeClaim"}, Selector: labelled}))

	for _, d := range append(slices.Clone(staying[1:]), plain) {
		change(d, func(pv *corev1.PersistentVolume) { delete(pv.Annotations, v1alpha1.AnnotationKeep) })
	}
	e.Destroyed(plain)
	e.Eventually(e.Events(policy, "VolumeExpired")).Should(HaveLen(1))
	e.Eventually(recoveryStatus(e, policy)).Should(HaveField("Kept", And(HaveLen(len(staying)), HaveEach(HaveField("Until", BeNil())))))
	for d, reason := range map[*harness.Disk]string{
		annotated: v1alpha1.AnnotationKeep, edited: "was changed since", copied: "written for another volume", halfRestored: "waits for a claim",
		protected: "protects PersistentVolume/", ofProtected: "protects PersistentVolumeClaim/",
	} {
		e.Expect(recoveryStatus(e, policy)().Kept).To(ContainElement(And(HaveField("Name", d.Volume.Name), HaveField("Reason", ContainSubstring(reason)))))
	}
	e.Eventually(e.Condition(policy, v1alpha1.ConditionDegraded)).Should(HaveField("Status", metav1.ConditionTrue))
	e.Expect(e.Warnings(func(ctx context.Context) { e.Must(e.Client.Delete(ctx, annotated.Volume, client.DryRunAll)) })).
		To(ContainElement(ContainSubstring("leaves its disk behind")))
	e.Expect(mustFail(e, "purge", "-n", ns, "pvc/of-protected", "--yes")).To(ContainSubstring("allow-delete"))
	e.Expect(mustFail(e, "purge", "-n", ns, "pvc/annotated", "--yes")).To(ContainSubstring(v1alpha1.AnnotationKeep))
	for _, d := range staying {
		e.Expect(d.File()).To(BeARegularFile(), d.Claim.Name)
	}

	change(ofProtected, func(pv *corev1.PersistentVolume) { harness.Labelled(pv, v1alpha1.LabelAllowDelete, "true") })
	e.Destroyed(ofProtected)
	for _, d := range []*harness.Disk{halfRestored, copied} {
		mustRun(e, "restore", "pv/"+d.Volume.Name, "--yes")
		e.Restored(d, d.Claim.Name)
	}
}

func TestRemovingAPolicyGivesBoundVolumesBackAndDestroysNothing(t *testing.T) {
	e := harness.SharedLocal(t)
	policy, ns := e.Recovery(time.Hour), e.Namespace().Name
	policy.Spec.Mode = v1alpha1.ModeAudit
	bound, audited, retain := e.NewDisk(cluster.HostPathClaim(ns, "bound")), e.NewDisk(cluster.HostPathClaim(ns, "audited")), e.NewDisk(cluster.HostPathClaim(ns, "retain"))
	e.Change(retain.Volume, func() { retain.Volume.Spec.PersistentVolumeReclaimPolicy = corev1.PersistentVolumeReclaimRetain })
	e.Apply(policy)
	e.Eventually(recoveryStatus(e, policy)).Should(haveCounts(2, 0))
	e.Delete(audited.Claim)
	e.Destroyed(audited)
	e.Eventually(e.Events(policy, "WouldKeep")).Should(HaveLen(1))

	e.Edit(policy, func() { policy.Spec.Mode = v1alpha1.ModeEnforce })
	released, going := retainedDisk(e, ns, "released"), e.NewDisk(harness.Finalized(cluster.HostPathClaim(ns, "going"), "example.com/slow"))
	e.Retained(bound, going)
	deleteClaims(e, released)
	e.Delete(going.Claim)

	e.Must(e.Cluster.RemovePolicy(e.Ctx, policy))
	e.Expect(e.Volume(bound)()).To(beGivenBack())
	e.Expect(e.Volume(retain)()).To(HaveField("Spec.PersistentVolumeReclaimPolicy", corev1.PersistentVolumeReclaimRetain))
	e.Eventually(e.Events(policy, "VolumesLeft")).Should(ConsistOf(HaveField("Note", ContainSubstring(released.Volume.Name))))
	e.RemoveFinalizer(going.Claim, "example.com/slow")
	e.Kept(released, going)

	e.Expect(mustRun(e, "purge", "-n", ns, "--yes")).To(ContainSubstring("no expiry"))
	e.Destroyed(released, going)
	e.Expect(bound.File()).To(BeARegularFile())
}

func TestAReinstalledChartPicksUpItsRestoredClaim(t *testing.T) {
	e := harness.SharedLocal(t)
	e.Apply(e.Recovery(time.Hour))
	e.Must(e.Cluster.InstallHostPathClass(e.Ctx))
	release := helm.Release{Cluster: e.Cluster, Program: programs.Helm, Namespace: e.Namespace().Name, Name: "db"}
	const claim = `
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: data}
spec: {storageClassName: host-path, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Mi}}}
`
	e.Must(release.Install(e.Ctx, claim))
	d := e.DiskOf(cluster.HostPathClaim(release.Namespace, "data"))
	out, err := release.Run(e.Ctx, "uninstall")
	e.Expect(err).NotTo(HaveOccurred(), out)
	e.Kept(d)

	mustRun(e, "restore", "-n", release.Namespace, "--yes")
	e.Must(release.Install(e.Ctx, claim))
	e.Restored(d, "data")
}

func TestBelayTellsOfAVolumeThatOthersSetBack(t *testing.T) {
	e := harness.SharedLocal(t)
	policy, ns := e.Recovery(time.Hour), e.Namespace().Name
	e.Apply(policy)
	contested := retainedDisk(e, ns, "contested")
	e.Eventually(func() (metav1.Condition, error) {
		e.Change(contested.Volume, func() { contested.Volume.Spec.PersistentVolumeReclaimPolicy = corev1.PersistentVolumeReclaimDelete })
		return e.Condition(policy, v1alpha1.ConditionDegraded)()
	}).Should(And(HaveField("Reason", "Contested"), HaveField("Message", ContainSubstring(contested.Volume.Name))))
}
