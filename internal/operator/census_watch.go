package operator

import (
	"context"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
)

// concurrentLists bounds the pages that are in memory at once.
const concurrentLists = 4

// censusMirror feeds one kind's part of the census.
type censusMirror struct {
	*Directory
	// Once ctx has ended, another mirror may feed the same part, and this one changes nothing.
	ctx      context.Context
	resource schema.GroupVersionResource
	kind     *kindCensus
	// listed carries what a list found to Replace.
	listed *kindCensus
}

// censusWatch is a watch of the census's own.
type censusWatch struct {
	*censusMirror
	listing chan struct{}
}

func (w *censusWatch) List(ctx context.Context) (string, error) {
	select {
	case w.listing <- struct{}{}:
		defer func() { <-w.listing }()
	case <-ctx.Done():
		return "", ctx.Err()
	}
	return w.list(ctx, func(ctx context.Context, visit func(*metav1.ObjectMeta)) (string, error) {
		return w.api.Each(ctx, w.resource, metav1.NamespaceAll, metav1.ListOptions{}, visit)
	})
}

func (w *censusWatch) Watch(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
	events, err := w.api.Metadata.Resource(w.resource).Watch(ctx, options)
	w.watching(ctx, err)
	return events, err
}

func (m *censusMirror) list(ctx context.Context, each func(context.Context, func(*metav1.ObjectMeta)) (string, error)) (string, error) {
	m.listed = newKindCensus(false)
	version, err := each(ctx, m.listed.add)
	if err != nil {
		m.report(ctx, err)
	}
	return version, err
}

// watching takes the outcome of the start of a watch.
func (m *censusMirror) watching(ctx context.Context, err error) {
	if !apierrors.IsResourceExpired(err) {
		m.report(ctx, err)
	}
}

func (m *censusMirror) report(ctx context.Context, err error) {
	// Discovery tells a moment later that a CRD has gone.
	withdrawn := err != nil && m.api.IgnoreUndefined(ctx, m.resource, err) == nil
	m.change(func() bool {
		if withdrawn {
			m.kind.cohorts, m.kind.objects, m.kind.err = cohorts{}, 0, nil
			return true
		}
		was := m.kind.err
		m.kind.err = err
		return was != nil || err != nil
	})
}

func (m *censusMirror) change(apply func() (changed bool)) {
	m.census.mu.Lock()
	changed := m.ctx.Err() == nil && apply()
	m.kind.everFinalized = m.kind.everFinalized || len(m.kind.cohorts) > 0
	if changed {
		m.census.sorted = nil
	}
	m.census.mu.Unlock()
	if changed {
		m.announce()
	}
}

func (m *censusMirror) Add(item any) error {
	m.put(item.(*metav1.PartialObjectMetadata), 1)
	return nil
}

func (m *censusMirror) Update(item any) error {
	m.put(item.(*metav1.PartialObjectMetadata), 0)
	return nil
}

func (m *censusMirror) put(o *metav1.PartialObjectMetadata, added int) {
	m.change(func() bool {
		m.kind.objects += added
		m.kind.terminating.put(&o.ObjectMeta)
		return m.kind.cohorts.put(&o.ObjectMeta, o.Finalizers)
	})
}

func (m *censusMirror) Delete(item any) error {
	o := item.(*metav1.PartialObjectMetadata)
	m.change(func() bool {
		m.kind.objects--
		delete(m.kind.terminating, o.UID)
		return m.kind.cohorts.put(&o.ObjectMeta, nil)
	})
	return nil
}

func (m *censusMirror) Replace([]any, string) error {
	m.change(func() bool {
		m.kind.cohorts, m.kind.terminating = m.listed.cohorts, m.listed.terminating
		m.kind.objects, m.kind.err = m.listed.objects, nil
		m.listed = nil
		return true
	})
	return nil
}

func (m *censusMirror) Resync() error { return nil }

// count fills the census once, for a command.
func (d *Directory) count(ctx context.Context) {
	counted := map[schema.GroupKind]*kindCensus{}
	var lists errgroup.Group
	lists.SetLimit(concurrentLists)
	for kind, served := range d.kinds() {
		if uncounted(kind, served) {
			continue
		}
		part := newKindCensus(false)
		counted[kind] = part
		lists.Go(func() error {
			_, part.err = d.api.Each(ctx, served.Resource, metav1.NamespaceAll, metav1.ListOptions{}, part.add)
			return nil
		})
	}
	_ = lists.Wait()
	d.census.mu.Lock()
	defer d.census.mu.Unlock()
	d.census.kinds, d.census.sorted = counted, nil
}
