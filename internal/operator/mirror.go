package operator

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/go-logr/logr"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"

	"belay.dev/belay/internal/kube"
)

// mirror keeps the records of one kind.
type mirror struct {
	endpoint endpoint
	// announce is called when an object has come or gone.
	announce func()
	// answered is closed once the first list has ended, well or not.
	answered chan struct{}
	answer   sync.Once
	// listed carries a list's records to Replace. It and shared belong to the reflector's goroutine.
	listed map[types.UID]*Record
	shared sharedFields

	mu      sync.Mutex
	records map[types.UID]*Record
	// sorted is nil after a change.
	sorted []*Record
	// version counts the changes.
	version uint64
	err     error
}

func newMirror(e endpoint, announce func()) *mirror {
	return &mirror{endpoint: e, announce: announce, answered: make(chan struct{})}
}

func (m *mirror) run(ctx context.Context) {
	runReflector(ctx, m.endpoint.resource.Resource, m)
	m.report(errors.New("its watch has ended"))
}

// runReflector logs nothing, since a kind that can't be followed shows in the policy's status.
func runReflector(ctx context.Context, name string, m kube.Mirror) {
	const longestPause = 20 * time.Second
	kube.Reflect(logr.NewContext(ctx, logr.Discard()), name, m, longestPause)
}

// snapshot waits for the first list. It fails while the kind can't be followed, since the records may then be stale.
func (m *mirror) snapshot(ctx context.Context) ([]*Record, uint64, error) {
	select {
	case <-m.answered:
	case <-ctx.Done():
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.err != nil {
		return nil, 0, fmt.Errorf("following %s: %w", m.endpoint.resource.GroupResource(), m.err)
	}
	// A review whose time was used up by slow reads still gets what is in memory.
	if m.records == nil {
		return nil, 0, fmt.Errorf("listing %s: %w", m.endpoint.resource.GroupResource(), ctx.Err())
	}
	if m.sorted == nil {
		m.sorted = slices.SortedFunc(maps.Values(m.records), compareRecords)
	}
	return m.sorted, m.version, nil
}

func (m *mirror) List(ctx context.Context) (string, error) {
	m.listed = map[types.UID]*Record{}
	version, err := m.endpoint.each(ctx, "", metav1.ListOptions{}, func(r *Record) { m.listed[r.UID] = m.shared.share(r) })
	if err != nil {
		m.report(err)
	}
	return version, err
}

func (m *mirror) Watch(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
	w, err := m.endpoint.watch(ctx, options)
	if !apierrors.IsResourceExpired(err) {
		m.report(err)
	}
	return w, err
}

func (m *mirror) report(err error) {
	m.mu.Lock()
	m.err = err
	m.mu.Unlock()
	m.answer.Do(func() { close(m.answered) })
}

func (m *mirror) change(apply func()) {
	m.mu.Lock()
	before := len(m.records)
	apply()
	m.sorted = nil
	m.version++
	after := len(m.records)
	m.mu.Unlock()
	if before != after {
		m.announce()
	}
}

func (m *mirror) Add(item any) error {
	r := m.shared.share(NewRecord(item.(runtime.Object)))
	m.change(func() { m.records[r.UID] = r })
	return nil
}

func (m *mirror) Update(item any) error { return m.Add(item) }

func (m *mirror) Delete(item any) error {
	gone, err := meta.Accessor(item)
	if err == nil {
		m.change(func() { delete(m.records, gone.GetUID()) })
	}
	return err
}

func (m *mirror) Replace([]any, string) error {
	m.change(func() { m.records, m.listed = m.listed, nil })
	m.report(nil)
	return nil
}

func (m *mirror) Resync() error { return nil }
