package leftover

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"belay.dev/belay/internal/kube"
	"belay.dev/belay/policy"
)

// memo loads the value of each key once, however many goroutines ask.
type memo[K comparable, V any] struct {
	mu     sync.Mutex
	values map[K]func() V
}

func (m *memo[K, V]) get(key K, load func() V) V {
	m.mu.Lock()
	if m.values == nil {
		m.values = map[K]func() V{}
	}
	if m.values[key] == nil {
		m.values[key] = sync.OnceValue(load)
	}
	value := m.values[key]
	m.mu.Unlock()
	return value()
}

// lookup is the answer to a read. With neither an object nor an error, the object is absent.
type lookup struct {
	object *policy.Object
	err    error
}

var errAPIDown = errors.New("its API doesn't answer")

func (f *Finder) serves(kind schema.GroupKind) bool {
	_, served := f.client.Kind(kind)
	return served
}

// unserved is nil if discovery shows that the cluster has no such kind, and so no object of it.
func (f *Finder) unserved(kind schema.GroupKind) error {
	if slices.ContainsFunc(f.client.Undiscovered(), func(gv schema.GroupVersion) bool { return gv.Group == kind.Group }) {
		return errAPIDown
	}
	return nil
}

func (f *Finder) lookUp(ctx context.Context, ref policy.Ref) lookup {
	return f.objects.get(ref, func() lookup {
		if !f.serves(ref.Kind) {
			return lookup{err: f.unserved(ref.Kind)}
		}
		o, err := f.client.Find(ctx, kube.RefTo(ref))
		switch {
		case err == nil:
			return lookup{object: new(o.Object)}
		case kube.Absent(err):
			return lookup{}
		}
		return lookup{err: err}
	})
}

// index has the names and UIDs of a kind's objects, and nothing else of them.
type index struct {
	names map[types.NamespacedName]bool
	uids  map[types.UID]bool
	began time.Time
	err   error
}

type indexKey struct {
	kind      schema.GroupKind
	namespace string
}

func (f *Finder) indexOf(ctx context.Context, gk schema.GroupKind, namespace string) *index {
	kind, served := f.client.Kind(gk)
	if !kind.Namespaced {
		namespace = ""
	}
	return f.indexes.get(indexKey{gk, namespace}, func() *index {
		x := &index{names: map[types.NamespacedName]bool{}, uids: map[types.UID]bool{}, began: time.Now()}
		if !served {
			x.err = f.unserved(gk)
			return x
		}
		_, x.err = f.client.API.Each(ctx, kind.At(kind.Versions[0]), namespace, metav1.ListOptions{}, func(m *metav1.ObjectMeta) {
			x.names[types.NamespacedName{Namespace: m.Namespace, Name: m.Name}], x.uids[m.UID] = true, true
		})
		return x
	})
}

// gone says that there is no object of that name. A list can only show that there is one, since it may be older than the question.
func (f *Finder) gone(ctx context.Context, ref policy.Ref) bool {
	if f.bulk && f.indexOf(ctx, ref.Kind, f.namespace).names[types.NamespacedName{Namespace: ref.Namespace, Name: ref.Name}] {
		return false
	}
	found := f.lookUp(ctx, ref)
	if found.err != nil {
		f.note(ref.Kind, found.err)
	}
	return found.object == nil && found.err == nil
}

// goneByUID says that no object anywhere has the UID by which child names its source.
func (f *Finder) goneByUID(ctx context.Context, child *kube.Object, source policy.Mark) bool {
	x := f.indexOf(ctx, source.Kind, "")
	if x.err != nil {
		f.note(source.Kind, x.err)
		return false
	}
	// The source of a child that is younger than the list may be younger too.
	return !x.uids[source.UID] && child.Created.Before(x.began)
}

func (f *Finder) note(gk schema.GroupKind, err error) {
	if kind, served := f.client.Kind(gk); served {
		f.client.Note(kind.Resource(), err)
	} else {
		f.client.Note(gk.String(), err)
	}
}
