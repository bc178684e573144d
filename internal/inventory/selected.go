package inventory

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"belay.dev/belay/policy/object"
)

// A shared search ends many deletes at once, so few are under way just after it, though their burst goes on.
const burstLasts = 3 * time.Second

// labelSearches lets the deletes of many namespaces at once share their search of every kind for protected objects.
type labelSearches struct {
	underWay atomic.Int32
	// crowded is when many were last under way, in Unix nanoseconds.
	crowded atomic.Int64
	across  batchedRead[labelSearch, labelled]
}

// labelSearch has the texts of some kinds and of a selector.
type labelSearch struct{ kinds, selector string }

// labelled is what a search has found.
type labelled struct {
	objects []*object.Object
	// failed has the kinds that could not be listed.
	failed []schema.GroupKind
}

// Selected passes over the kinds that Belay was given no right to list.
func (w liveWorld) Selected(kinds []schema.GroupKind, namespace string, selector labels.Selector) ([]*object.Object, error) {
	searches := &w.inv.labelSearches
	underWay := searches.underWay.Add(1)
	defer searches.underWay.Add(-1)
	if underWay >= listAcrossFrom {
		searches.crowded.Store(time.Now().UnixNano())
	}
	inBurst := time.Since(time.Unix(0, searches.crowded.Load())) < burstLasts
	var shared []*object.Object
	if inBurst && namespace != metav1.NamespaceAll {
		across, err := searches.across.ask(w.ctx, labelSearch{fmt.Sprint(kinds), selector.String()}, func(ctx context.Context) (labelled, error) {
			found, _ := w.searchByLabel(ctx, kinds, metav1.NamespaceAll, selector)
			return found, nil
		})
		if err != nil {
			return nil, fmt.Errorf("searching for the label %s: %w", selector, err)
		}
		shared = slices.DeleteFunc(slices.Clone(across.objects), func(o *object.Object) bool { return o.Namespace != namespace })
		// One object that can't be converted fails the list across the cluster, but must blind only its own namespace.
		kinds = across.failed
	}
	own, err := w.searchByLabel(w.ctx, kinds, namespace, selector)
	return append(shared, own.objects...), err
}

func (w liveWorld) searchByLabel(ctx context.Context, kinds []schema.GroupKind, namespace string, selector labels.Selector) (labelled, error) {
	found, errs := make([][]*object.Object, len(kinds)), make([]error, len(kinds))
	var lists errgroup.Group
	lists.SetLimit(concurrentReads)
	for i, kind := range kinds {
		lists.Go(func() error {
			found[i], errs[i] = w.list(ctx, kind, namespace, metav1.ListOptions{LabelSelector: selector.String()})
			if errs[i] == nil || apierrors.IsForbidden(errs[i]) {
				return nil
			}
			return fmt.Errorf("%s can't be listed: %w", kind, errs[i])
		})
	}
	err := lists.Wait()
	result := labelled{objects: slices.Concat(found...)}
	for i, kind := range kinds {
		if errs[i] != nil {
			result.failed = append(result.failed, kind)
		}
	}
	return result, err
}
