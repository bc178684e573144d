package diagnose

import (
	"context"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"belay.dev/belay/internal/kube"
	"belay.dev/belay/internal/write/change"
	"belay.dev/belay/policy/object"
)

var (
	volumeKind     = schema.GroupKind{Kind: "PersistentVolume"}
	attachmentKind = schema.GroupKind{Group: storagev1.GroupName, Kind: "VolumeAttachment"}
)

// attacherPrefix begins the finalizer that a CSI driver's attacher puts on volumes and their attachments.
const attacherPrefix = "external-attacher/"

// ClaimUsers lists the Pods that keep a claim from going. Known is false if they can't be listed.
func (x *Examiner) ClaimUsers(ctx context.Context, claim *kube.Object) (users []*kube.Object, known bool) {
	pods, err := listWhole[corev1.Pod](ctx, x, "", podKind.Kind, claim.Namespace)
	if err != nil {
		x.cluster.Note("pods", err)
		return nil, false
	}
	kind, _ := x.cluster.Kind(podKind)
	for i := range pods {
		if pod := &pods[i]; uses(pod, claim.Name) {
			users = append(users, kube.NewObject(kind, "v1", &pod.ObjectMeta))
		}
	}
	return users, true
}

// claimInUse also says what removing the claim's finalizer by force would leak; nothing, if that is not to be offered.
func (x *Examiner) claimInUse(ctx context.Context, claim *kube.Object) (f *Finding, leak string) {
	leak = "The volume may be deleted, or given to another claim, while a Pod still writes to it."
	users, known := x.ClaimUsers(ctx, claim)
	if !known {
		return guess(causeVolumeInUse, "finalizer %s stays while a Pod uses the claim", finalizerClaim), leak
	}
	if len(users) == 0 {
		return confirmed(causeFinalizer, "finalizer %s remains though no Pod uses the claim", finalizerClaim).because(x.controllerManager(claim)), leak
	}
	f = confirmed(causeVolumeInUse, "the claim is still in use by %s", count(len(users), "Pod", "Pods"))
	cost := "Its work stops, and the volume's data may then be deleted. A Pod that replaces it can't use this claim."
	inUse := slices.ContainsFunc(users, func(pod *kube.Object) bool { return !pod.Terminating() })
	if !inUse || x.inTerminatingNamespace(ctx, claim) {
		return f.because(x.usersOf(ctx, users, cost)...), leak
	}
	// A claim that is deleted from under a running Pod is often a mistake, and that Pod is then all that keeps the disk.
	switch volume, destroyed := x.volumeOf(ctx, claim); {
	case volume != nil && destroyed:
		cost = "Its work stops and, unless you have done the above, " + volume.String() + " and its data are destroyed."
		f.because(confirmed(causeVolumeInUse, "%s has reclaim policy Delete, so its data is destroyed when the claim goes", volume).about(volume).aside())
		f.fix(x.keepDisk(volume, "First keep the disk, since the claim's deletion can't be undone. A new claim with volumeName "+volume.Name+" can then use it, once its spec.claimRef is removed."))
	case volume != nil:
		cost = "Its work stops. " + volume.String() + " keeps the data, but a Pod that replaces it can't use this claim."
	}
	return f.because(x.usersOf(ctx, users, cost)...), ""
}

// volumeOf returns a claim's volume, or nil if it has none that can be read, and says whether that goes with the claim.
func (x *Examiner) volumeOf(ctx context.Context, claim *kube.Object) (volume *kube.Object, destroyed bool) {
	g := x.graph(ctx)
	if g == nil {
		return nil, false
	}
	// The world notes a failure as a blind spot.
	volumes, _ := g.Lists(&claim.Object)
	if len(volumes) == 0 {
		return nil, false
	}
	if volume = x.lookUp(ctx, kube.RefTo(volumes[0].Ref)); volume == nil {
		return nil, false
	}
	_, destroyed = x.goesWith(ctx, volume, claim)
	return volume, destroyed
}

// uses counts a finished Pod too, as the controller does, but not one that was never scheduled.
func uses(pod *corev1.Pod, claim string) bool {
	return pod.Spec.NodeName != "" && slices.ContainsFunc(pod.Spec.Volumes, func(v corev1.Volume) bool {
		if v.Ephemeral != nil {
			return pod.Name+"-"+v.Name == claim
		}
		return v.PersistentVolumeClaim != nil && v.PersistentVolumeClaim.ClaimName == claim
	})
}

// volumeBound also says what removing the volume's finalizer by force would leak; nothing, if that is not to be offered.
func (x *Examiner) volumeBound(ctx context.Context, o *kube.Object) (f *Finding, leak string) {
	leak = "Its claim loses the volume, and the storage behind it may never be freed."
	var claim *kube.Object
	volume, err := kube.Whole[corev1.PersistentVolume](ctx, x.cluster, o.Ref())
	if err != nil {
		x.cluster.Note(o.String(), err)
	} else if ref := volume.Spec.ClaimRef; ref != nil && volume.Status.Phase == corev1.VolumeBound {
		claim = x.lookUp(ctx, kube.Ref{Kind: object.KindClaim.Kind, Namespace: ref.Namespace, Name: ref.Name})
	}
	if claim == nil {
		return confirmed(causeFinalizer, "finalizer %s has not been removed", finalizerVolume).because(x.controllerManager(o)), leak
	}
	f = confirmed(causeVolumeInUse, "the volume is still bound to a claim")
	if claim.Terminating() {
		return f.because(x.usersOf(ctx, []*kube.Object{claim}, "")...), leak
	}
	// A volume that is deleted from under a live claim is often a mistake.
	cost := "Whatever uses the claim loses it. The disk stays, with no object to show for it."
	if _, destroyed := x.goesWith(ctx, o, claim); destroyed {
		cost = "Whatever uses the claim loses it and, unless you have done the above, the data is destroyed."
		f.fix(x.keepDisk(o, "First keep the disk, since the volume's deletion can't be undone."))
	}
	f.fix(Fix{Risk: RiskSafe, Summary: "If the deletion was a mistake, leave it: the volume goes on working for as long as " + claim.String() + " exists."})
	return f.because(x.usersOf(ctx, []*kube.Object{claim}, cost)...), ""
}

func (x *Examiner) keepDisk(volume *kube.Object, summary string) Fix {
	return Fix{Risk: RiskSafe, Summary: summary, Prepares: true, Commands: x.Commands(SetReclaimPolicy(change.On(volume), corev1.PersistentVolumeReclaimRetain))}
}

// attachment is the part of a VolumeAttachment that says what it attaches.
type attachment struct {
	Metadata identity
	Spec     struct {
		NodeName string
		Source   struct{ PersistentVolumeName string }
	}
}

// attachmentsOf is nil unless this is an attacher's finalizer on a volume that has
// VolumeAttachments. The attacher keeps it until the last of them has gone.
func (x *Examiner) attachmentsOf(ctx context.Context, volume *kube.Object, finalizer string) *Finding {
	if volume.Kind.GroupKind != volumeKind || !strings.HasPrefix(finalizer, attacherPrefix) {
		return nil
	}
	all := x.attachments.get(func() []attachment {
		all, err := listWhole[attachment](ctx, x, attachmentKind.Group, attachmentKind.Kind, "")
		if err != nil {
			x.cluster.Note("volumeattachments.storage.k8s.io", err)
		}
		return all
	})
	var objects []*kube.Object
	var nodes []string
	for _, a := range filter(all, func(a attachment) bool { return a.Spec.Source.PersistentVolumeName == volume.Name }) {
		if o := x.lookUp(ctx, kube.Ref{Group: attachmentKind.Group, Kind: attachmentKind.Kind, Name: a.Metadata.Name}); o != nil {
			objects, nodes = append(objects, o), append(nodes, "Node/"+a.Spec.NodeName)
		}
	}
	if len(objects) == 0 {
		return nil
	}
	return confirmed(causeVolumeAttached, "the volume is still attached to %s", strings.Join(nodes, ", ")).
		because(x.usersOf(ctx, objects, "The volume is detached, even from under a Pod that still writes to it.")...)
}

// usersOf explains objects that keep a volume, and that nothing will delete unless the user does.
func (x *Examiner) usersOf(ctx context.Context, users []*kube.Object, cost string) []*Finding {
	terminating, alive := partition(users, (*kube.Object).Terminating)
	findings := x.explainEach(ctx, terminating)
	if len(alive) == 0 {
		return findings
	}
	f := confirmed(causeVolumeInUse, "%s not being deleted", subject(alive, "is", "are")).about(alive...)
	return append(findings, x.offerDelete(ctx, f, alive, Fix{Risk: RiskTradeoff, Summary: "Delete " + names(alive) + ".", Cost: cost, Assumes: names(alive) + " may go"}, change.Delete{}))
}
