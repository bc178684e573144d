package kube

import (
	"context"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"

	"belay.dev/belay/policy/object"
)

// AwaitFinalizers waits until an object goes or its finalizers change, and is false if the watch fails first.
func (c *Client) AwaitFinalizers(ctx context.Context, resource schema.GroupVersionResource, awaited *object.Object) bool {
	w, err := c.Metadata.Resource(resource).Namespace(awaited.Namespace).
		Watch(ctx, metav1.ListOptions{FieldSelector: fields.OneTermEqualSelector("metadata.name", awaited.Name).String()})
	if err != nil {
		return false
	}
	defer w.Stop()
	// The watch says nothing of an object that went before it began.
	if live, err := c.Get(ctx, resource, awaited.Ref); err != nil || live == nil || live.UID != awaited.UID || !slices.Equal(live.Finalizers, awaited.Finalizers) {
		return err == nil
	}
	for event := range w.ResultChan() {
		o, ok := event.Object.(*metav1.PartialObjectMetadata)
		if !ok {
			return false
		}
		if event.Type == watch.Deleted || !slices.Equal(o.Finalizers, awaited.Finalizers) {
			return true
		}
	}
	return false
}
