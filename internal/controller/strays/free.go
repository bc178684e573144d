package strays

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/go-logr/logr"
	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"belay.dev/belay/internal/inventory"
	"belay.dev/belay/policy/object"
	"belay.dev/belay/policy/v1alpha1"
)

// unnamedKinds lists the kinds that could carry Belay's finalizers, and that the inventory doesn't watch.
func unnamedKinds(view *inventory.View) []schema.GroupKind {
	var kinds []schema.GroupKind
	for kind, served := range view.Set.Kinds() {
		if served.Deletable && !view.Watches(kind) && !neverStamped(kind) {
			kinds = append(kinds, kind)
		}
	}
	return kinds
}

// neverStamped is true for the kinds that Belay may patch for its own ends.
func neverStamped(kind schema.GroupKind) bool {
	switch kind.Group {
	case v1alpha1.GroupVersion.Group:
		return true
	case "", "events.k8s.io":
		return kind.Kind == "Event"
	}
	return false
}

// patchable keeps those of the kinds that Belay may patch in a namespace, or in all. There are usually none.
func (c *controller) patchable(ctx context.Context, view *inventory.View, namespace string, kinds []schema.GroupKind) ([]schema.GroupKind, error) {
	if len(kinds) == 0 {
		return nil, nil
	}
	// The review needs a namespace, and its answer includes the rules that hold in all of them.
	review := &authorizationv1.SelfSubjectRulesReview{Spec: authorizationv1.SelfSubjectRulesReviewSpec{Namespace: cmp.Or(namespace, metav1.NamespaceDefault)}}
	if err := c.client.Create(ctx, review); err != nil {
		return nil, fmt.Errorf("listing Belay's rights: %w", err)
	}
	return slices.DeleteFunc(slices.Clone(kinds), func(kind schema.GroupKind) bool {
		return !mayPatch(review.Status.ResourceRules, view.Set.Kinds()[kind].Resource.GroupResource())
	}), nil
}

func mayPatch(rules []authorizationv1.ResourceRule, resource schema.GroupResource) bool {
	covers := func(granted []string, wanted string) bool {
		return slices.Contains(granted, wanted) || slices.Contains(granted, "*")
	}
	return slices.ContainsFunc(rules, func(rule authorizationv1.ResourceRule) bool {
		return covers(rule.Verbs, "patch") && covers(rule.APIGroups, resource.Group) && covers(rule.Resources, resource.Resource) && len(rule.ResourceNames) == 0
	})
}

func hasOwnFinalizer(finalizers []string) bool {
	return slices.ContainsFunc(finalizers, object.OwnFinalizer)
}

// listing is what a list of one kind has found.
type listing struct {
	// living says that some objects have Belay's finalizers, and have not been deleted.
	living  bool
	version string
}

// freeDeleted takes Belay's finalizers off those objects of a kind that are being deleted.
func (c *controller) freeDeleted(ctx context.Context, view *inventory.View, kind schema.GroupKind, namespace string) (found listing, err error) {
	var stuck []*object.Object
	found.version, err = c.inv.API().Each(ctx, view.Set.Kinds()[kind].Resource, namespace, metav1.ListOptions{}, func(m *metav1.ObjectMeta) {
		switch {
		case !hasOwnFinalizer(m.Finalizers):
		case m.DeletionTimestamp == nil:
			found.living = true
		default:
			stuck = append(stuck, object.NewObject(kind, m))
		}
	})
	if err != nil {
		return listing{}, fmt.Errorf("listing %s: %w", kind, err)
	}
	for _, o := range stuck {
		err = cmp.Or(err, c.free(ctx, view, o))
	}
	return found, err
}

// free takes Belay's finalizers off an object that is being deleted.
func (c *controller) free(ctx context.Context, view *inventory.View, o *object.Object) error {
	// A policy that has named the kind in the meantime decides from here on.
	if view.Watches(o.Kind) {
		return nil
	}
	want := o.WithFinalizer(v1alpha1.FinalizerChild, false).WithFinalizer(v1alpha1.FinalizerCascade, false)
	if want == o {
		return nil
	}
	present, err := c.writer.Patch(ctx, view.Set.Kinds()[o.Kind].Resource, o, want)
	if present {
		logr.FromContextOrDiscard(ctx).Info("Removed finalizers that no policy accounts for", "object", o.String(), "uid", o.UID)
	}
	return err
}
