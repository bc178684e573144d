package operator

import (
	"context"
	"errors"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"

	"belay.dev/belay/internal/kube"
)

// Tap has the census count a resource from a watch that the inventory runs anyway, until the context ends.
// The API server then lists each of those objects, and sends each change, once instead of twice.
func (d *Directory) Tap(ctx context.Context, resource schema.GroupVersionResource, tapped TappedMirror) kube.Mirror {
	m := &censusMirror{Directory: d, ctx: ctx, resource: resource, kind: newKindCensus(true)}
	d.census.mu.Lock()
	defer d.census.mu.Unlock()
	d.census.taps[resource] = m
	context.AfterFunc(ctx, func() {
		d.census.mu.Lock()
		defer d.census.mu.Unlock()
		if d.census.taps[resource] == m {
			delete(d.census.taps, resource)
		}
	})
	return &tap{tapped, m}
}

// TappedMirror is a mirror of the metadata of all a resource's objects.
type TappedMirror interface {
	kube.Mirror
	// ListShowing is List, and also shows each object to a function.
	ListShowing(context.Context, func(*metav1.ObjectMeta)) (string, error)
}

// tapOn returns a resource's tap, if it has one, and says whether that has ended its first list, well or not.
func (c *census) tapOn(resource schema.GroupVersionResource) (_ *censusMirror, answered bool) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	m := c.taps[resource]
	return m, m != nil && !errors.Is(m.kind.err, ErrCounting)
}

// tap passes what one reflector reads to two mirrors.
type tap struct {
	TappedMirror
	census *censusMirror
}

func (t *tap) List(ctx context.Context) (string, error) {
	return t.census.list(ctx, t.ListShowing)
}

func (t *tap) Watch(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
	w, err := t.TappedMirror.Watch(ctx, options)
	t.census.watching(ctx, err)
	return w, err
}

func (t *tap) Add(item any) error { return errors.Join(t.census.Add(item), t.TappedMirror.Add(item)) }

func (t *tap) Update(item any) error {
	return errors.Join(t.census.Update(item), t.TappedMirror.Update(item))
}

func (t *tap) Delete(item any) error {
	return errors.Join(t.census.Delete(item), t.TappedMirror.Delete(item))
}

func (t *tap) Replace(items []any, version string) error {
	return errors.Join(t.census.Replace(items, version), t.TappedMirror.Replace(items, version))
}
