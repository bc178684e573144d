package webhooks

import (
	"context"
	"maps"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"belay.dev/belay/internal/inventory"
	"belay.dev/belay/policy/v1alpha1"
)

// stamp turns a child's marks into stamps. It never refuses.
func stamp(ctx context.Context, view *inventory.View, req *request) (answer, error) {
	child := req.view(req.Object)
	if child == nil {
		return answer{}, malformed("the request has no object")
	}
	want, warnings := view.Set.Ownership.Admit(req.view(req.OldObject), child, &lookup{View: view, ctx: ctx, req: req})
	return answer{patch: patch(child, want), warnings: warnings}, nil
}

// orphaning records --cascade=orphan on an owner, in the update by which the collector erases the only other trace of it.
func orphaning(_ context.Context, _ *inventory.View, req *request) (answer, error) {
	old, owner := req.view(req.OldObject), req.view(req.Object)
	if old == nil || owner == nil {
		return answer{}, malformed("the request is not an update")
	}
	if !old.Terminating() || !old.HasFinalizer(metav1.FinalizerOrphanDependents) {
		return answer{}, nil
	}
	want := *owner
	want.Annotations = map[string]string{}
	maps.Copy(want.Annotations, owner.Annotations)
	want.Annotations[v1alpha1.AnnotationOrphaning] = string(old.UID)
	return answer{patch: patch(owner, &want)}, nil
}
