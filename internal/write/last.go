package write

import (
	"context"

	jsonpatch "github.com/evanphx/json-patch/v5"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"belay.dev/belay/policy/object"
)

// removesLastFinalizer says that the API server may answer a patch by deleting the object.
//
// For a PATCH it checks the preconditions and then deletes by name, which takes an object that has replaced
// this one in between. For a PUT it checks the UID in the deletion too.
func (p *mergePatch) removesLastFinalizer(o *object.Object) bool {
	return o.Terminating() && p.Metadata.Finalizers != nil && len(*p.Metadata.Finalizers) == 0
}

// put sends the result of a merge patch as a whole object, and returns the new resourceVersion.
// The UID and resourceVersion are the patch's, not those that it reads.
func (w *Writer) put(ctx context.Context, resource schema.GroupVersionResource, ref object.Ref, patch []byte, subresource []string) (string, error) {
	client := w.api.Dynamic.Resource(resource).Namespace(ref.Namespace)
	whole, err := client.Get(ctx, ref.Name, metav1.GetOptions{})
	if err != nil {
		return "", err
	}
	body, err := whole.MarshalJSON()
	if err != nil {
		return "", err
	}
	if body, err = jsonpatch.MergePatch(body, patch); err != nil {
		return "", err
	}
	if err := whole.UnmarshalJSON(body); err != nil {
		return "", err
	}
	if whole, err = client.Update(ctx, whole, metav1.UpdateOptions{FieldManager: FieldManager}, subresource...); err != nil {
		return "", err
	}
	return whole.GetResourceVersion(), nil
}

// refused says that a PUT would fail again, where a PATCH might pass. The object must not be stuck for that.
func refused(err error) bool {
	return apierrors.IsForbidden(err) || apierrors.IsMethodNotSupported(err) || apierrors.IsRequestEntityTooLargeError(err) ||
		apierrors.IsBadRequest(err) || apierrors.IsInvalid(err)
}
