package write

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/retry"

	"belay.dev/belay/internal/kube"
	"belay.dev/belay/internal/write/change"
	"belay.dev/belay/policy/object"
)

// Changes carries out the operations of fixes that a person has agreed to. It is not safe for concurrent use.
type Changes struct {
	*Writer
	// created has the UID of each role and binding that it has made, since it revokes no other.
	created map[object.Ref]types.UID
}

// Changes starts with nothing done.
func (w *Writer) Changes() *Changes { return &Changes{Writer: w, created: map[object.Ref]types.UID{}} }

// Make carries one operation out. It fails for those that run another program.
func (c *Changes) Make(ctx context.Context, operation change.Operation) error {
	switch op := operation.(type) {
	case change.Delete:
		return eachTarget(op.Targets, func(t change.Target) error { return c.deleteTarget(ctx, t, op.Immediately) })
	case change.RemoveFinalizer:
		return eachTarget(op.Targets, func(t change.Target) error { return c.removeFinalizer(ctx, t, op.Finalizer) })
	case change.RemoveSpecFinalizer:
		return c.removeSpecFinalizer(ctx, op)
	case change.Patch:
		return c.patchTarget(ctx, op)
	case change.Label:
		return c.setKey(ctx, op.Target, "labels", op.Key, op.Value)
	case change.Annotate:
		return c.setKey(ctx, op.Target, "annotations", op.Key, op.Value)
	case change.ScaleUp:
		return c.scaleUp(ctx, op.Target)
	case change.Taint:
		return c.taint(ctx, op)
	case change.CreateAccount:
		return c.createAccount(ctx, op)
	case change.CreateRole:
		return c.createRole(ctx, op)
	case change.CreateBinding:
		return c.createBinding(ctx, op)
	case change.Revoke:
		return c.revoke(ctx, op)
	}
	return fmt.Errorf("%T is no request to the API server", operation)
}

// eachTarget is for what destroys something, and so acts on no object but the one that was examined.
func eachTarget(targets []change.Target, do func(change.Target) error) error {
	for _, t := range targets {
		if t.UID == "" {
			return fmt.Errorf("the UID of %s is not known", t.Ref)
		}
		if err := do(t); err != nil {
			return err
		}
	}
	return nil
}

func (c *Changes) deleteTarget(ctx context.Context, t change.Target, immediately bool) error {
	o := &object.Object{Ref: t.Ref, UID: t.UID}
	if !immediately {
		return c.DeleteRequested(ctx, t.Resource, o)
	}
	err := c.sendDelete(ctx, t.Resource, t.Ref, metav1.DeleteOptions{Preconditions: &metav1.Preconditions{UID: &t.UID}, GracePeriodSeconds: new(int64(0))})
	if err != nil && c.replacedOrGone(ctx, t.Resource, o) {
		return nil
	}
	return err
}

func (c *Changes) removeFinalizer(ctx context.Context, t change.Target, finalizer string) error {
	return retry.RetryOnConflict(retry.DefaultRetry, func() error {
		live, err := c.api.Get(ctx, t.Resource, t.Ref)
		switch {
		case live == nil || live.UID != t.UID || !live.HasFinalizer(finalizer):
			return err
		case !live.Terminating():
			return fmt.Errorf("%s is not being deleted, so it keeps its finalizer", t.Ref)
		}
		_, err = c.Patch(ctx, t.Resource, live, live.WithFinalizer(finalizer, false))
		return err
	})
}

// read decodes a whole object, and is false if there is none.
func read[T any](ctx context.Context, api *kube.Client, resource schema.GroupVersionResource, ref object.Ref, into *T) (bool, error) {
	whole, err := api.GetWhole(ctx, resource, ref.Namespace, ref.Name)
	if kube.Gone(err, ref) {
		return false, nil
	}
	if err != nil {
		return false, err
	}
	return true, runtime.DefaultUnstructuredConverter.FromUnstructured(whole.Object, into)
}

func (c *Changes) removeSpecFinalizer(ctx context.Context, op change.RemoveSpecFinalizer) error {
	namespaces, ref := corev1.SchemeGroupVersion.WithResource("namespaces"), object.NamespaceRef(op.Namespace.Name)
	return retry.RetryOnConflict(retry.DefaultRetry, func() error {
		var live corev1.Namespace
		if exists, err := read(ctx, c.api, namespaces, ref, &live); !exists || err != nil || live.UID != op.Namespace.UID {
			return err
		}
		body := change.RemoveSpecFinalizer{Namespace: &live, Finalizer: op.Finalizer}.Body()
		return c.request(ctx, func(ctx context.Context) error {
			return c.api.Request(http.MethodPut, namespaces, ref).SubResource("finalize").SetHeader("Content-Type", runtime.ContentTypeJSON).Body(body).Do(ctx).Error()
		})
	})
}

// patchTarget adds the target's UID to the patch. The API server refuses to change a UID, so that is a precondition.
func (c *Changes) patchTarget(ctx context.Context, op change.Patch) error {
	var fields object.Content
	if err := json.Unmarshal([]byte(op.Body), &fields); err != nil {
		return err
	}
	if op.Target.UID != "" {
		if err := unstructured.SetNestedField(fields, string(op.Target.UID), "metadata", "uid"); err != nil {
			return err
		}
	}
	body, err := json.Marshal(fields)
	if err != nil {
		return err
	}
	kind := types.StrategicMergePatchType
	if op.Merge {
		kind = types.MergePatchType
	}
	request := c.api.Request(http.MethodPatch, op.Target.Resource, op.Target.Ref).SetHeader("Content-Type", string(kind)).Body(body)
	if op.Subresource != "" {
		request.SubResource(op.Subresource)
	}
	return c.request(ctx, func(ctx context.Context) error { return request.Do(ctx).Error() })
}

func (c *Changes) setKey(ctx context.Context, t change.Target, field, key, value string) error {
	body, err := json.Marshal(map[string]map[string]map[string]string{"metadata": {field: {key: value}}})
	if err != nil {
		return err
	}
	return c.patchTarget(ctx, change.Patch{Target: t, Merge: true, Body: string(body)})
}

// scaleUp leaves alone a workload that someone has scaled up meanwhile, since one replica might be fewer.
func (c *Changes) scaleUp(ctx context.Context, t change.Target) error {
	return retry.RetryOnConflict(retry.DefaultRetry, func() error {
		live, err := c.api.GetWhole(ctx, t.Resource, t.Namespace, t.Name)
		if err != nil {
			return err
		}
		if replicas, _, _ := unstructured.NestedInt64(live.Object, "spec", "replicas"); replicas > 0 {
			return nil
		}
		body := fmt.Sprintf(`{"metadata":{"resourceVersion":%q},"spec":{"replicas":1}}`, live.GetResourceVersion())
		return c.patchTarget(ctx, change.Patch{Target: t, Merge: true, Subresource: "scale", Body: body})
	})
}

func (c *Changes) taint(ctx context.Context, op change.Taint) error {
	t := change.BuiltIn(kube.Ref{Kind: "Node", Name: op.Node}, "")
	return retry.RetryOnConflict(retry.DefaultRetry, func() error {
		var node corev1.Node
		exists, err := read(ctx, c.api, t.Resource, t.Ref, &node)
		switch {
		case err != nil:
			return err
		case !exists && op.Remove:
			return nil
		case !exists:
			return errors.New("the Node has gone")
		}
		taints := slices.DeleteFunc(node.Spec.Taints, func(taint corev1.Taint) bool { return taint.MatchTaint(&op.Taint) })
		if !op.Remove {
			taints = append(taints, op.Taint)
		}
		list, err := json.Marshal(taints)
		if err != nil {
			return err
		}
		return c.patchTarget(ctx, change.Patch{Target: t, Merge: true, Body: fmt.Sprintf(`{"metadata":{"resourceVersion":%q},"spec":{"taints":%s}}`, node.ResourceVersion, list)})
	})
}
