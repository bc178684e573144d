package inventory

import (
	"context"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"belay.dev/belay/internal/kube"
	"belay.dev/belay/policy/object"
)

// A watch that has failed is not tried again sooner than this.
const rewatchAfter = 30 * time.Second

// DependentWatch follows one of the dependents that a teardown waits for. The teardown waits for
// them all, so it can't end before that one has changed. Its zero value follows none.
type DependentWatch struct {
	on   *object.Object
	ctx  context.Context
	stop context.CancelFunc
}

// Follow calls wake once, when the dependent's finalizers change or it goes. It replaces any earlier watch.
func (w *DependentWatch) Follow(ctx context.Context, api *kube.Client, resource schema.GroupVersionResource, dependent *object.Object, wake func()) {
	if w.on != nil && w.ctx.Err() == nil && w.on.UID == dependent.UID && slices.Equal(w.on.Finalizers, dependent.Finalizers) {
		return
	}
	w.Stop()
	ctx, stop := context.WithCancel(ctx)
	w.on, w.ctx, w.stop = dependent, ctx, stop
	go func() {
		if !api.AwaitFinalizers(ctx, resource, dependent) {
			select {
			case <-ctx.Done():
				return
			case <-time.After(rewatchAfter):
			}
		}
		stop()
		wake()
	}()
}

// Stop ends the watch, if there is one.
func (w *DependentWatch) Stop() {
	if w.on != nil {
		w.stop()
		w.on = nil
	}
}
