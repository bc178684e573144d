package inventory

import (
	"context"
	"fmt"
	"sync"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"belay.dev/belay/policy/object"
	"belay.dev/belay/policy/ownership"
)

// Live is a object.Cluster whose decisions may be carried out. It asks the API
// server each question once, so it serves only for children that were read
// before it was made, and only briefly. It is safe for concurrent use.
type Live struct {
	*View
	// currentPolicies reads the API server's OwnershipPolicies, once.
	currentPolicies func() (*ownership.Set, error)

	mu    sync.Mutex
	reads map[object.Mark]func() (*object.Object, error)
}

// Live returns a view that confirms with the API server.
func (v *View) Live() *Live {
	return &Live{View: v, currentPolicies: sync.OnceValues(v.readPolicies), reads: map[object.Mark]func() (*object.Object, error){}}
}

// Read implements object.Cluster.
func (l *Live) Read(mark object.Mark) (*object.Object, error) {
	if l.located(mark) {
		mark.UID = ""
	}
	return l.once(mark, mark)
}

// readAhead makes many reads at once, for a decision that would make them in turn
// and read the CRD again after each. Their errors come back when it asks.
func (l *Live) readAhead(marks []object.Mark) {
	var reads errgroup.Group
	reads.SetLimit(concurrentReads)
	for _, mark := range marks {
		reads.Go(func() error {
			_, _ = l.Read(mark)
			return nil
		})
	}
	_ = reads.Wait()
}

func (l *Live) once(key, mark object.Mark) (*object.Object, error) {
	l.mu.Lock()
	read := l.reads[key]
	if read == nil {
		read = sync.OnceValues(func() (*object.Object, error) {
			// What was known of a CRD says nothing about an object that is read later.
			defer l.forget(definitionKey(mark.Kind))
			return l.read(mark)
		})
		l.reads[key] = read
	}
	l.mu.Unlock()
	return read()
}

func (l *Live) forget(key object.Mark) {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.reads, key)
}

func definitionKey(kind schema.GroupKind) object.Mark {
	return object.Mark{Ref: object.Ref{Kind: kind}}
}

func (l *Live) read(mark object.Mark) (*object.Object, error) {
	served, err := l.Served(mark.Kind)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", mark.Kind, err)
	}
	if l.located(mark) && mark.Kind == object.KindDefinition {
		return l.inv.definitionReads.ask(l.ctx, mark.Ref, func(ctx context.Context) (*object.Object, error) {
			return l.inv.api.Get(ctx, served.Resource, mark.Ref)
		})
	}
	if l.located(mark) {
		return l.inv.api.Get(l.ctx, served.Resource, mark.Ref)
	}
	if mark.Name == "" {
		// The API server can't look a UID up.
		cached, err := l.find(mark)
		if cached == nil {
			return nil, err
		}
		return l.inv.api.Get(l.ctx, served.Resource, cached.Ref)
	}
	var found *object.Object
	named := metav1.ListOptions{FieldSelector: fields.OneTermEqualSelector("metadata.name", mark.Name).String()}
	_, err = l.inv.api.Each(l.ctx, served.Resource, "", named, func(m *metav1.ObjectMeta) {
		if m.UID == mark.UID {
			found = object.NewObject(mark.Kind, m)
		}
	})
	return found, err
}

// List implements object.Cluster.
func (l *Live) List(kind schema.GroupKind, namespace string) (objects []*object.Object, err error) {
	served, err := l.Served(kind)
	if err == nil {
		_, err = l.inv.api.Each(l.ctx, served.Resource, namespace, metav1.ListOptions{}, func(m *metav1.ObjectMeta) {
			objects = append(objects, object.NewObject(kind, m))
		})
	}
	if err != nil {
		return nil, fmt.Errorf("listing %s: %w", kind, err)
	}
	return objects, nil
}

// Definition implements object.Cluster.
func (l *Live) Definition(kind schema.GroupKind) (*object.Object, bool, error) {
	return l.definition(kind, func(mark object.Mark) (*object.Object, error) { return l.once(definitionKey(kind), mark) })
}

// Inside implements object.Cluster.
func (l *Live) Inside(container *object.Object) ([]*object.Object, error) {
	var inside []*object.Object
	kinds, namespace := l.kindsInside(container)
	for _, kind := range kinds {
		if _, err := l.inv.api.Each(l.ctx, l.Set.Kinds()[kind].Resource, namespace, metav1.ListOptions{}, func(m *metav1.ObjectMeta) {
			if o := object.NewObject(kind, m); l.Set.Ownership.Concerns(o) {
				inside = append(inside, o)
			}
		}); err != nil {
			return nil, fmt.Errorf("listing %s in %s: %w", kind, container.Ref, err)
		}
	}
	return inside, nil
}
