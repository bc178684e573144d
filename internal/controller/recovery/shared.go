package recovery

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"belay.dev/belay/internal/inventory"
	"belay.dev/belay/internal/policykind"
	"belay.dev/belay/internal/report"
	"belay.dev/belay/policy/recovery"
	"belay.dev/belay/policy/v1alpha1"
)

// volumeCreated has the volumes decided again that stand for the same disk as a new one.
func (c *Controller) volumeCreated(w *watches, v *recovery.Volume) {
	c.deleted.forget(func(d deletedVolume) bool { return d.volume.SharesDisk(v) })
	for _, other := range w.volumes.inGroup(v.DiskKey()) {
		if v.SharesDisk(other) {
			c.volumes.Add(other.Name)
		}
	}
}

// sharerOf finds another volume for the same disk, or is nil.
func (w *watches) sharerOf(v *recovery.Volume) *recovery.Volume {
	return v.Sharer(w.volumes.inGroup(v.DiskKey()))
}

// sharerOfExpiring is sharerOf for a volume that is going to expire, and nil for any other.
func (w *watches) sharerOfExpiring(v *recovery.Volume, d recovery.Decision) *recovery.Volume {
	if d.Until.IsZero() {
		return nil
	}
	return w.sharerOf(v)
}

// keepShared ends the expiry of a volume whose disk someone has given to another. That is written
// down, since the other volume may be deleted one day in order to leave the disk as it is.
func (c *Controller) keepShared(ctx context.Context, v, other *recovery.Volume, d recovery.Decision) error {
	pv, err := read(ctx, c.core.PersistentVolumes().Get, v.Name)
	if pv == nil || pv.UID != v.UID || recovery.NewVolume(pv, c.key).Keep {
		return err
	}
	if err := c.Writer.KeepVolume(ctx, pv); err != nil {
		return err
	}
	for _, p := range d.Policies {
		c.Events.OnPolicy(policykind.Recovery, p, v.Name, report.DiskShared, fmt.Sprintf(
			"volume %[1]s has the same disk as %[2]s, so it was annotated %[3]s and will not expire; kubectl delete pv/%[1]s removes it and leaves the disk",
			v.Name, other.Name, v1alpha1.AnnotationKeep))
	}
	return nil
}

// giveBack leaves a volume at Retain if another names its disk, which the delete of its claim would otherwise destroy.
func (c *Controller) giveBack(ctx context.Context, d *confirmed) error {
	if err := c.confirmPolicies(ctx, d.view, policykind.Recovery); err != nil {
		return err
	}
	w := c.watches.Load()
	if w == nil {
		return inventory.ErrPoliciesChanged
	}
	other := w.sharerOf(d.volume)
	if other == nil || !d.volume.Retained() {
		return c.Writer.GiveBackVolume(ctx, d.pv, d.Reclaim)
	}
	if err := c.Writer.GiveBackVolume(ctx, d.pv, corev1.PersistentVolumeReclaimRetain); err != nil {
		return err
	}
	set := &d.view.Set.Recovery
	for _, p := range slices.Concat(set.Policies, set.Deleting) {
		if d.volume.Record.Names(p.UID) {
			c.Events.OnPolicy(policykind.Recovery, p, d.pv.Name, report.DiskShared, fmt.Sprintf(
				"volume %s stays at reclaim policy Retain, since %s", d.pv.Name, other.AsSharer()))
		}
	}
	return nil
}
