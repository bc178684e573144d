package recovery

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"belay.dev/belay/internal/policykind"
	"belay.dev/belay/internal/report"
	"belay.dev/belay/policy/object"
	"belay.dev/belay/policy/recovery"
)

// A replica that doesn't lead remembers a deleted volume for this long, in case the leader has ended before it could act.
const followersRemember = 10 * time.Minute

// deletedVolume is the last state of a volume whose object was deleted under Retain, which leaves its disk behind.
type deletedVolume struct {
	pv     *corev1.PersistentVolume
	volume *recovery.Volume
	at     time.Time
}

// deletedVolumes has those that may need a successor. Its zero value is ready for use.
type deletedVolumes struct {
	mu  sync.Mutex
	all []deletedVolume
}

func (ds *deletedVolumes) add(d deletedVolume) {
	ds.mu.Lock()
	defer ds.mu.Unlock()
	ds.all = append(ds.all, d)
}

func (ds *deletedVolumes) forget(test func(deletedVolume) bool) {
	ds.mu.Lock()
	defer ds.mu.Unlock()
	ds.all = slices.DeleteFunc(ds.all, test)
}

func (ds *deletedVolumes) named(name string) []deletedVolume {
	ds.mu.Lock()
	defer ds.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(ds.all), func(d deletedVolume) bool { return d.pv.Name != name })
}

func (ds *deletedVolumes) names() (names []string) {
	ds.mu.Lock()
	defer ds.mu.Unlock()
	for _, d := range ds.all {
		names = append(names, d.pv.Name)
	}
	return names
}

func (c *Controller) volumeDeleted(pv *corev1.PersistentVolume) {
	if !c.volumes.Running() {
		c.deleted.forget(func(d deletedVolume) bool { return c.clock.Since(d.at) > followersRemember })
	}
	if v := recovery.NewVolume(pv, c.key); v.Retained() {
		c.deleted.add(deletedVolume{pv: pv, volume: v, at: c.clock.Now()})
	}
}

// replaceDeleted sees to the disks of the deleted volumes of that name.
func (c *Controller) replaceDeleted(ctx context.Context, w *watches, name string) error {
	for _, d := range c.deleted.named(name) {
		err := c.replace(ctx, w, d)
		c.Status.NoteWrite(policykind.Recovery, []string{d.volume.Record.Longest().Name}, object.Ref{Kind: object.KindVolume, Name: name}, err)
		if err != nil {
			return err
		}
		c.deleted.forget(func(other deletedVolume) bool { return other.pv == d.pv })
	}
	return nil
}

// replace makes a deleted volume's successor, or tells that its disk is left.
func (c *Controller) replace(ctx context.Context, w *watches, d deletedVolume) error {
	if w.sharerOf(d.volume) != nil {
		return nil
	}
	set, claim := &c.inv.Set().Recovery, d.volume.Record.Claim.NamespacedName
	announce := func(reason report.Reason, note string) {
		for _, p := range w.forecast(set, d.volume, c.clock.Now()).Policies {
			c.Events.OnPolicy(policykind.Recovery, p, d.pv.Name, reason, fmt.Sprintf("volume %s of claim %s was deleted under Retain, so %s", d.pv.Name, claim, note))
		}
	}
	forced, err := c.claimOutlived(ctx, d.volume)
	if err != nil {
		return err
	}
	if forced || !set.NeedsSuccessor(d.volume) {
		announce(report.DiskLeft, "its disk is left and will not expire; remove it in the storage system: "+recovery.DiskOf(d.pv))
		return nil
	}
	successor, err := recovery.NewSuccessor(d.pv, c.key)
	if err != nil {
		return err
	}
	err = c.Writer.CreateVolume(ctx, successor)
	switch {
	case apierrors.IsAlreadyExists(err):
	case err != nil:
		return fmt.Errorf("making a volume for the disk %s: %w", recovery.DiskOf(d.pv), err)
	case d.volume.Keep:
		announce(report.VolumeReplaced, fmt.Sprintf("its disk is kept as volume %s, which will not expire, as its claim asked", successor.Name))
	default:
		announce(report.VolumeReplaced, fmt.Sprintf("its disk is kept as volume %[1]s until its time is up; belay purge pv/%[1]s destroys it now", successor.Name))
	}
	return nil
}

// claimOutlived says that a volume has gone before its claim. Someone has then removed its finalizers, which leaves the disk without Belay too.
func (c *Controller) claimOutlived(ctx context.Context, v *recovery.Volume) (bool, error) {
	if v.Claim.UID == "" {
		return false, nil
	}
	claim, err := read(ctx, c.core.PersistentVolumeClaims(v.Claim.Namespace).Get, v.Claim.Name)
	return claim != nil && claim.UID == v.Claim.UID, err
}
