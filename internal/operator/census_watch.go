package operator

import (
	"context"
	"maps"
	"slices"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"

	"belay.dev/belay/policy/object"
)

// concurrentLists bounds the pages that are in memory at once.
const concurrentLists = 4

// follower keeps one watch for each kind. It belongs to the goroutine that runs the directory.
type follower struct {
	*Directory
	watches map[schema.GroupKind]kindWatch
	listing chan struct{}
}

type kindWatch struct {
	resource schema.GroupVersionResource
	stop     context.CancelFunc
}

// follow brings the watches in line with the kinds. With nil it ends them all.
func (f *follower) follow(ctx context.Context, kinds object.Kinds) {
	counted := map[schema.GroupKind]*kindCensus{}
	f.census.mu.RLock()
	maps.Copy(counted, f.census.kinds)
	first := f.census.kinds == nil
	f.census.mu.RUnlock()
	for kind, w := range f.watches {
		if kinds[kind].Resource != w.resource {
			w.stop()
			delete(f.watches, kind)
			delete(counted, kind)
		}
	}

	for _, kind := range object.SortKinds(slices.Collect(maps.Keys(kinds))) {
		served := kinds[kind]
		_, watched := f.watches[kind]
		if watched || served.Unwatchable || uncounted(kind, served) {
			continue
		}
		// A kind that comes later is new, and has no objects to speak of.
		counted[kind] = &kindCensus{cohorts: cohorts{}}
		if first {
			counted[kind].err = ErrCounting
		}
		watching, stop := context.WithCancel(ctx)
		f.watches[kind] = kindWatch{served.Resource, stop}
		m := &censusMirror{Directory: f.Directory, resource: served.Resource, kind: counted[kind], listing: f.listing}
		go runReflector(watching, kind.String(), m)
	}
	if kinds == nil {
		counted = nil
	}
	f.census.mu.Lock()
	changed := !maps.Equal(f.census.kinds, counted)
	f.census.kinds = counted
	if changed {
		f.census.sorted = nil
	}
	f.census.mu.Unlock()
	if changed {
		f.announce()
	}
}

// censusMirror feeds one kind's part of the census.
type censusMirror struct {
	*Directory
	resource schema.GroupVersionResource
	kind     *kindCensus
	listing  chan struct{}
	// listed carries what a list found to Replace.
	listed kindCensus
}

func (m *censusMirror) List(ctx context.Context) (string, error) {
	select {
	case m.listing <- struct{}{}:
		defer func() { <-m.listing }()
	case <-ctx.Done():
		return "", ctx.Err()
	}
	listed, version, err := m.listCohorts(ctx, m.resource)
	m.listed = listed
	if err != nil {
		m.report(ctx, err)
	}
	return version, err
}

func (d *Directory) listCohorts(ctx context.Context, resource schema.GroupVersionResource) (kindCensus, string, error) {
	listed := kindCensus{cohorts: cohorts{}, terminating: terminating{}}
	version, err := d.api.Each(ctx, resource, metav1.NamespaceAll, metav1.ListOptions{}, func(m *metav1.ObjectMeta) {
		listed.cohorts.put(m, m.Finalizers)
		listed.terminating.put(m)
		listed.objects++
	})
	return listed, version, err
}

func (m *censusMirror) Watch(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
	w, err := m.api.Metadata.Resource(m.resource).Watch(ctx, options)
	if !apierrors.IsResourceExpired(err) {
		m.report(ctx, err)
	}
	return w, err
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
	changed := apply()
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
		m.listed = kindCensus{}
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
		part := &kindCensus{}
		counted[kind] = part
		lists.Go(func() error {
			listed, _, err := d.listCohorts(ctx, served.Resource)
			listed.err = err
			*part = listed
			return nil
		})
	}
	_ = lists.Wait()
	d.census.mu.Lock()
	defer d.census.mu.Unlock()
	d.census.kinds, d.census.sorted = counted, nil
}
