package write

import (
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"belay.dev/belay/internal/kube"
	"belay.dev/belay/policy/object"
)

// DeleteRequested deletes an object because a person asked for that, as kubectl does by default. They
// agreed to the object, not to one version of it, so the request names only its UID. That the
// object has gone, or has been replaced by another of its name, is success.
func (w *Writer) DeleteRequested(ctx context.Context, resource schema.GroupVersionResource, o *object.Object) error {
	if err := w.askProtection(ctx, resource, o); err != nil {
		return err
	}
	err := w.sendDelete(ctx, resource, o.Ref, metav1.DeleteOptions{
		Preconditions: &metav1.Preconditions{UID: &o.UID}, PropagationPolicy: new(metav1.DeletePropagationBackground),
	})
	if kube.Gone(err, o.Ref) {
		return nil
	}
	if apierrors.IsConflict(err) && w.replacedOrGone(ctx, resource, o) {
		return nil
	}
	return err
}

func (w *Writer) replacedOrGone(ctx context.Context, resource schema.GroupVersionResource, o *object.Object) bool {
	live, err := w.api.Get(ctx, resource, o.Ref)
	if err != nil {
		return false
	}
	return live == nil || live.UID != o.UID
}

// DryRunDelete asks whether a delete would pass. It returns the API server's error as it is, since a webhook may refuse
// with any code. It is only for kinds that the API server serves itself: another server might carry a dry run out.
func (w *Writer) DryRunDelete(ctx context.Context, resource schema.GroupVersionResource, o *object.Object, propagation metav1.DeletionPropagation) error {
	return w.sendDelete(ctx, resource, o.Ref, metav1.DeleteOptions{
		Preconditions: &metav1.Preconditions{UID: &o.UID}, PropagationPolicy: &propagation, DryRun: []string{metav1.DryRunAll},
	})
}

// TryRequested is a dry run of DeleteRequested.
func (w *Writer) TryRequested(ctx context.Context, resource schema.GroupVersionResource, o *object.Object) error {
	return w.DryRunDelete(ctx, resource, o, metav1.DeletePropagationBackground)
}
