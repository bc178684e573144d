package webhooks

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"belay.dev/belay/internal/inventory"
	"belay.dev/belay/policy/graph"
	"belay.dev/belay/policy/object"
	"belay.dev/belay/policy/recovery"
	"belay.dev/belay/policy/v1alpha1"
)

// A warning names this many claims, since the API server cuts a long one short.
const namedClaims = 3

// VolumeKeeper is told of deletes that may release a volume, just before the API server carries them out.
type VolumeKeeper interface {
	// ClaimDeleting says whether the claim's disk is at risk, because its volume could not be set to Retain in time.
	ClaimDeleting(ctx context.Context, claim *corev1.PersistentVolumeClaim, user string) (atRisk bool)
	NamespaceDeleting(namespace *object.Object, user string)
	// Fates tells what becomes of the disks that go with some claims and namespaces.
	Fates(ctx context.Context, going ...*object.Object) []recovery.Fate
}

// recovery passes on who deletes a claim or a namespace, and tells them what becomes of the disks. It never refuses.
func (h *handlers) recovery(ctx context.Context, view *inventory.View, req *request) (answer, error) {
	o := req.view(req.OldObject)
	if o == nil {
		return answer{}, malformed("the request has no oldObject")
	}
	if !h.genuine(req) || o.Terminating() {
		return answer{}, nil
	}
	switch {
	case o.Kind == object.KindVolume:
		return retainedVolumeWarning(&view.Set.Recovery, req)
	case req.DryRun:
	case o.Kind == object.KindNamespace:
		h.Volumes.NamespaceDeleting(o, req.UserInfo.Username)
	case o.Kind == object.KindClaim:
		_, claim, err := whole[corev1.PersistentVolumeClaim](req)
		if err != nil {
			return answer{}, malformed(err.Error())
		}
		if h.Volumes.ClaimDeleting(ctx, claim, req.UserInfo.Username) {
			return answer{warnings: []string{fmt.Sprintf(
				"the disk of claim %q may be destroyed, since Belay has not been able to set its volume to Retain; belay restore -n %s --dry-run lists the disks that are kept",
				claim.Name, claim.Namespace)}}, nil
		}
	}
	if h.Callers.ControlPlane(req.UserInfo.Username) {
		return answer{}, nil
	}
	fates := h.Volumes.Fates(ctx, o)
	named := o.Kind == object.KindClaim
	if o.Kind == object.KindClaim && !req.DryRun && len(fates) > 0 {
		// ClaimDeleting has seen to that, though the watch may not show it yet.
		fates[0].Pending = false
	}
	if !named && len(fates) > 0 {
		named = h.maySee(ctx, view, req, &object.Object{Ref: object.Ref{Kind: object.KindClaim, Namespace: o.Name}})
	}
	return answer{warnings: diskWarnings(fates, named)}, nil
}

// retainedVolumeWarning tells whoever deletes a volume that Belay has set to Retain what becomes of its disk.
func retainedVolumeWarning(policies *recovery.Set, req *request) (answer, error) {
	_, volume, err := whole[corev1.PersistentVolume](req)
	if err != nil {
		return answer{}, malformed(err.Error())
	}
	v := recovery.NewVolume(volume, nil)
	if !v.Retained() {
		return answer{}, nil
	}
	if policies.NeedsSuccessor(v) && v.Keep {
		return answer{warnings: []string{fmt.Sprintf(
			"the disk of persistentvolume %q will be kept as pv/%s with no expiry, as its claim asked; to leave a disk without a volume, annotate the volume %s=true before you delete it",
			volume.Name, recovery.SuccessorName(v.UID), v1alpha1.AnnotationKeep)}}, nil
	}
	if policies.NeedsSuccessor(v) {
		return answer{warnings: []string{fmt.Sprintf(
			"the disk of persistentvolume %q will be kept as pv/%s until its time is up, and then destroyed; belay purge destroys it now, and the annotation %s=true keeps it for good",
			volume.Name, recovery.SuccessorName(v.UID), v1alpha1.AnnotationKeep)}}, nil
	}
	return answer{warnings: []string{fmt.Sprintf(
		"deleting persistentvolume %q leaves its disk behind for good, and belay restore can't bring it back; belay purge destroys a kept disk", volume.Name)}}, nil
}

// diskWarnings says which disks are destroyed, and which are kept for how long. Unless named is set, it gives counts alone.
func diskWarnings(fates []recovery.Fate, named bool) (warnings []string) {
	var destroyed, pending, protected []string
	kept := map[time.Duration][]string{}
	for _, fate := range fates {
		switch {
		case fate.Destroyed:
			destroyed = append(destroyed, fate.Claim)
		case fate.Pending:
			pending = append(pending, fate.Claim)
		case fate.Protected:
			protected = append(protected, fate.Claim)
		case fate.KeptFor > 0:
			kept[fate.KeptFor] = append(kept[fate.KeptFor], fate.Claim)
		}
	}
	disks := func(claims []string) string {
		text := count(len(claims), "disk", "disks")
		if !named {
			return text
		}
		slices.Sort(claims)
		names := strings.Join(claims[:min(len(claims), namedClaims)], ", ")
		if more := len(claims) - namedClaims; more > 0 {
			names += fmt.Sprintf(" and %d more", more)
		}
		return fmt.Sprintf("%s (%s)", text, names)
	}
	if len(destroyed) > 0 {
		warnings = append(warnings, fmt.Sprintf("%s will be destroyed, and no RecoveryPolicy keeps the data", disks(destroyed)))
	}
	if len(pending) > 0 {
		warnings = append(warnings, fmt.Sprintf("%s may be destroyed, unless Belay can still set the reclaim policy to Retain; kubectl get rpol -o wide says what keeps it from that", disks(pending)))
	}
	if len(protected) > 0 {
		warnings = append(warnings, fmt.Sprintf("%s will be kept while protected; belay restore brings a claim back, and the label %s=true on its volume lets it expire",
			disks(protected), v1alpha1.LabelAllowDelete))
	}
	for _, keptFor := range slices.Sorted(maps.Keys(kept)) {
		warnings = append(warnings, fmt.Sprintf("%s will be kept for %s, and then destroyed; belay restore brings a claim back, and the annotation %s=true on the claim or its volume keeps it for good",
			disks(kept[keptFor]), recovery.Span(keptFor), v1alpha1.AnnotationKeep))
	}
	return warnings
}

func takenObjects(deletion *graph.Deletion) (objects []*object.Object) {
	for _, taken := range deletion.All() {
		objects = append(objects, taken.Object)
	}
	return objects
}
