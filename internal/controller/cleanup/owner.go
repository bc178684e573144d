package cleanup

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"belay.dev/belay/internal/inventory"
	"belay.dev/belay/policy"
	"belay.dev/belay/policy/v1alpha1"
)

// reconcileOwner keeps a living owner's finalizer in step with its children, and cascades a deleted one.
func (c *controller) reconcileOwner(ctx context.Context, key policy.Mark) (time.Duration, error) {
	view := c.inv.Forecast(ctx)
	if view.Problem(key.Kind) != nil && view.Watches(key.Kind) {
		// A reset brings every owner back once its kind can be read.
		return 0, nil
	}
	owner, gone := view.Cached(key), false
	if departure := view.Departure(key); owner == nil && departure != nil {
		owner, gone = departure.Object, true
	}
	switch {
	case owner == nil:
		c.forgetCascade(key.UID)
		return 0, nil
	case gone || owner.Terminating():
		c.rehearse(view, owner)
		return c.cascade(ctx, view, owner, gone)
	}
	label := ownerLabel(owner)
	wanted := len(childKinds(view, owner)) > 0 && view.Set.InForce(owner.Kind) && view.Set.Finalizable(owner)
	if wanted && !view.AnyChild(owner, func(child *policy.Object) bool { return child.Labels[label] != "" }) {
		wanted = owner.Owning() && blindSpot(view, owner) != nil
	}
	return 0, c.setFinalizer(ctx, view, owner, wanted)
}

func ownerLabel(owner *policy.Object) string { return v1alpha1.LabelOwnerPrefix + string(owner.UID) }

func (c *controller) setFinalizer(ctx context.Context, view *inventory.View, owner *policy.Object, present bool) error {
	if owner.Owning() == present || c.inv.Outdated(owner) {
		return nil
	}
	served, err := view.Served(owner.Kind)
	if err != nil {
		return err
	}
	if _, err := c.writer.Patch(ctx, served.Resource, owner, owner.WithFinalizer(v1alpha1.FinalizerCascade, present)); err != nil {
		return c.noteRefusal(err)
	}
	c.inv.Outdate(owner, owner.ResourceVersion)
	return nil
}

// childKinds lists the kinds in which an owner may have bound children.
func childKinds(view *inventory.View, owner *policy.Object) []schema.GroupKind {
	var kinds []schema.GroupKind
	for _, p := range view.Set.AsOwner(owner.Kind) {
		for _, kind := range p.ChildKinds {
			if !p.Audit() && view.Set.InForce(kind) && !slices.Contains(kinds, kind) && !errors.Is(view.Problem(kind), policy.ErrNotServed) {
				kinds = append(kinds, kind)
			}
		}
	}
	return kinds
}

// blindSpot says why some of an owner's children may not be known, or is nil.
func blindSpot(view *inventory.View, owner *policy.Object) error {
	for _, kind := range childKinds(view, owner) {
		if err := view.Problem(kind); err != nil {
			return fmt.Errorf("%s: %w", kind, err)
		}
	}
	return nil
}
