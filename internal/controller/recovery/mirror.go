package recovery

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/internal/inventory"
	"belay.dev/belay/internal/kube"
)

const pageSize = 250

// source is the part of a typed client that a mirror reads.
type source[List runtime.Object] interface {
	List(context.Context, metav1.ListOptions) (List, error)
	Watch(context.Context, metav1.ListOptions) (watch.Interface, error)
}

// eachListed visits every object of a kind, a page at a time, and returns the list's resourceVersion.
func eachListed[Object client.Object, List client.ObjectList](ctx context.Context, from source[List], visit func(Object)) (string, error) {
	for opts := (metav1.ListOptions{Limit: pageSize}); ; {
		bounded, cancel := context.WithTimeout(ctx, kube.RequestTimeout)
		page, err := from.List(bounded, opts)
		cancel()
		if err != nil {
			return "", err
		}
		err = meta.EachListItem(page, func(item runtime.Object) error {
			visit(item.(Object))
			return nil
		})
		opts.Continue = page.GetContinue()
		if err != nil || opts.Continue == "" {
			return page.GetResourceVersion(), err
		}
	}
}

// mirror is a [kube.Mirror] that keeps a small summary of each object of one kind.
type mirror[Object client.Object, List client.ObjectList, Summary any] struct {
	// name is the kind's, in the plural.
	name      string
	from      source[List]
	summarize func(Object) *Summary
	// groupOf may be nil. It gives the key by which inGroup finds an object.
	groupOf func(*Summary) string
	// changed gets an object's previous and present summary. The last is nil if the object has gone.
	changed func(o Object, old, now *Summary)
	// reset is called after each list, and when the kind becomes readable or unreadable.
	reset func()

	// listed carries a list's summaries to Replace.
	listed map[types.NamespacedName]*Summary

	mu      sync.RWMutex
	objects map[types.NamespacedName]*Summary
	groups  map[string][]*Summary
	err     error
}

func (m *mirror[Object, List, Summary]) run(ctx context.Context) {
	const longestPause = 4 * time.Second
	kube.Reflect(ctx, m.name, m, longestPause)
}

func (m *mirror[Object, List, Summary]) List(ctx context.Context) (string, error) {
	m.listed = map[types.NamespacedName]*Summary{}
	version, err := eachListed(ctx, m.from, func(o Object) { m.listed[client.ObjectKeyFromObject(o)] = m.summarize(o) })
	if err != nil {
		m.report(fmt.Errorf("%s can't be listed: %w", m.name, err))
	}
	return version, err
}

func (m *mirror[Object, List, Summary]) Watch(ctx context.Context, opts metav1.ListOptions) (watch.Interface, error) {
	w, err := m.from.Watch(ctx, opts)
	switch {
	case err == nil:
		m.report(nil)
	case !apierrors.IsResourceExpired(err):
		m.report(fmt.Errorf("%s can't be watched: %w", m.name, err))
	}
	return w, err
}

func (m *mirror[Object, List, Summary]) report(err error) {
	m.mu.Lock()
	changed := (m.err == nil) != (err == nil)
	m.err = err
	m.mu.Unlock()
	if changed {
		m.reset()
	}
}

// problem says why the objects aren't known, or is nil.
func (m *mirror[Object, List, Summary]) problem() error {
	m.mu.RLock()
	defer m.mu.RUnlock()
	if m.objects == nil && m.err == nil {
		return inventory.ErrSyncing
	}
	return m.err
}

func (m *mirror[Object, List, Summary]) get(key types.NamespacedName) *Summary {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return m.objects[key]
}

func (m *mirror[Object, List, Summary]) all() map[types.NamespacedName]*Summary {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return maps.Clone(m.objects)
}

func (m *mirror[Object, List, Summary]) inGroup(key string) []*Summary {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return slices.Clone(m.groups[key])
}

func (m *mirror[Object, List, Summary]) inNamespace(namespace string) (found []*Summary) {
	m.mu.RLock()
	defer m.mu.RUnlock()
	for key, summary := range m.objects {
		if key.Namespace == namespace {
			found = append(found, summary)
		}
	}
	return found
}

func (m *mirror[Object, List, Summary]) put(o Object, now *Summary) {
	key := client.ObjectKeyFromObject(o)
	m.mu.Lock()
	old := m.objects[key]
	if now == nil {
		delete(m.objects, key)
	} else {
		m.objects[key] = now
	}
	m.regroup(old, now)
	m.mu.Unlock()
	m.changed(o, old, now)
}

// regroup puts one summary in another's place. Either may be nil. The caller holds the lock.
func (m *mirror[Object, List, Summary]) regroup(old, now *Summary) {
	if m.groupOf == nil {
		return
	}
	if old != nil {
		key := m.groupOf(old)
		m.groups[key] = slices.DeleteFunc(m.groups[key], func(s *Summary) bool { return s == old })
		if len(m.groups[key]) == 0 {
			delete(m.groups, key)
		}
	}
	if now != nil {
		key := m.groupOf(now)
		m.groups[key] = append(m.groups[key], now)
	}
}

func (m *mirror[Object, List, Summary]) Add(item any) error {
	m.put(item.(Object), m.summarize(item.(Object)))
	return nil
}

func (m *mirror[Object, List, Summary]) Update(item any) error { return m.Add(item) }

func (m *mirror[Object, List, Summary]) Delete(item any) error {
	m.put(item.(Object), nil)
	return nil
}

func (m *mirror[Object, List, Summary]) Replace([]any, string) error {
	m.mu.Lock()
	m.objects, m.listed, m.err = m.listed, nil, nil
	m.groups = map[string][]*Summary{}
	for _, summary := range m.objects {
		m.regroup(nil, summary)
	}
	m.mu.Unlock()
	m.reset()
	return nil
}

func (*mirror[Object, List, Summary]) Resync() error { return nil }
