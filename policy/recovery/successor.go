package recovery

import (
	"maps"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"belay.dev/belay/policy/v1alpha1"
)

const annotationProvisioner = "pv.kubernetes.io/provisioned-by"

// NeedsSuccessor says whether the delete of a volume's object leaves a disk behind that a restore may still need.
// To mark the volume itself as kept, and then to delete it, is how a disk is taken out of the cluster.
func (s *Set) NeedsSuccessor(v *Volume) bool {
	return v.Retained() && v.provisioned && v.ownKeep == notAsked && s.anyInForce(v.Record.Terms)
}

// SuccessorName is not the deleted volume's, since the client that deleted it may wait until that name is free.
// It follows from the UID, so that two attempts make one successor.
func SuccessorName(deleted types.UID) string { return "kept-" + string(deleted) }

// NewSuccessor returns the volume that stands for a deleted one's disk, for the rest of its time.
func NewSuccessor(deleted *corev1.PersistentVolume, key Key) (*corev1.PersistentVolume, error) {
	record, _ := ReadRecord(deleted)
	if record == nil {
		return nil, ErrDamaged
	}
	pv := &corev1.PersistentVolume{
		ObjectMeta: metav1.ObjectMeta{Name: SuccessorName(deleted.UID), Labels: maps.Clone(deleted.Labels), Annotations: maps.Clone(deleted.Annotations)},
		Spec:       *deleted.Spec.DeepCopy(),
	}
	record.Successor = pv.Name
	// A job that deletes every released volume each night must not keep the disk for ever.
	released := deleted.Status.LastPhaseTransitionTime
	if record.Released.IsZero() && deleted.Status.Phase == corev1.VolumeReleased && released != nil {
		record.Released = released.UTC()
	}
	text := record.Encode()
	pv.Annotations[v1alpha1.AnnotationRecoveryRecord], pv.Annotations[v1alpha1.AnnotationRecoverySeal] = text, key.Seal(text)
	return pv, nil
}
