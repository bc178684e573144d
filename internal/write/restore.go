package write

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"belay.dev/belay/policy/object"
)

// Claims is where PersistentVolumeClaims are served.
var Claims = corev1.SchemeGroupVersion.WithResource("persistentvolumeclaims")

// CreateNamespace makes the namespace of a claim that is being restored.
func (w *Writer) CreateNamespace(ctx context.Context, namespace *corev1.Namespace) error {
	return w.create(ctx, corev1.SchemeGroupVersion.WithResource("namespaces"), object.KindNamespace.Kind, namespace)
}

// CreateClaim makes a claim that is being restored.
func (w *Writer) CreateClaim(ctx context.Context, claim *corev1.PersistentVolumeClaim) error {
	return w.create(ctx, Claims, object.KindClaim.Kind, claim)
}

// DryRunCreateClaim asks whether CreateClaim would pass.
func (w *Writer) DryRunCreateClaim(ctx context.Context, claim *corev1.PersistentVolumeClaim) error {
	return w.create(ctx, Claims, object.KindClaim.Kind, claim, metav1.DryRunAll)
}

// DeleteClaimInTheWay deletes exactly that version of a claim, so that a restored one can have its name.
func (w *Writer) DeleteClaimInTheWay(ctx context.Context, claim *corev1.PersistentVolumeClaim) error {
	_, err := w.deleteVersion(ctx, Claims, object.NewObject(object.KindClaim, &claim.ObjectMeta), Cause{Trigger: Request, Reason: "a restored claim takes its place"})
	return err
}

func (w *Writer) create(ctx context.Context, resource schema.GroupVersionResource, kind string, o metav1.Object, dryRun ...string) error {
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(o)
	if err != nil {
		return err
	}
	whole := &unstructured.Unstructured{Object: content}
	whole.SetGroupVersionKind(resource.GroupVersion().WithKind(kind))
	return w.request(ctx, func(ctx context.Context) error {
		// Belay's stamp webhook passes over writes under FieldManager.
		_, err := w.api.Dynamic.Resource(resource).Namespace(o.GetNamespace()).Create(ctx, whole, metav1.CreateOptions{FieldManager: "belay-restore", DryRun: dryRun})
		return err
	})
}
