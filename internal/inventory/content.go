package inventory

import (
	"context"
	"fmt"

	"golang.org/x/sync/singleflight"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/utils/lru"

	"belay.dev/belay/internal/kube"
	"belay.dev/belay/policy/object"
)

// Enough for a thousand children to share one read of their owner, and at most some tens of megabytes.
const cachedContents = 32

// contents keeps the last few whole objects that expressions needed, by UID.
type contents struct {
	recent *lru.Cache
	flight *singleflight.Group
}

func newContents() contents { return contents{lru.New(cachedContents), &singleflight.Group{}} }

// Content implements object.Cluster.
func (v *View) Content(o *object.Object) (object.Content, error) {
	c := v.inv.contents
	var last *unstructured.Unstructured
	if cached, ok := c.recent.Get(o.UID); ok {
		if last = cached.(*unstructured.Unstructured); last.GetResourceVersion() == o.ResourceVersion {
			return last.Object, nil
		}
	}
	result, err, _ := c.flight.Do(string(o.UID)+"/"+o.ResourceVersion, func() (any, error) { return v.whole(o) })
	if err != nil {
		return nil, fmt.Errorf("reading %s: %w", o.Ref, err)
	}
	if whole := result.(*unstructured.Unstructured); whole != nil {
		c.recent.Add(o.UID, whole)
		return whole.Object, nil
	}
	if last != nil && last.GetDeletionTimestamp() != nil {
		return last.Object, nil
	}
	return nil, nil
}

// whole reads an object, or returns nil if it is gone.
func (v *View) whole(o *object.Object) (*unstructured.Unstructured, error) {
	served, err := v.Served(o.Kind)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(v.ctx, kube.RequestTimeout)
	defer cancel()
	whole, err := v.inv.api.GetWhole(ctx, served.Resource, o.Namespace, o.Name)
	switch {
	case kube.Gone(err, o.Ref):
		return nil, nil
	case err != nil:
		return nil, err
	case whole.GetUID() != o.UID:
		return nil, nil
	}
	whole.SetManagedFields(nil)
	return whole, nil
}
