package graph

import corev1 "k8s.io/api/core/v1"

// LosesDataWithClaim says that a volume is bound to a claim, and that its disk is deleted or scrubbed once that has gone.
// Without a UID the volume is only reserved for a claim of that name.
func (s Spec) LosesDataWithClaim() bool {
	wipes := s.ReclaimPolicy == corev1.PersistentVolumeReclaimDelete || s.ReclaimPolicy == corev1.PersistentVolumeReclaimRecycle
	return wipes && s.Claim.UID != ""
}
