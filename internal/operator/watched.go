package operator

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/singleflight"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/client-go/rest"

	"belay.dev/belay/internal/kube"
	"belay.dev/belay/policy/object"
)

const (
	// freshFor is how long one read serves a burst of reviews, and so how long something new can be missed.
	freshFor = 2 * time.Second
	// keptFor is how long what was read of one version of an object is remembered.
	keptFor = time.Minute
	// idleAfter is how long the watches outlive the last question.
	idleAfter = 10 * time.Minute
)

// Watched is the Source of the service. Workloads, roles and bindings come from watches, which start with
// the first question. The rest is read when asked for, and shared between reviews. It is safe for concurrent use.
type Watched struct {
	*watchedState
	// maxAge is how old a read of something unwatched may be.
	maxAge time.Duration
}

type watchedState struct {
	// changed is called when a workload, a role or a binding has come or gone, or something was observed.
	changed      func()
	observations func() Observations

	ctx       context.Context
	api       *kube.Client
	kinds     func() object.Kinds
	endpoints map[schema.GroupKind]endpoint
	reads     *cache.Expiring
	reading   singleflight.Group

	mu sync.Mutex
	// mirrors is nil while nothing is watched.
	mirrors map[schema.GroupKind]*mirror
	idle    *time.Timer
	rbac    *RBAC
	// rbacVersion is the sum of the versions from which rbac was built.
	rbacVersion uint64
}

// NewWatched makes no request. Its watches end with the context. Kinds gives what the cluster now serves.
func NewWatched(ctx context.Context, cfg *rest.Config, api *kube.Client, kinds func() object.Kinds) (*Watched, error) {
	endpoints, err := endpointsOf(cfg)
	state := &watchedState{
		changed: func() {}, observations: func() Observations { return nil },
		ctx: ctx, api: api, kinds: kinds, endpoints: endpoints, reads: cache.NewExpiring(),
	}
	return &Watched{state, freshFor}, err
}

// Recalled implements Source.
func (w *Watched) Recalled() Source { return &Watched{w.watchedState, keptFor} }

// Observations implements Source.
func (w *Watched) Observations(context.Context) Observations {
	return w.observations()
}

// watching starts the watches if they don't run, and puts off their end.
func (w *Watched) watching() map[schema.GroupKind]*mirror {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.mirrors != nil {
		w.idle.Reset(idleAfter)
		return w.mirrors
	}
	ctx, stop := context.WithCancel(w.ctx)
	w.mirrors = map[schema.GroupKind]*mirror{}
	for _, kind := range slices.Concat(workloadKinds, rbacKinds) {
		w.mirrors[kind] = newMirror(w.endpoints[kind], w.changed)
		go w.mirrors[kind].run(ctx)
	}
	w.idle = time.AfterFunc(idleAfter, sync.OnceFunc(func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		stop()
		w.mirrors, w.rbac = nil, nil
	}))
	return w.mirrors
}

func (w *Watched) snapshots(ctx context.Context, kinds []schema.GroupKind) (all [][]*Record, version uint64, err error) {
	mirrors := w.watching()
	for _, kind := range kinds {
		records, v, err := mirrors[kind].snapshot(ctx)
		if err != nil {
			return nil, 0, err
		}
		all, version = append(all, records), version+v
	}
	return all, version, nil
}

// Resource implements Source.
func (w *Watched) Resource(kind schema.GroupKind) schema.GroupResource {
	return object.Resource(w.kinds(), kind)
}

// Workloads implements Source.
func (w *Watched) Workloads(ctx context.Context) ([]*Record, error) {
	all, _, err := w.snapshots(ctx, workloadKinds)
	return slices.Concat(all...), err
}

// RBAC implements Source.
func (w *Watched) RBAC(ctx context.Context) (*RBAC, error) {
	all, version, err := w.snapshots(ctx, rbacKinds)
	if err != nil {
		return nil, err
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.rbac == nil || w.rbacVersion < version {
		w.rbac, w.rbacVersion = NewRBAC(slices.Concat(all...)), version
	}
	return w.rbac, nil
}

// Nearby implements Source. The service sees every workload, and finds a loose Pod by its account.
func (*Watched) Nearby(context.Context, string) []*Record { return nil }

// Accounts implements Source. One that no binding names can't be an operator's.
func (*Watched) Accounts(context.Context) ([]Account, error) { return nil, nil }

// Allowed implements Source. It is never asked, since the service's RBAC is complete or an error.
func (*Watched) Allowed(context.Context, Account, Request) (bool, error) {
	return false, errors.ErrUnsupported
}

// Pods implements Source.
func (w *Watched) Pods(ctx context.Context, account Account) ([]*Record, error) {
	return shared(ctx, w, "pods of "+account.String(), w.maxAge, func(ctx context.Context) ([]*Record, error) {
		return w.endpoints[object.KindPod].list(ctx, account.Namespace, fields.OneTermEqualSelector("spec.serviceAccountName", account.Name).String())
	})
}

// FieldManager implements Source.
func (w *Watched) FieldManager(ctx context.Context, o *object.Object, finalizer string) (string, error) {
	served, ok := w.kinds()[o.Kind]
	if !ok {
		return "", fmt.Errorf("%s: %w", o.Kind, object.ErrNotServed)
	}
	key := fmt.Sprintf("manager of %s on %s in %s", finalizer, o.Kind, o.Namespace)
	manager, err := shared(ctx, w, key, keptFor, func(ctx context.Context) (manager string, err error) {
		only := metav1.ListOptions{FieldSelector: fields.OneTermEqualSelector("metadata.name", o.Name).String()}
		_, err = w.api.Each(ctx, served.Resource, o.Namespace, only, func(m *metav1.ObjectMeta) { manager = FieldManager(m.ManagedFields, finalizer) })
		return manager, err
	})
	if manager == "" && err == nil {
		// The object may just have lost the finalizer, which says nothing about the next one.
		w.reads.Delete(key)
	}
	return manager, err
}

// Workload implements Source.
func (w *Watched) Workload(ctx context.Context, o *object.Object) (*Record, error) {
	if !hasTemplate(o.Kind) {
		return nil, nil
	}
	if slices.Contains(workloadKinds, o.Kind) {
		records, _, err := w.watching()[o.Kind].snapshot(ctx)
		i, found := slices.BinarySearchFunc(records, &Record{Object: o}, compareRecords)
		// The watch may be a moment behind whoever asks.
		if err == nil && found && records[i].UID == o.UID && records[i].Generation >= o.Generation {
			return records[i], nil
		}
	}
	return shared(ctx, w, fmt.Sprint("template of ", o.UID, " at ", o.ResourceVersion), keptFor, func(ctx context.Context) (*Record, error) {
		return w.endpoints[o.Kind].get(ctx, o.Ref)
	})
}

// List implements Source. It lists metadata, and whole objects only if one has changed since it last did.
func (w *Watched) List(ctx context.Context, kind schema.GroupKind, namespace string) ([]*Record, error) {
	key := fmt.Sprint(kind, " in ", namespace)
	return shared(ctx, w, key, w.maxAge, func(ctx context.Context) ([]*Record, error) {
		known := map[types.UID]*Record{}
		if last, ok := w.reads.Get("whole " + key); ok {
			for _, r := range last.([]*Record) {
				known[r.UID] = r
			}
		}
		var records []*Record
		changed := false
		_, err := w.api.Each(ctx, builtIn(kind), namespace, metav1.ListOptions{}, func(m *metav1.ObjectMeta) {
			r := known[m.UID]
			switch {
			case kind == object.KindClaim:
				records = append(records, &Record{Object: metadata(kind, m)})
			case r != nil && r.ResourceVersion == m.ResourceVersion:
				records = append(records, r)
			case r != nil && r.holder != "":
				// A Lease is renewed every few seconds, and stays with one workload.
				records = append(records, &Record{Object: metadata(kind, m), holder: r.holder})
			default:
				changed = true
			}
		})
		if err != nil || !changed {
			return records, err
		}
		records, err = w.endpoints[kind].list(ctx, namespace, "")
		if err == nil {
			w.reads.Set("whole "+key, records, keptFor)
		}
		return records, err
	})
}

// Find implements Source.
func (w *Watched) Find(ctx context.Context, ref object.Ref) (*object.Object, error) {
	return shared(ctx, w, ref.String(), w.maxAge, func(ctx context.Context) (*object.Object, error) {
		o, err := w.api.Get(ctx, builtIn(ref.Kind), ref)
		if o != nil {
			o.Annotations = shortAnnotations(o.Annotations)
		}
		return o, err
	})
}

// reading is a value with the time at which its read began.
type reading[V any] struct {
	value V
	began time.Time
}

// shared makes one read for all who ask at once, unless one is remembered that is young enough. It never remembers a failure.
func shared[V any](ctx context.Context, w *Watched, key string, maxAge time.Duration, read func(context.Context) (V, error)) (V, error) {
	remembered, _ := w.reads.Get(key)
	if last, ok := remembered.(reading[V]); ok && time.Since(last.began) < maxAge {
		return last.value, nil
	}
	done := w.reading.DoChan(key, func() (any, error) {
		began := time.Now()
		// The read outlives a review that gives up, since others may be waiting for it.
		value, err := read(w.ctx)
		if err == nil {
			w.reads.Set(key, reading[V]{value, began}, keptFor)
		}
		return value, err
	})
	select {
	case result := <-done:
		return result.Val.(V), result.Err
	case <-ctx.Done():
		var none V
		return none, ctx.Err()
	}
}
