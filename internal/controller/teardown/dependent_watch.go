package teardown

import (
	"context"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"

	"belay.dev/belay/policy"
)

// dependentWatch is a watch on one dependent.
type dependentWatch struct {
	on   *policy.Object
	ctx  context.Context
	stop context.CancelFunc
}

func (h *hold) stopWatching() {
	if h.watching != nil {
		h.watching.stop()
		h.watching = nil
	}
}

// watch wakes a hold when a dependent's finalizers change or it goes.
func (c *controller) watch(ctx context.Context, h *hold, resource schema.GroupVersionResource, dependent *policy.Object) {
	if s := h.watching; s != nil && s.ctx.Err() == nil && s.on.UID == dependent.UID && slices.Equal(s.on.Finalizers, dependent.Finalizers) {
		return
	}
	h.stopWatching()
	s := &dependentWatch{on: dependent}
	s.ctx, s.stop = context.WithCancel(ctx)
	h.watching = s
	go func() {
		if !c.changes(s.ctx, resource, dependent) {
			select {
			case <-s.ctx.Done():
				return
			case <-time.After(longestPause):
			}
		}
		s.stop()
		h.woken.Store(true)
		c.poke()
	}()
}

// changes waits until the dependent changes, and is false if the watch fails first.
func (c *controller) changes(ctx context.Context, resource schema.GroupVersionResource, dependent *policy.Object) bool {
	api := c.inv.API()
	w, err := api.Metadata.Resource(resource).Namespace(dependent.Namespace).
		Watch(ctx, metav1.ListOptions{FieldSelector: fields.OneTermEqualSelector("metadata.name", dependent.Name).String()})
	if err != nil {
		return false
	}
	defer w.Stop()
	// The watch says nothing of an object that went before it began.
	if live, err := api.Get(ctx, resource, dependent.Ref); err != nil || live == nil {
		return err == nil
	}
	for event := range w.ResultChan() {
		o, ok := event.Object.(*metav1.PartialObjectMetadata)
		if !ok {
			return false
		}
		if event.Type == watch.Deleted || !slices.Equal(o.Finalizers, dependent.Finalizers) {
			return true
		}
	}
	return false
}
