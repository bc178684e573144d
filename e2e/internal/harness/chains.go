package harness

import (
	"os"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// OwnedBy adds to obj an ownerReference for each owner, which must exist, and returns obj.
func (e *Env) OwnedBy(obj client.Object, owners ...client.Object) client.Object {
	e.T.Helper()
	for _, owner := range owners {
		kind, err := e.Client.GroupVersionKindFor(owner)
		e.Must(err)
		reference := metav1.OwnerReference{APIVersion: kind.GroupVersion().String(), Kind: kind.Kind, Name: owner.GetName(), UID: owner.GetUID()}
		obj.SetOwnerReferences(append(obj.GetOwnerReferences(), reference))
	}
	return obj
}

// BoundVolume waits until a claim of the host-path class is bound, and returns its volume. Its folder is removed after the test.
func (e *Env) BoundVolume(claim *corev1.PersistentVolumeClaim) *corev1.PersistentVolume {
	e.T.Helper()
	e.Eventually(func() corev1.PersistentVolumeClaimPhase {
		e.Refresh(claim)
		return claim.Status.Phase
	}).Should(Equal(corev1.ClaimBound))
	volume := &corev1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: claim.Spec.VolumeName}}
	e.Refresh(volume)
	folder := volume.Spec.HostPath.Path
	e.T.Cleanup(func() { _ = os.RemoveAll(folder) })
	return volume
}
