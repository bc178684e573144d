// Package kept finds, for the commands, the disks that Belay keeps after their claims have gone.
package kept

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/types"

	"belay.dev/belay/internal/kube"
	"belay.dev/belay/policy/object"
	"belay.dev/belay/policy/recovery"
	"belay.dev/belay/policy/v1alpha1"
)

// Disk is a volume that has outlived its claim.
type Disk struct {
	Namespace string            `json:"namespace"`
	Claim     string            `json:"claim"`
	Volume    string            `json:"volume"`
	Size      resource.Quantity `json:"size"`
	// DeletedAt is when the claim was deleted or, if that was not seen, when the volume was released.
	DeletedAt time.Time `json:"deletedAt,omitzero"`
	// DeletedBy is empty if the delete was not seen. DeletedWith names what the claim went with, if anything.
	DeletedBy   string `json:"deletedBy,omitempty"`
	DeletedWith string `json:"deletedWith,omitempty"`
	// Until is when the disk is destroyed at the earliest. If it is zero, Reason says why it isn't.
	Until  time.Time `json:"until,omitzero"`
	Reason string    `json:"reason,omitempty"`

	Object *corev1.PersistentVolume `json:"-"`
	// Record is made up from the volume if its own can't be used.
	Record *recovery.Record `json:"-"`
	// Fault says why the volume's record can't be relied on. A command can't check the seal.
	Fault error `json:"-"`
}

// Name is the name that the claim had.
func (d *Disk) Name() types.NamespacedName {
	return types.NamespacedName{Namespace: d.Namespace, Name: d.Claim}
}

// ReservedFor returns the claim for which a restore has set the volume aside, if one has begun.
func (d *Disk) ReservedFor() (claim types.NamespacedName, reserved bool) {
	ref := d.Object.Spec.ClaimRef
	if ref == nil || ref.UID != "" {
		return claim, false
	}
	return types.NamespacedName{Namespace: ref.Namespace, Name: ref.Name}, true
}

// Deletion says who deleted the claim and when, as in "was deleted by alice at …".
func (d *Disk) Deletion() string {
	text := "was deleted"
	if d.DeletedWith != "" {
		text += " with " + d.DeletedWith
	}
	if d.DeletedBy != "" {
		text += " by " + d.DeletedBy
	}
	if !d.DeletedAt.IsZero() {
		text += " at " + Time(d.DeletedAt)
	}
	if d.DeletedBy == "" {
		text += " (Belay didn't see by whom)"
	}
	return text
}

// Term says for how long the disk is kept, as in "until …".
func (d *Disk) Term() string {
	if d.Until.IsZero() {
		return "with no expiry, since " + d.Reason
	}
	return "until " + Time(d.Until)
}

// Time writes a time for people.
func Time(t time.Time) string { return t.UTC().Format("2006-01-02 15:04:05 UTC") }

func allVolumes(ctx context.Context, c *kube.Reader) ([]corev1.PersistentVolume, error) {
	kind, _ := c.Kind(object.KindVolume)
	volumes, err := kube.ListJSON[corev1.PersistentVolume](ctx, c, kind, "")
	if err != nil {
		return nil, fmt.Errorf("listing the PersistentVolumes: %w", err)
	}
	return volumes, nil
}

// Volumes reads the volumes that have a record of Belay's, bound ones too.
func Volumes(ctx context.Context, c *kube.Reader) ([]corev1.PersistentVolume, error) {
	volumes, err := allVolumes(ctx, c)
	return slices.DeleteFunc(volumes, func(pv corev1.PersistentVolume) bool {
		_, recorded := pv.Annotations[v1alpha1.AnnotationRecoveryRecord]
		return !recorded
	}), err
}

// List finds the wanted ones among the kept disks of a namespace's claims, or of all, in the order of the claims and then of their deletion.
func List(ctx context.Context, c *kube.Reader, namespace string, wanted func(*Disk) bool) ([]*Disk, error) {
	volumes, err := Volumes(ctx, c)
	if err != nil || len(volumes) == 0 {
		return nil, err
	}
	// Whoever may not read the policies gets the times that the records have.
	var set *recovery.Set
	in, unreadable := c.API.Policies(ctx)
	if unreadable == nil {
		set = new(recovery.NewSet(in.Recovery))
	}
	markReleased(ctx, c, volumes, namespace)
	var disks []*Disk
	for i := range volumes {
		d := Describe(&volumes[i], set, c.Now())
		if d == nil || !wanted(d) {
			continue
		}
		reason := reportedReason(set, d.Volume)
		overdue := !d.Until.IsZero() && d.Until.Before(c.Now())
		if reason == recovery.ErrUnsealed.Error() || overdue && reason != "" {
			d.Until, d.Reason = time.Time{}, reason
		}
		if namespace == "" || d.Namespace == namespace {
			disks = append(disks, d)
		}
	}
	slices.SortFunc(disks, func(a, b *Disk) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Claim, b.Claim), a.DeletedAt.Compare(b.DeletedAt), cmp.Compare(a.Volume, b.Volume))
	})
	if unreadable == nil && len(in.Protection) > 0 {
		markProtected(ctx, c, disks)
	}
	return disks, nil
}

// reportedReason is why the service says that a volume doesn't expire. It alone checks seals, and asks protection when the time is up.
func reportedReason(set *recovery.Set, volume string) string {
	if set == nil {
		return ""
	}
	for _, p := range set.Policies {
		for _, v := range p.Status.Kept {
			if v.Name == volume && v.Reason != "" {
				return v.Reason
			}
		}
	}
	return ""
}

// markReleased treats a volume as released as soon as its claim has gone, which Kubernetes notes a moment later.
func markReleased(ctx context.Context, c *kube.Reader, volumes []corev1.PersistentVolume, namespace string) {
	kind, _ := c.Kind(object.KindClaim)
	claims, failures := c.List(ctx, kube.Query{Namespace: namespace, Kinds: []kube.Kind{kind}, Optional: true})
	if len(failures) > 0 {
		return
	}
	present := map[types.UID]bool{}
	for _, claim := range claims {
		present[claim.UID] = true
	}
	for i := range volumes {
		pv := &volumes[i]
		ref := pv.Spec.ClaimRef
		listed := ref != nil && cmp.Or(namespace, ref.Namespace) == ref.Namespace
		if listed && ref.UID != "" && pv.Status.Phase == corev1.VolumeBound && !present[ref.UID] {
			pv.Status = corev1.PersistentVolumeStatus{Phase: corev1.VolumeReleased}
		}
	}
}

// Describe returns nil for a volume that is not kept. The set is nil if the policies aren't known.
func Describe(pv *corev1.PersistentVolume, set *recovery.Set, now time.Time) *Disk {
	v := recovery.NewVolume(pv, nil)
	decision := cmp.Or(set, &recovery.Set{}).Decide(v, nil, nil, now)
	if decision.State != recovery.Kept {
		return nil
	}
	d := &Disk{
		Volume: pv.Name, Size: *pv.Spec.Capacity.Storage(), Until: decision.Until, Reason: decision.Reason,
		Object: pv, Fault: decision.Fault,
	}
	released := v.Claim.UID != ""
	if set == nil && d.Fault == nil && released && !v.Keep && !v.Record.Since.IsZero() {
		d.Until, d.Reason = v.Record.Since.Add(v.Record.Longest().KeepFor.Duration), ""
	}
	d.Record, _ = recovery.ReadRecord(pv)
	aboutAnother := d.Record != nil && released && v.Record.Claim.NamespacedName != v.Claim.NamespacedName
	if d.Record == nil || aboutAnother {
		d.Record = recovery.GuessRecord(pv)
	}
	d.Namespace, d.Claim = d.Record.Namespace.Name, d.Record.Claim.Name
	if released {
		d.DeletedAt = v.PhaseSince
	}
	if deletion := recovery.ReadDeletion(pv, cmp.Or(v.Claim.UID, d.Record.Claim.UID)); deletion != nil {
		d.DeletedAt, d.DeletedBy, d.DeletedWith = deletion.At, deletion.User, deletion.With
	}
	return d
}

// RestoredAs says whether belay restore gave a volume to a claim of that name.
func RestoredAs(pv *corev1.PersistentVolume, claim types.NamespacedName) bool {
	return pv != nil && pv.Annotations[v1alpha1.AnnotationRecoveryRestored] == claim.String()
}
