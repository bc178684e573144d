package inventory

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/go-logr/logr"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"

	"belay.dev/belay/internal/kube"
	"belay.dev/belay/internal/orphaning"
	"belay.dev/belay/policy/object"
)

// mirror is the [kube.Mirror] that joins one feed to its store.
type mirror struct {
	inv   *Inventory
	store *store
	feed  *feed
	// listed carries a list's objects to Replace, already trimmed.
	listed []*object.Object
	labels labelSets
	// once says that the mirror makes one list for a command, which forecasts what a running Belay does.
	once bool
}

func (m *mirror) run(ctx context.Context) {
	const longestPause = 4 * time.Second
	kind := m.store.kind.String()
	kube.Reflect(logr.NewContext(ctx, logr.FromContextOrDiscard(ctx).WithValues("kind", kind)), kind, m.inv.Operators.Tap(ctx, m.feed.resource, m), longestPause)
}

func (m *mirror) List(ctx context.Context) (string, error) {
	return m.ListShowing(ctx, func(*metav1.ObjectMeta) {})
}

func (m *mirror) ListShowing(ctx context.Context, show func(*metav1.ObjectMeta)) (string, error) {
	m.listed = nil
	var cascading []*object.Object
	version, err := m.inv.api.Each(ctx, m.feed.resource, "", metav1.ListOptions{}, func(meta *metav1.ObjectMeta) {
		show(meta)
		if !m.feed.keys.Wants(meta.Labels) {
			return
		}
		o := m.trim(meta)
		m.listed = append(m.listed, o)
		if o.Terminating() && o.Owning() {
			cascading = append(cascading, object.NewObject(o.Kind, meta))
		}
	})
	if err == nil && !m.once {
		// A list doesn't show how a deletion began. Belay's finalizer has the orphaning webhook record that, where it is called.
		var witnessed map[types.UID]bool
		witnessed, err = orphaning.Witnessed(ctx, m.inv.api, m.feed.resource.GroupResource(), cascading)
		for _, o := range m.listed {
			o.DeletionUnseen = o.Terminating() && !witnessed[o.UID]
		}
	}
	if err != nil {
		m.report(fmt.Errorf("it can't be listed: %w", err))
	}
	return version, err
}

func (m *mirror) Watch(ctx context.Context, opts metav1.ListOptions) (watch.Interface, error) {
	// A watch lasts for minutes, but its answer must begin in good time.
	reported := make(chan struct{})
	silence := time.AfterFunc(kube.RequestTimeout, func() {
		defer close(reported)
		m.report(fmt.Errorf("it can't be watched: %w", context.DeadlineExceeded))
	})
	w, err := m.inv.api.Metadata.Resource(m.feed.resource).Watch(ctx, opts)
	if !silence.Stop() {
		// Its report must not come after the one below, which would leave a healthy kind marked as unreadable.
		<-reported
	}
	switch {
	case err == nil:
		m.report(nil)
	case !apierrors.IsResourceExpired(err):
		m.report(fmt.Errorf("it can't be watched: %w", err))
	}
	return w, err
}

func (m *mirror) report(err error) {
	changed := false
	m.apply(func() []change {
		was := m.store.err
		m.store.err, changed = err, (was == nil) != (err == nil) || errors.Is(was, ErrSyncing)
		return nil
	})
	if changed {
		m.inv.announceReset()
	}
}

// apply changes the store, unless another feed has taken over.
func (m *mirror) apply(write func() []change) {
	var changes []change
	m.inv.mu.Lock()
	if m.store.feed == m.feed {
		changes = write()
	}
	m.inv.mu.Unlock()
	m.inv.announce(changes...)
}

func (m *mirror) trim(meta *metav1.ObjectMeta) *object.Object {
	o := trim(m.store.kind, meta, m.feed.keys)
	o.Labels = m.labels.share(o.Labels)
	return o
}

func (m *mirror) Add(item any) error {
	meta := &item.(*metav1.PartialObjectMetadata).ObjectMeta
	if !m.feed.keys.Wants(meta.Labels) {
		// It may have had the label until now. A kind of owner is never watched in part, so this leaves no tombstone.
		m.remove(meta.UID, nil)
		return nil
	}
	o := m.trim(meta)
	m.apply(func() []change { return m.inv.put(m.store, o) })
	return nil
}

func (m *mirror) Update(item any) error { return m.Add(item) }

func (m *mirror) Delete(item any) error {
	last := m.trim(&item.(*metav1.PartialObjectMetadata).ObjectMeta)
	m.remove(last.UID, last)
	return nil
}

func (m *mirror) remove(uid types.UID, last *object.Object) {
	m.apply(func() []change {
		if e := m.store.byUID[uid]; e != nil {
			return []change{m.inv.remove(m.store, e, last)}
		}
		return nil
	})
}

func (m *mirror) Replace([]any, string) error {
	m.apply(func() []change {
		m.store.err = nil
		return m.inv.replace(m.store, m.listed)
	})
	m.listed = nil
	m.inv.announceReset()
	return nil
}

func (m *mirror) Resync() error { return nil }
