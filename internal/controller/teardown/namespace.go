package teardown

import (
	"cmp"
	"context"
	"maps"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/util/retry"

	"belay.dev/belay/internal/inventory"
	"belay.dev/belay/policy/object"
	"belay.dev/belay/policy/teardown"
	"belay.dev/belay/policy/v1alpha1"
)

// This file has the controller's only writes. Each brings a new pass of the namespace controller within
// seconds, where that would otherwise back off for up to a minute.

// label marks a terminating namespace as released.
func (c *controller) label(ctx context.Context, view *inventory.View, ns *object.Object) error {
	return c.edit(ctx, view, ns, func(want *object.Object) { want.Labels[v1alpha1.LabelTeardown] = v1alpha1.TeardownReleased })
}

// unlabel takes that mark off a live namespace.
func (c *controller) unlabel(ctx context.Context, view *inventory.View, ns *object.Object) error {
	return c.edit(ctx, view, ns, func(want *object.Object) { delete(want.Labels, v1alpha1.LabelTeardown) })
}

// countHeldBack keeps the namespace's annotation up to date. Most holds have nothing that others wait for, and get none.
func (c *controller) countHeldBack(ctx context.Context, view *inventory.View, ns *object.Object, verdict teardown.Verdict) error {
	count := inventory.HeldBackCount(verdict)
	// While the needs aren't known everything is held, which says nothing about what will be.
	if verdict.Unknown != nil || count == cmp.Or(ns.Annotations[v1alpha1.AnnotationHeldBack], "0") {
		return nil
	}
	return c.edit(ctx, view, ns, func(want *object.Object) { want.Annotations[v1alpha1.AnnotationHeldBack] = count })
}

// edit changes a namespace's labels or annotations, unless it has been replaced or its deletion has begun meanwhile.
func (c *controller) edit(ctx context.Context, view *inventory.View, seen *object.Object, change func(want *object.Object)) error {
	ns := seen
	return retry.RetryOnConflict(retry.DefaultRetry, func() error {
		if ns == nil || ns.UID != seen.UID || ns.Terminating() != seen.Terminating() {
			return nil
		}
		want := *ns
		want.Labels, want.Annotations = map[string]string{}, map[string]string{}
		maps.Copy(want.Labels, ns.Labels)
		maps.Copy(want.Annotations, ns.Annotations)
		change(&want)
		_, err := c.writer.Patch(ctx, view.Set.Kinds()[object.KindNamespace].Resource, ns, &want)
		if !apierrors.IsConflict(err) {
			return err
		}
		// The namespace controller keeps rewriting the namespace's conditions.
		var unread error
		ns, unread = view.Live().Read(object.Mark{Ref: ns.Ref})
		return cmp.Or(unread, err)
	})
}
