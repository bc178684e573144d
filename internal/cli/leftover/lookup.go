package leftover

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"belay.dev/belay/internal/cluster"
	"belay.dev/belay/internal/kube"
	"belay.dev/belay/policy/object"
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
	object *object.Object
	err    error
}

var errAPIDown = errors.New("its API doesn't answer")

func (f *Finder) serves(kind schema.GroupKind) bool {
	_, served := f.client.Kind(kind)
	return served
}

// unserved is nil if discovery shows that the cluster has no such kind, and so no object of it.
func (f *Finder) unserved(kind schema.GroupKind) error {
	if f.client.Discovery().Origin == cluster.FromExport {
		return cluster.ErrNotInFiles
	}
	if slices.ContainsFunc(f.client.Undiscovered(), func(gv schema.GroupVersion) bool { return gv.Group == kind.Group }) {
		return errAPIDown
	}
	return nil
}

func (f *Finder) lookUp(ctx context.Context, ref object.Ref) lookup {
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
		_, failures := f.client.List(ctx, kube.Query{Namespace: namespace, Kinds: []kube.Kind{kind}, Optional: true, Keep: func(o *kube.Object) bool {
			x.names[types.NamespacedName{Namespace: o.Namespace, Name: o.Name}], x.uids[o.UID] = true, true
			return false
		}})
		if len(failures) > 0 {
			x.err = failures[0].Err
		}
		return x
	})
}

// gone says that there is no object of that name. A list can only show that there is one, since it may be older than the question.
func (f *Finder) gone(ctx context.Context, ref object.Ref) bool {
	if f.bulk && f.indexOf(ctx, ref.Kind, f.namespace).names[types.NamespacedName{Namespace: ref.Namespace, Name: ref.Name}] {
		return false
	}
	found := f.lookUp(ctx, ref)
	if found.err != nil {
		f.note(ref.Kind, found.err)
	}
	return found.object == nil && found.err == nil
}

// absent is gone for an answer that only adds to the evidence, so that a failure is no blind spot.
func (f *Finder) absent(ctx context.Context, ref object.Ref) bool {
	found := f.lookUp(ctx, ref)
	return found.object == nil && found.err == nil
}

// goneByUID says that no object anywhere has the UID by which child names its source.
func (f *Finder) goneByUID(ctx context.Context, child *kube.Object, source object.Mark) bool {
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
