package leftover

import (
	"context"

	corev1 "k8s.io/api/core/v1"

	"belay.dev/belay/internal/kube"
	"belay.dev/belay/policy/v1alpha1"
)

const provisionedBy = "pv.kubernetes.io/provisioned-by"

// volume is the part of a PersistentVolume that says what has become of its claim.
type volume struct {
	Metadata struct{ Name string }
	Spec     struct {
		ClaimRef                      struct{ Namespace, Name string }
		PersistentVolumeReclaimPolicy corev1.PersistentVolumeReclaimPolicy
	}
	Status struct{ Phase corev1.PersistentVolumePhase }
}

// ofClaim finds a retained volume whose claim has gone. No other claim can bind it, and its disk is still paid for.
func (f *Finder) ofClaim(ctx context.Context, o *kube.Object) *Leftover {
	// A RecoveryPolicy keeps it on purpose, and lets it go in time. With none left, it stays for good.
	if o.Annotations[v1alpha1.AnnotationRecoveryRecord] != "" && f.mayHaveRecoveryPolicy(ctx) {
		return nil
	}
	v := f.volumeOf(ctx, o)
	if v.Status.Phase != corev1.VolumeReleased || v.Spec.PersistentVolumeReclaimPolicy == corev1.PersistentVolumeReclaimDelete {
		return nil
	}
	claim := kube.Ref{Kind: "PersistentVolumeClaim", Namespace: v.Spec.ClaimRef.Namespace, Name: v.Spec.ClaimRef.Name}
	l := &Leftover{
		Cause: VolumeReleased, Confirmed: true, Source: claim, Summary: "the claim " + claim.Namespace + "/" + claim.Name + " has gone",
		Evidence: []string{"the volume is Released, and its reclaim policy keeps it"},
		Cost:     "No provisioner made this volume, so its disk stays, and must be removed by hand.",
	}
	if o.Annotations[provisionedBy] != "" {
		l.Reclaim, l.Cost = true, "Its provisioner destroys the disk, and the data on it."
	}
	return l
}

// volumeOf is zero for a volume that can't be read.
func (f *Finder) volumeOf(ctx context.Context, o *kube.Object) volume {
	if !f.bulk {
		v, err := kube.Whole[volume](ctx, f.client, o.Ref())
		if err != nil {
			f.client.Note(o.String(), err)
			return volume{}
		}
		return *v
	}
	return f.volumes.get(struct{}{}, func() map[string]volume {
		all, err := kube.ListJSON[volume](ctx, f.client, o.Kind, "")
		if err != nil {
			f.note(o.Kind.GroupKind, err)
		}
		byName := map[string]volume{}
		for _, v := range all {
			byName[v.Metadata.Name] = v
		}
		return byName
	})[o.Name]
}

func (f *Finder) mayHaveRecoveryPolicy(ctx context.Context) bool {
	policies := f.indexOf(ctx, v1alpha1.GroupVersion.WithKind("RecoveryPolicy").GroupKind(), "")
	return policies.err != nil || len(policies.names) > 0
}
