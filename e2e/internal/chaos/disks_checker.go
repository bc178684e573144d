package chaos

import (
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"belay.dev/belay/policy/v1alpha1"
)

// volumeChange is one version of a volume, or its removal.
type volumeChange struct {
	*corev1.PersistentVolume
	gone bool
	// at is when the watch delivered it.
	at time.Time
}

func retained(pv *corev1.PersistentVolume) bool {
	return pv.Spec.PersistentVolumeReclaimPolicy == corev1.PersistentVolumeReclaimRetain
}

// liveVolumes returns the last version of each volume that has not gone, by name.
func liveVolumes(changes []volumeChange) (volumes []*corev1.PersistentVolume) {
	last := map[string]volumeChange{}
	for _, c := range changes {
		last[c.Name] = c
	}
	for _, name := range slices.Sorted(maps.Keys(last)) {
		if !last[name].gone {
			volumes = append(volumes, last[name].PersistentVolume)
		}
	}
	return volumes
}

// judgeDisks adds to a verdict the disks that went early, and those that are still there without a claim.
func (v *Verdict) judgeDisks(changes []volumeChange, exists func(file string) bool) {
	last := map[string]volumeChange{}
	for _, c := range changes {
		was, known := last[c.Name]
		last[c.Name] = c
		if c.gone && exists(fileOf(c.PersistentVolume)) {
			v.Stuck = append(v.Stuck, fmt.Sprintf("volume %s has gone, and left its disk behind", c.Name))
		}
		if !known || !retained(was.PersistentVolume) || retained(c.PersistentVolume) {
			continue
		}
		v.Expired++
		released := was.Status.Phase == corev1.VolumeReleased && was.Spec.ClaimRef.UID != ""
		if !released {
			v.Wrongful = append(v.Wrongful, fmt.Sprintf("volume %s was set to Delete at revision %s, but it had a claim, or was reserved for one", c.Name, c.ResourceVersion))
		} else if kept := c.at.Sub(was.Status.LastPhaseTransitionTime.Time); kept < keepFor {
			v.Wrongful = append(v.Wrongful, fmt.Sprintf("volume %s was set to Delete at revision %s, only %s after its release", c.Name, c.ResourceVersion, kept))
		}
	}
	for _, pv := range liveVolumes(changes) {
		// A swap keeps a disk that Belay had not seen yet until it is purged.
		keptBySwap := retained(pv) && pv.Annotations[v1alpha1.AnnotationRecoverySeal] == ""
		switch {
		case retained(pv) && !exists(fileOf(pv)):
			v.Wrongful = append(v.Wrongful, fmt.Sprintf("volume %s has lost its data", pv.Name))
		case pv.Status.Phase != corev1.VolumeBound && !keptBySwap:
			v.Stuck = append(v.Stuck, fmt.Sprintf("volume %s has outlasted its time: it is %s", pv.Name, pv.Status.Phase))
		case !retained(pv):
			v.Unstamped = append(v.Unstamped, fmt.Sprintf("volume %s is not set to Retain", pv.Name))
		}
	}
}
