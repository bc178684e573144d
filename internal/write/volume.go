package write

import (
	"context"
	"encoding/json"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"belay.dev/belay/policy/object"
	"belay.dev/belay/policy/recovery"
	"belay.dev/belay/policy/v1alpha1"
)

// Expiry is the trigger of a disk's destruction once a RecoveryPolicy has kept it for long enough.
const Expiry Trigger = "expiry"

// Volumes is where PersistentVolumes are served.
var Volumes = corev1.SchemeGroupVersion.WithResource("persistentvolumes")

type volumePatch struct {
	Metadata struct {
		UID             types.UID `json:"uid"`
		ResourceVersion string    `json:"resourceVersion"`
		Annotations     entries   `json:"annotations,omitempty"`
	} `json:"metadata"`
	Spec struct {
		Reclaim  corev1.PersistentVolumeReclaimPolicy `json:"persistentVolumeReclaimPolicy,omitempty"`
		ClaimRef entries                              `json:"claimRef,omitempty"`
	} `json:"spec,omitzero"`
}

// RetainVolume sets a volume to Retain, with a record of its claim. Without a key the record has no seal, and never expires.
func (w *Writer) RetainVolume(ctx context.Context, pv *corev1.PersistentVolume, r *recovery.Record, key recovery.Key) error {
	var p volumePatch
	text := r.Encode()
	p.Spec.Reclaim = corev1.PersistentVolumeReclaimRetain
	p.Metadata.Annotations = entries{v1alpha1.AnnotationRecoveryRecord: &text, v1alpha1.AnnotationRecoverySeal: nil}
	if key != nil {
		p.Metadata.Annotations[v1alpha1.AnnotationRecoverySeal] = new(key.Seal(text))
	}
	if recovery.ReadDeletion(pv, r.Claim.UID) == nil {
		p.Metadata.Annotations[v1alpha1.AnnotationRecoveryDeletion] = nil
	}
	return w.patchVolume(ctx, pv, &p)
}

// GiveBackVolume removes the record from a volume that is bound, and sets its reclaim policy.
func (w *Writer) GiveBackVolume(ctx context.Context, pv *corev1.PersistentVolume, reclaim corev1.PersistentVolumeReclaimPolicy) error {
	if recovery.NewVolume(pv, nil).Unclaimed() {
		return fmt.Errorf("volume %s has no claim, so giving it back could destroy its disk", pv.Name)
	}
	return w.patchVolume(ctx, pv, withoutRecord(reclaim))
}

// DestroyDisk has the provisioner destroy the disk of a released volume, and records the cause.
//
// It sets reclaim policy Delete. To delete the volume's object would leave the disk behind: a CSI
// provisioner takes its finalizer off under Retain, and puts it back only on a volume that is bound.
func (w *Writer) DestroyDisk(ctx context.Context, pv *corev1.PersistentVolume, cause Cause) error {
	if pv.Status.Phase != corev1.VolumeReleased {
		return fmt.Errorf("volume %s is %s, not Released", pv.Name, pv.Status.Phase)
	}
	if err := w.patchVolume(ctx, pv, withoutRecord(corev1.PersistentVolumeReclaimDelete)); err != nil {
		return err
	}
	cause.record(ctx, object.NewObject(object.KindVolume, &pv.ObjectMeta))
	return nil
}

// ReserveVolume frees a released volume for the next claim of that name, and for no other.
func (w *Writer) ReserveVolume(ctx context.Context, pv *corev1.PersistentVolume, claim types.NamespacedName) error {
	var p volumePatch
	p.Spec.ClaimRef = entries{"namespace": &claim.Namespace, "name": &claim.Name, "uid": nil, "resourceVersion": nil}
	p.Metadata.Annotations = entries{v1alpha1.AnnotationRecoveryRestored: new(claim.String())}
	return w.patchVolume(ctx, pv, &p)
}

// KeepVolume annotates a volume so that its disk is never destroyed.
func (w *Writer) KeepVolume(ctx context.Context, pv *corev1.PersistentVolume) error {
	var p volumePatch
	p.Metadata.Annotations = entries{v1alpha1.AnnotationKeep: new("true")}
	return w.patchVolume(ctx, pv, &p)
}

// CreateVolume makes the successor of a volume that was deleted while its disk was kept.
func (w *Writer) CreateVolume(ctx context.Context, pv *corev1.PersistentVolume) error {
	return w.create(ctx, Volumes, object.KindVolume.Kind, pv)
}

// NoteClaimDeletion writes on a volume who deleted its claim.
func (w *Writer) NoteClaimDeletion(ctx context.Context, pv *corev1.PersistentVolume, d *recovery.Deletion) error {
	var p volumePatch
	p.Metadata.Annotations = entries{v1alpha1.AnnotationRecoveryDeletion: new(d.Encode())}
	return w.patchVolume(ctx, pv, &p)
}

func withoutRecord(reclaim corev1.PersistentVolumeReclaimPolicy) *volumePatch {
	var p volumePatch
	p.Spec.Reclaim = reclaim
	p.Metadata.Annotations = entries{v1alpha1.AnnotationRecoveryRecord: nil, v1alpha1.AnnotationRecoverySeal: nil, v1alpha1.AnnotationRecoveryDeletion: nil}
	return &p
}

func (w *Writer) patchVolume(ctx context.Context, pv *corev1.PersistentVolume, p *volumePatch) error {
	p.Metadata.UID, p.Metadata.ResourceVersion = pv.UID, pv.ResourceVersion
	body, err := json.Marshal(p)
	if err != nil {
		return err
	}
	err = w.request(ctx, func(ctx context.Context) error {
		_, err := w.api.Metadata.Resource(Volumes).Patch(ctx, pv.Name, types.MergePatchType, body, metav1.PatchOptions{FieldManager: FieldManager})
		return err
	})
	if err != nil {
		return fmt.Errorf("patching volume %s: %w", pv.Name, err)
	}
	return nil
}
