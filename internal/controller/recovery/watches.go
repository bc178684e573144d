package recovery

import (
	"cmp"
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"belay.dev/belay/internal/policykind"
	"belay.dev/belay/internal/report"
	"belay.dev/belay/policy/recovery"
)

// watches has what decisions read of every volume, claim and namespace.
type watches struct {
	volumes    mirror[*corev1.PersistentVolume, *corev1.PersistentVolumeList, recovery.Volume]
	claims     mirror[*corev1.PersistentVolumeClaim, *corev1.PersistentVolumeClaimList, recovery.Claim]
	namespaces mirror[*corev1.Namespace, *corev1.NamespaceList, recovery.Namespace]
	stop       context.CancelFunc
}

func (c *Controller) startWatches(ctx context.Context) {
	w := &watches{}
	ctx, w.stop = context.WithCancel(ctx)
	w.volumes.name, w.claims.name, w.namespaces.name = "persistentvolumes", "persistentvolumeclaims", "namespaces"
	w.volumes.from, w.claims.from, w.namespaces.from = c.core.PersistentVolumes(), c.core.PersistentVolumeClaims(""), c.core.Namespaces()
	w.volumes.reset, w.claims.reset, w.namespaces.reset = c.reconcileAll, c.reconcileAll, c.reconcileAll
	w.volumes.summarize = func(pv *corev1.PersistentVolume) *recovery.Volume { return recovery.NewVolume(pv, c.key) }
	w.volumes.groupOf = (*recovery.Volume).DiskKey
	w.claims.summarize, w.namespaces.summarize = recovery.NewClaim, recovery.NewNamespace

	w.volumes.changed = func(pv *corev1.PersistentVolume, old, now *recovery.Volume) {
		switch {
		case now == nil:
			c.volumeDeleted(pv)
		case old == nil:
			c.volumeCreated(w, now)
		case c.volumes.Running():
			c.announceAudited(old, now)
		}
		c.volumes.Add(pv.Name)
	}
	w.claims.changed = func(pvc *corev1.PersistentVolumeClaim, old, now *recovery.Claim) {
		if pvc.Spec.VolumeName != "" && differ(old, now) {
			c.volumes.Add(pvc.Spec.VolumeName)
		}
	}
	w.namespaces.changed = func(ns *corev1.Namespace, old, now *recovery.Namespace) {
		if !differ(old, now) {
			return
		}
		for _, claim := range w.claims.inNamespace(ns.Name) {
			if claim.Volume != "" {
				c.volumes.Add(claim.Volume)
			}
		}
	}
	c.watches.Store(w)
	go w.volumes.run(ctx)
	go w.claims.run(ctx)
	go w.namespaces.run(ctx)
}

func differ[T comparable](old, now *T) bool { return old == nil || now == nil || *old != *now }

// problem says why the volumes can't be decided, or is nil.
func (w *watches) problem() error {
	return cmp.Or(w.volumes.problem(), w.claims.problem(), w.namespaces.problem())
}

func (w *watches) volume(name string) *recovery.Volume {
	return w.volumes.get(types.NamespacedName{Name: name})
}

func (w *watches) namespace(name string) *recovery.Namespace {
	return w.namespaces.get(types.NamespacedName{Name: name})
}

// forecast decides a volume from memory.
func (w *watches) forecast(set *recovery.Set, v *recovery.Volume, now time.Time) recovery.Decision {
	return set.Decide(v, w.claims.get(v.Claim.NamespacedName), w.namespace(v.Claim.Namespace), now)
}

// announceAudited tells of a disk that a policy in Audit mode would have kept, which only the change of its volume shows.
func (c *Controller) announceAudited(old, now *recovery.Volume) {
	if old.Unclaimed() || !now.Unclaimed() || now.Reclaim != corev1.PersistentVolumeReclaimDelete {
		return
	}
	for _, p := range c.memory.get(now.Name).auditing {
		c.Events.OnPolicy(policykind.Recovery, p, now.Name, report.WouldKeep, fmt.Sprintf(
			"the disk of claim %s (volume %s) is being destroyed; in Enforce mode it would be kept for %s", old.Claim.NamespacedName, now.Name, p.KeepFor))
	}
}
