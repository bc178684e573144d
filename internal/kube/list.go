package kube

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"belay.dev/belay/internal/cluster"
)

// parallelLists stays inside what API priority and fairness gives one user.
const parallelLists = 16

// Query selects objects.
type Query struct {
	// Namespace confines the query to that namespace's contents.
	Namespace string
	// Kinds is nil for every kind.
	Kinds []Kind
	// Labels and Fields are selectors as kubectl writes them. Empty ones select everything.
	Labels, Fields string
	// Optional says that the answer doesn't depend on these objects, so a kind that can't be listed is no blind spot.
	Optional bool
	// Keep may be nil. It is called concurrently, and may trim the object.
	Keep func(*Object) bool
}

// Failure is a kind that could not be listed.
type Failure struct {
	Kind Kind
	Err  error
}

// List returns what the query selects, in order. What can't be listed is
// returned as a failure and recorded as a blind spot.
func (r *Reader) List(ctx context.Context, q Query) ([]*Object, []Failure) {
	kinds := slices.Clone(q.Kinds)
	if q.Kinds == nil {
		kinds = r.Kinds()
		r.NoteUndiscovered()
	}
	kinds = slices.DeleteFunc(kinds, func(k Kind) bool { return q.Namespace != "" && !k.Namespaced })
	var (
		mu       sync.Mutex
		objects  []*Object
		failures []Failure
		done     int
		group    errgroup.Group
	)
	group.SetLimit(parallelLists)
	for _, kind := range kinds {
		group.Go(func() error {
			found, err := r.listKind(ctx, kind, q)
			mu.Lock()
			defer mu.Unlock()
			objects = append(objects, found...)
			if err != nil {
				failures = append(failures, Failure{kind, err})
				if !q.Optional {
					r.Note(kind.Resource(), err)
				}
			}
			done++
			if r.Progress != nil {
				r.Progress(done, len(kinds))
			}
			return nil
		})
	}
	_ = group.Wait()
	slices.SortFunc(objects, func(a, b *Object) int { return a.Ref().Compare(b.Ref()) })
	slices.SortFunc(failures, func(a, b Failure) int { return cmp.Compare(a.Kind.Resource(), b.Kind.Resource()) })
	return objects, failures
}

func (r *Reader) listKind(ctx context.Context, kind Kind, q Query) ([]*Object, error) {
	var objects []*Object
	options := metav1.ListOptions{LabelSelector: q.Labels, FieldSelector: q.Fields}
	err := kind.inAnyVersion(func(version string) error {
		objects = nil
		_, err := r.API.Each(ctx, kind.At(version), q.Namespace, options, func(m *metav1.ObjectMeta) {
			if o := NewObject(kind, version, m); q.Keep == nil || q.Keep(o) {
				objects = append(objects, o)
			}
		})
		return err
	})
	switch {
	case err == nil:
		return objects, nil
	case errors.Is(err, cluster.ErrPartlyInFiles):
		return objects, err
	case r.Withdrawn(ctx, kind, err):
		return nil, nil
	}
	return nil, err
}

// Withdrawn says whether an error means that the kind has left the API since discovery,
// as when its CRD is deleted while a command runs. Its objects have then gone too.
func (r *Reader) Withdrawn(ctx context.Context, kind Kind, err error) bool {
	resource := kind.At(kind.Versions[0])
	return err != nil && r.API.IgnoreUndefined(ctx, resource, err) == nil && !r.Aggregated(ctx, resource.GroupVersion())
}
