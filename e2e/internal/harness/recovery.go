package harness

import (
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"belay.dev/belay/e2e/internal/cluster"
	"belay.dev/belay/policy/v1alpha1"
)

// Recovery returns a policy, not yet created, for claims in this test's namespaces.
func (e *Env) Recovery(keepFor time.Duration) *v1alpha1.RecoveryPolicy {
	return &v1alpha1.RecoveryPolicy{
		ObjectMeta: metav1.ObjectMeta{Name: cluster.UniqueName(e.ID)},
		Spec:       v1alpha1.RecoveryPolicySpec{KeepFor: &metav1.Duration{Duration: keepFor}, NamespaceSelector: e.Selector()},
	}
}

// Disk is a host-path volume with a real file in it.
type Disk struct {
	Claim  *corev1.PersistentVolumeClaim
	Volume *corev1.PersistentVolume
}

// File is the path of the disk's file, which holds the volume's name.
func (d *Disk) File() string { return filepath.Join(d.Volume.Spec.HostPath.Path, "data") }

// NewDisk creates a claim from cluster.HostPathClaim, and does what DiskOf does.
func (e *Env) NewDisk(claim *corev1.PersistentVolumeClaim) *Disk {
	e.T.Helper()
	e.Must(e.Cluster.InstallHostPathClass(e.Ctx))
	e.Create(claim)
	return e.DiskOf(claim)
}

// DiskOf waits until a claim is bound, and writes a file into its volume. The volume's folder is removed after the test.
func (e *Env) DiskOf(claim *corev1.PersistentVolumeClaim) *Disk {
	e.T.Helper()
	volume, err := e.Cluster.AwaitVolume(e.Ctx, claim)
	e.Must(err)
	d := &Disk{Claim: claim, Volume: volume}
	e.T.Cleanup(func() { _ = os.RemoveAll(volume.Spec.HostPath.Path) })
	e.Must(os.WriteFile(d.File(), []byte(volume.Name), 0o600))
	return d
}

// Volume returns a function, for Eventually and Consistently, that reads a disk's volume again.
func (e *Env) Volume(d *Disk) func() (*corev1.PersistentVolume, error) {
	return func() (*corev1.PersistentVolume, error) { return e.Cluster.Volume(e.Ctx, d.Volume.Name) }
}

// Retained waits until Belay has set the disks to Retain, and recorded their present claims.
func (e *Env) Retained(disks ...*Disk) {
	e.T.Helper()
	for _, d := range disks {
		e.Eventually(e.Volume(d)).Should(gomega.And(
			gomega.HaveField("Spec.PersistentVolumeReclaimPolicy", corev1.PersistentVolumeReclaimRetain),
			gomega.HaveField("Annotations", gomega.HaveKeyWithValue(v1alpha1.AnnotationRecoveryRecord, gomega.ContainSubstring(string(d.Claim.UID)))),
		))
	}
}

// Kept waits until the disks' volumes are released, and checks that they are at Retain and have their files.
func (e *Env) Kept(disks ...*Disk) {
	e.T.Helper()
	for _, d := range disks {
		e.Eventually(e.Volume(d)).Should(gomega.HaveField("Status.Phase", corev1.VolumeReleased), d.Claim.Name)
		e.Expect(e.Volume(d)()).To(gomega.HaveField("Spec.PersistentVolumeReclaimPolicy", corev1.PersistentVolumeReclaimRetain), d.Claim.Name)
		e.Expect(os.ReadFile(d.File())).To(gomega.BeEquivalentTo(d.Volume.Name))
	}
}

// Destroyed waits until the disks' volumes and files have gone.
func (e *Env) Destroyed(disks ...*Disk) {
	e.T.Helper()
	for _, d := range disks {
		e.Gone(d.Volume)
		e.Expect(d.File()).NotTo(gomega.BeAnExistingFile())
	}
}

// Restored checks that the claim of that name is bound to the disk, which has its file, and makes it the disk's claim.
func (e *Env) Restored(d *Disk, name string) {
	e.T.Helper()
	d.Claim = &corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Namespace: d.Claim.Namespace, Name: name}}
	e.Refresh(d.Claim)
	e.Expect(d.Claim).To(gomega.And(gomega.HaveField("Status.Phase", corev1.ClaimBound), gomega.HaveField("Spec.VolumeName", d.Volume.Name)))
	e.Expect(os.ReadFile(d.File())).To(gomega.BeEquivalentTo(d.Volume.Name))
}

// RunCLI runs the belay binary as an admin, with stdin as its input. It returns what it printed on both streams.
func (e *Env) RunCLI(stdin string, args ...string) (string, error) {
	e.T.Helper()
	cmd := e.CLI(args...)
	cmd.Stdin = strings.NewReader(stdin)
	out, err := cmd.CombinedOutput()
	return string(out), err
}
