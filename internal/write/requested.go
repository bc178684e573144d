package write

import (
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"belay.dev/belay/internal/kube"
	"belay.dev/belay/policy"
)

// DeleteRequested deletes an object because a person asked for that, as kubectl does by default. They
// agreed to the object, not to one version of it, so the request names only its UID. That the
// object has gone, or has been replaced by another of its name, is success.
func (w *Writer) DeleteRequested(ctx context.Context, resource schema.GroupVersionResource, o *policy.Object) error {
	return w.deleteRequested(ctx, resource, o, nil)
}

// TryRequested is a dry run of DeleteRequested. It is only for kinds that the API server
// serves itself, since another server might ignore that it is a dry run.
func (w *Writer) TryRequested(ctx context.Context, resource schema.GroupVersionResource, o *policy.Object) error {
	return w.deleteRequested(ctx, resource, o, []string{metav1.DryRunAll})
}

func (w *Writer) deleteRequested(ctx context.Context, resource schema.GroupVersionResource, o *policy.Object, dryRun []string) error {
	opts := metav1.DeleteOptions{
		Preconditions: &metav1.Preconditions{UID: &o.UID}, PropagationPolicy: new(metav1.DeletePropagationBackground), DryRun: dryRun,
	}
	err := w.request(ctx, func(ctx context.Context) error {
		return w.api.Metadata.Resource(resource).Namespace(o.Namespace).Delete(ctx, o.Name, opts)
	})
	if dryRun != nil {
		// A webhook may refuse with any code, so here nothing but success will do.
		return err
	}
	if kube.Gone(err, o.Ref) {
		return nil
	}
	if apierrors.IsConflict(err) {
		if live, getErr := w.api.Get(ctx, resource, o.Ref); getErr == nil && (live == nil || live.UID != o.UID) {
			return nil
		}
	}
	return err
}
