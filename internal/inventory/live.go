package inventory

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"belay.dev/belay/internal/kube"
	"belay.dev/belay/policy"
)

// ErrPoliciesChanged says that the API server has other policies than a view.
var ErrPoliciesChanged = errors.New("the policies have just changed")

// Live is a policy.Cluster whose decisions may be carried out. It asks the API
// server each question once, so it serves only for children that were read
// before it was made, and only briefly. It is safe for concurrent use.
type Live struct {
	*View
	// Confirm checks that the view's policies are still the API server's.
	Confirm func() error

	mu    sync.Mutex
	reads map[policy.Mark]func() (*policy.Object, error)
}

// Live returns a view that confirms with the API server.
func (v *View) Live() *Live {
	return &Live{View: v, Confirm: sync.OnceValue(v.confirmPolicies), reads: map[policy.Mark]func() (*policy.Object, error){}}
}

// Read implements policy.Cluster.
func (l *Live) Read(mark policy.Mark) (*policy.Object, error) {
	if l.located(mark) {
		mark.UID = ""
	}
	return l.once(mark, mark)
}

// readAhead makes many reads at once, for a decision that would make them in turn
// and read the CRD again after each. Their errors come back when it asks.
func (l *Live) readAhead(marks []policy.Mark) {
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

func (l *Live) once(key, mark policy.Mark) (*policy.Object, error) {
	l.mu.Lock()
	read := l.reads[key]
	if read == nil {
		read = sync.OnceValues(func() (*policy.Object, error) {
			// What was known of a CRD says nothing about an object that is read later.
			defer l.forget(definitionKey(mark.Kind))
			return l.read(mark)
		})
		l.reads[key] = read
	}
	l.mu.Unlock()
	return read()
}

func (l *Live) forget(key policy.Mark) {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.reads, key)
}

func definitionKey(kind schema.GroupKind) policy.Mark {
	return policy.Mark{Ref: policy.Ref{Kind: kind}}
}

func (l *Live) read(mark policy.Mark) (*policy.Object, error) {
	served, err := l.Served(mark.Kind)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", mark.Kind, err)
	}
	if l.located(mark) && mark.Kind == policy.KindDefinition {
		return l.inv.definitionReads.ask(l.ctx, mark.Ref, func(ctx context.Context) (*policy.Object, error) {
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
	var found *policy.Object
	named := metav1.ListOptions{FieldSelector: fields.OneTermEqualSelector("metadata.name", mark.Name).String()}
	_, err = l.inv.api.Each(l.ctx, served.Resource, "", named, func(m *metav1.ObjectMeta) {
		if m.UID == mark.UID {
			found = policy.NewObject(mark.Kind, m)
		}
	})
	return found, err
}

// Definition implements policy.Cluster.
func (l *Live) Definition(kind schema.GroupKind) (*policy.Object, bool, error) {
	return l.definition(kind, func(mark policy.Mark) (*policy.Object, error) { return l.once(definitionKey(kind), mark) })
}

// Inside implements policy.Cluster.
func (l *Live) Inside(container *policy.Object) ([]*policy.Object, error) {
	var inside []*policy.Object
	kinds, namespace := l.kindsInside(container)
	for _, kind := range kinds {
		if _, err := l.inv.api.Each(l.ctx, l.Set.Kinds()[kind].Resource, namespace, metav1.ListOptions{}, func(m *metav1.ObjectMeta) {
			if o := policy.NewObject(kind, m); l.Set.Concerns(o) {
				inside = append(inside, o)
			}
		}); err != nil {
			return nil, fmt.Errorf("listing %s in %s: %w", kind, container.Ref, err)
		}
	}
	return inside, nil
}

func (v *View) confirmPolicies() error {
	stored, err := v.inv.policyLists.ask(v.ctx, struct{}{}, v.inv.storedPolicies)
	if err != nil {
		return fmt.Errorf("confirming the policies: %w", err)
	}
	differs := func(o *policy.Object) bool {
		p := v.Set.Policy(o.Name)
		return p == nil || p.UID != o.UID || p.Generation != o.Generation
	}
	if len(stored) != len(v.Set.Ownership) || slices.ContainsFunc(stored, differs) {
		return ErrPoliciesChanged
	}
	return nil
}

// storedPolicies lists the OwnershipPolicies that are not being deleted.
func (inv *Inventory) storedPolicies(ctx context.Context) (stored []*policy.Object, err error) {
	_, err = inv.api.Each(ctx, kube.OwnershipPolicies, "", metav1.ListOptions{}, func(m *metav1.ObjectMeta) {
		if m.DeletionTimestamp == nil {
			stored = append(stored, policy.NewObject(schema.GroupKind{}, m))
		}
	})
	return stored, err
}
