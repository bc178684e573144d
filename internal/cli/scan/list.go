package scan

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	pageSize = 500
	// parallelLists stays inside what API priority and fairness gives one user.
	parallelLists = 16
)

// Query selects objects.
type Query struct {
	// Namespace confines the query to that namespace's contents.
	Namespace string
	// Kinds is nil for every kind.
	Kinds []Kind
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
func (c *Client) List(ctx context.Context, q Query) ([]*Object, []Failure) {
	kinds := slices.Clone(q.Kinds)
	if q.Kinds == nil {
		kinds = c.Kinds()
		c.NoteUndiscovered()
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
			found, err := c.listKind(ctx, kind, q)
			mu.Lock()
			defer mu.Unlock()
			objects = append(objects, found...)
			if err != nil {
				failures = append(failures, Failure{kind, err})
				c.Note(kind.Resource(), err)
			}
			if done++; c.Progress != nil {
				c.Progress(done, len(kinds))
			}
			return nil
		})
	}
	_ = group.Wait()
	slices.SortFunc(objects, func(a, b *Object) int { return a.Ref().Compare(b.Ref()) })
	slices.SortFunc(failures, func(a, b Failure) int { return cmp.Compare(a.Kind.Resource(), b.Kind.Resource()) })
	return objects, failures
}

func (c *Client) listKind(ctx context.Context, kind Kind, q Query) ([]*Object, error) {
	var first error
	for _, version := range kind.Versions {
		objects, err := c.listVersion(ctx, kind, version, q)
		if err == nil || apierrors.IsNotFound(err) && c.withdrawn(ctx, kind) {
			return objects, nil
		}
		first = cmp.Or(first, err)
		if !ConversionFailed(err) {
			break
		}
	}
	return nil, first
}

// withdrawn says that a kind has left the API since discovery, as when its CRD goes during a scan.
func (c *Client) withdrawn(ctx context.Context, kind Kind) bool {
	crds, served := c.Kind(CRD)
	if !served {
		return false
	}
	if _, err := c.Get(ctx, crds, "", kind.Resource()); !Gone(err) {
		return false
	}
	return !c.Aggregated(ctx, kind.At(kind.Versions[0]).GroupVersion())
}

func (c *Client) listVersion(ctx context.Context, kind Kind, version string, q Query) ([]*Object, error) {
	var objects []*Object
	options := metav1.ListOptions{Limit: pageSize}
	for {
		page, err := c.Metadata.Resource(kind.At(version)).Namespace(q.Namespace).List(ctx, options)
		if err != nil {
			return nil, err
		}
		for i := range page.Items {
			o := &Object{ObjectMeta: page.Items[i].ObjectMeta, Kind: kind, Version: version}
			if q.Keep == nil || q.Keep(o) {
				objects = append(objects, o)
			}
		}
		if options.Continue = page.Continue; options.Continue == "" {
			return objects, nil
		}
	}
}

// ConversionFailed recognises the error of a CRD's conversion webhook, which has no reason of its own.
func ConversionFailed(err error) bool {
	return err != nil && strings.Contains(err.Error(), "conversion webhook for")
}
