package diagnose

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"belay.dev/belay/internal/kept"
	"belay.dev/belay/internal/kube"
	"belay.dev/belay/internal/write/change"
	"belay.dev/belay/policy/object"
)

const causeDiskKept Cause = "DiskKept"

// ExplainKeptDisks tells of the disks that a RecoveryPolicy keeps for a claim or a namespace that has gone, for a claim
// that has come back on another disk, or of a kept volume itself. Exists says whether the object does.
// It finds nothing where the volumes can't be listed, since the user didn't ask about those.
func ExplainKeptDisks(ctx context.Context, c *kube.Reader, ref kube.Ref, exists bool, options Options) (findings []*Finding) {
	var concerns func(*kept.Disk) bool
	switch kind := ref.GroupKind(); {
	case kind == object.KindClaim:
		concerns = func(d *kept.Disk) bool { return d.Claim == ref.Name }
	case kind == object.KindVolume && exists:
		concerns = func(d *kept.Disk) bool { return d.Volume == ref.Name }
	case kind == object.KindNamespace && !exists:
		concerns = func(d *kept.Disk) bool { return d.Namespace == ref.Name }
	default:
		return nil
	}
	disks, _ := kept.List(ctx, c, ref.Namespace, concerns)
	x := NewExaminer(c, options)
	for _, d := range slices.Backward(disks) {
		if len(findings) == maxBranches {
			return append(findings, confirmed(causeMore, "more disks are kept; belay restore -n %s --dry-run lists them all", d.Namespace).aside())
		}
		successor := x.lookUp(ctx, kube.Ref{Kind: object.KindClaim.Kind, Namespace: d.Namespace, Name: d.Claim})
		if ref.GroupKind() == object.KindClaim && successor != nil && x.wasRestored(ctx, successor) {
			return nil
		}
		findings = append(findings, x.keptDisk(d, successor != nil))
	}
	return findings
}

// wasRestored says whether a claim has a volume from belay restore, and so has not come back empty.
func (x *Examiner) wasRestored(ctx context.Context, o *kube.Object) bool {
	claim, err := kube.Whole[corev1.PersistentVolumeClaim](ctx, x.cluster, o.Ref())
	if err != nil || claim.Spec.VolumeName == "" {
		return false
	}
	volume, _ := kube.Whole[corev1.PersistentVolume](ctx, x.cluster, kube.Ref{Kind: object.KindVolume.Kind, Name: claim.Spec.VolumeName})
	return kept.RestoredAs(volume, types.NamespacedName{Namespace: o.Namespace, Name: o.Name})
}

// keptDisk takes whether a new claim has the old one's name.
func (x *Examiner) keptDisk(d *kept.Disk, nameTaken bool) *Finding {
	subject, volume := "claim", "pv/"+d.Volume
	if nameTaken {
		subject = "an earlier claim"
	}
	f := confirmed(causeDiskKept, "%s %s %s; its disk, %s (%s), is kept %s", subject, d.Name(), d.Deletion(), volume, d.Size.String(), d.Term()).
		naming(kube.Ref{Kind: object.KindVolume.Kind, Name: d.Volume})
	if !nameTaken {
		return f.fix(Fix{Risk: RiskSafe, Summary: "Bring claim " + d.Name().String() + " back on " + volume + ".", Commands: x.Commands(change.RunBelay("restore", volume))})
	}
	return f.fix(
		Fix{Risk: RiskSafe, Summary: "Stop the Pods that use the new claim, and swap " + volume + " in. The new claim's disk is kept too.", Commands: x.Commands(change.RunBelay("restore", volume, "--swap"))},
		Fix{Risk: RiskSafe, Summary: "Or restore " + volume + " beside the new claim.", Commands: x.Commands(change.RunBelay("restore", volume, "--name", d.Claim+"-restored"))},
	)
}
