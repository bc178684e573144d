package strays

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/go-logr/logr"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"belay.dev/belay/internal/inventory"
	"belay.dev/belay/policy"
	"belay.dev/belay/policy/object"
	"belay.dev/belay/policy/ownership"
	"belay.dev/belay/policy/v1alpha1"
)

// A search of a kind that can't be listed makes at most one request in this time, on average.
const perRequest = 100 * time.Millisecond

// reconcileUnlistable takes Belay's finalizers off the deleted objects of kinds that can't be listed across the cluster.
// One object that can't be converted causes that, and Kubernetes still deletes all the others.
func (c *controller) reconcileUnlistable(ctx context.Context, _ struct{}) (time.Duration, error) {
	view := c.inv.Forecast(ctx)
	if view.Set == nil {
		return 0, nil
	}
	var again time.Duration
	var errs []error
	for kind := range view.Set.Watched() {
		if !listFails(view, kind) {
			continue
		}
		deleted, requests := c.findDeleted(ctx, view, kind)
		again += max(lookAfter, time.Duration(requests)*perRequest)
		for _, o := range deleted {
			if want := withoutOverdue(view.Set, o, time.Now()); len(want.Finalizers) < len(o.Finalizers) && view.Problem(kind) != nil {
				_, err := c.writer.Patch(ctx, view.Set.Kinds()[kind].Resource, o, want)
				errs = append(errs, err)
			}
		}
	}
	if err := cmp.Or(errs...); err != nil && ctx.Err() == nil {
		logr.FromContextOrDiscard(ctx).Error(err, "Removing finalizers from a kind that can't be listed failed")
	}
	return again, nil
}

// listFails says that a kind's API answers a list with an error, for another reason than Belay's rights.
func listFails(view *inventory.View, kind schema.GroupKind) bool {
	err := view.Problem(kind)
	return err != nil && view.Watches(kind) && !apierrors.IsForbidden(err) && !errors.Is(err, inventory.ErrSyncing)
}

// findDeleted lists a kind in each namespace. Where that fails too, it reads by name the objects that were known before.
func (c *controller) findDeleted(ctx context.Context, view *inventory.View, kind schema.GroupKind) (deleted []*object.Object, requests int) {
	served, listed := view.Set.Kinds()[kind], map[string]bool{}
	namespaces, _ := view.Select(object.KindNamespace, func(*object.Object) bool { return served.Namespaced })
	for _, ns := range namespaces {
		_, err := c.inv.API().Each(ctx, served.Resource, ns.Name, metav1.ListOptions{}, func(m *metav1.ObjectMeta) {
			if m.DeletionTimestamp != nil {
				deleted = append(deleted, object.NewObject(kind, m))
			}
		})
		listed[ns.Name], requests = err == nil, requests+1
	}
	for _, known := range view.LastKnown(kind) {
		if listed[known.Namespace] {
			continue
		}
		// One that can't be read can't be written either.
		if o, _ := c.inv.API().Get(ctx, served.Resource, known.Ref); o.Terminating() {
			deleted = append(deleted, o)
		}
		requests++
	}
	return deleted, requests
}

// withoutOverdue returns a deleted object without those of Belay's finalizers that have no more to wait for.
// An owner keeps its own until the timeout, in case its kind can be listed again and its cascade can run.
func withoutOverdue(set *policy.Set, o *object.Object, now time.Time) *object.Object {
	overdue := func(owner schema.GroupKind, policies ...string) bool {
		return now.Sub(o.Deleted) >= set.Ownership.Timeout(owner, policies)
	}
	if overdue(o.Kind) {
		o = o.WithFinalizer(v1alpha1.FinalizerCascade, false)
	}
	if !slices.ContainsFunc(set.Ownership.AsChild(o.Kind), func(p *ownership.Policy) bool {
		return p.Spec.ChildFinalizer == v1alpha1.ChildFinalizerHold && !overdue(p.OwnerKind, p.Name)
	}) {
		o = o.WithFinalizer(v1alpha1.FinalizerChild, false)
	}
	return o
}
