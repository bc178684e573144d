package operators

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"belay.dev/belay/e2e/internal/cluster"
)

// Sharer adds each Widget's spec.key, and an ownerReference, to one ConfigMap.
// Its flaw: it leaves the rest to the garbage collector, which knows nothing of keys.
type Sharer struct {
	ConfigMap client.ObjectKey
}

// Pass adds the keys that are missing.
func (s Sharer) Pass(ctx context.Context, c client.Client) error {
	shared := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: s.ConfigMap.Namespace, Name: s.ConfigMap.Name}}
	if err := client.IgnoreNotFound(c.Get(ctx, s.ConfigMap, shared)); err != nil {
		return err
	}
	return each(ctx, c, cluster.Widget, client.InNamespace(shared.Namespace), func(widget *unstructured.Unstructured) error {
		key, _, err := unstructured.NestedString(widget.Object, "spec", "key")
		if _, present := shared.Data[key]; err != nil || present || widget.GetDeletionTimestamp() != nil {
			return err
		}
		if err := controllerutil.SetOwnerReference(widget, shared, c.Scheme(), controllerutil.WithBlockOwnerDeletion(true)); err != nil {
			return err
		}
		if shared.UID == "" {
			shared.Data = map[string]string{key: widget.GetName()}
			return c.Create(ctx, shared)
		}
		shared.Data[key] = widget.GetName()
		return c.Update(ctx, shared)
	})
}
