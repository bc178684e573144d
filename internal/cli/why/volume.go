package why

import (
	"context"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"belay.dev/belay/internal/cli/display"
	"belay.dev/belay/internal/kube"
)

var (
	volumeKind     = schema.GroupKind{Kind: "PersistentVolume"}
	attachmentKind = schema.GroupKind{Group: storagev1.GroupName, Kind: "VolumeAttachment"}
)

// attacherPrefix begins the finalizer that a CSI driver's attacher puts on volumes and their attachments.
const attacherPrefix = "external-attacher/"

// ClaimUsers lists the Pods that keep a claim from going. Known is false if they can't be listed.
func (x *Examiner) ClaimUsers(ctx context.Context, claim *kube.Object) (users []*kube.Object, known bool) {
	pods, err := x.cluster.Typed.CoreV1().Pods(claim.Namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		x.cluster.Note("pods", err)
		return nil, false
	}
	kind, _ := x.cluster.Kind(podKind)
	for i := range pods.Items {
		if pod := &pods.Items[i]; uses(pod, claim.Name) {
			users = append(users, kube.NewObject(kind, "v1", &pod.ObjectMeta))
		}
	}
	return users, true
}

func (x *Examiner) claimInUse(ctx context.Context, claim *kube.Object) *Finding {
	users, known := x.ClaimUsers(ctx, claim)
	if !known {
		return guess(causeVolumeInUse, "finalizer %s stays while a Pod uses the claim", finalizerClaim)
	}
	if len(users) == 0 {
		return confirmed(causeFinalizer, "finalizer %s remains though no Pod uses the claim", finalizerClaim).because(x.controllerManager(claim))
	}
	f := confirmed(causeVolumeInUse, "the claim is still in use by %s", display.Count(len(users), "Pod", "Pods"))
	return f.because(x.usersOf(ctx, users, "Its work stops, and the volume's data may then be deleted. A Pod that replaces it can't use this claim.")...)
}

// uses counts a finished Pod too, as the controller does, but not one that was never scheduled.
func uses(pod *corev1.Pod, claim string) bool {
	return pod.Spec.NodeName != "" && slices.ContainsFunc(pod.Spec.Volumes, func(v corev1.Volume) bool {
		return v.PersistentVolumeClaim != nil && v.PersistentVolumeClaim.ClaimName == claim || v.Ephemeral != nil && pod.Name+"-"+v.Name == claim
	})
}

func (x *Examiner) volumeBound(ctx context.Context, o *kube.Object) *Finding {
	volume, err := x.cluster.Typed.CoreV1().PersistentVolumes().Get(ctx, o.Name, metav1.GetOptions{})
	if err != nil {
		x.cluster.Note(o.String(), err)
	} else if ref := volume.Spec.ClaimRef; ref != nil && volume.Status.Phase == corev1.VolumeBound {
		if claim := x.lookUp(ctx, kube.Ref{Kind: "PersistentVolumeClaim", Namespace: ref.Namespace, Name: ref.Name}); claim != nil {
			return confirmed(causeVolumeInUse, "the volume is still bound to a claim").
				because(x.usersOf(ctx, []*kube.Object{claim}, "The volume's data may then be deleted.")...)
		}
	}
	return confirmed(causeFinalizer, "finalizer %s has not been removed", finalizerVolume).because(x.controllerManager(o))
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
	return append(findings, x.offerDelete(ctx, f, alive, Fix{Risk: RiskTradeoff, Summary: "Delete " + names(alive) + ".", Cost: cost}))
}
