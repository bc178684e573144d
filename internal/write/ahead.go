package write

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/util/retry"

	"belay.dev/belay/internal/helm"
	"belay.dev/belay/internal/kube"
	"belay.dev/belay/policy/object"
)

// DeleteAhead makes a delete that a Helm uninstall is about to make, with Helm's propagation policy.
// The writer should act as Helm's user. Reads confirms that the object is still the same one, and still the release's.
func (w *Writer) DeleteAhead(ctx context.Context, reads *kube.Client, resource schema.GroupVersionResource, o *object.Object, propagation metav1.DeletionPropagation, cause Cause) error {
	release, _ := helm.ReleaseOf(o)
	return retry.RetryOnConflict(retry.DefaultRetry, func() error {
		live, err := reads.Get(ctx, resource, o.Ref)
		if live == nil || live.UID != o.UID || live.Terminating() {
			return err
		}
		if now, _ := helm.ReleaseOf(live); now != release {
			return nil
		}
		opts := metav1.DeleteOptions{Preconditions: &metav1.Preconditions{UID: &live.UID, ResourceVersion: &live.ResourceVersion}}
		if propagation != "" {
			opts.PropagationPolicy = &propagation
		}
		_, err = w.delete(ctx, resource, live, opts, cause)
		return err
	})
}
