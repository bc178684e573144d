package cleanup

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"belay.dev/belay/internal/inventory"
	"belay.dev/belay/internal/policykind"
	"belay.dev/belay/policy/object"
	"belay.dev/belay/policy/ownership"
	"belay.dev/belay/policy/v1alpha1"
)

// reconcileOwner keeps a living owner's finalizer in step with its children, and cascades a deleted one.
func (c *controller) reconcileOwner(ctx context.Context, key object.Mark) (time.Duration, error) {
	view := c.inv.Forecast(ctx)
	owner, err := view.Lookup(key)
	switch {
	case err != nil:
		// Its kind can't be listed. A resync queues every owner again once it can.
		return 0, nil
	case owner == nil:
		c.status.ClearProblem(policykind.Ownership, key.Ref)
		return c.reconcileGoneOwner(ctx, view, key)
	case owner.Terminating():
		c.auditCascade(view, owner)
		return c.lookAt(view, owner).advance(ctx)
	}
	return c.reconcileLivingOwner(ctx, view, owner)
}

func (c *controller) reconcileLivingOwner(ctx context.Context, view *inventory.View, owner *object.Object) (time.Duration, error) {
	want := owner.WithFinalizer(v1alpha1.FinalizerCascade, needsFinalizer(view, owner))
	if want == owner || c.inv.Outdated(owner) {
		return 0, nil
	}
	wait := c.backOffFromUndoneStamps(ctx, view, want, namesOf(view.Set.Ownership.AsOwner(owner.Kind)))
	if wait > 0 {
		return wait, nil
	}
	if err := c.patchOwner(ctx, view, owner, want); err != nil {
		return 0, err
	}
	c.undoneStamps.wrote(stampsOn(want))
	return 0, nil
}

// needsFinalizer says whether a living owner should carry Belay's finalizer.
func needsFinalizer(view *inventory.View, owner *object.Object) bool {
	set := &view.Set.Ownership
	// A list may end, or begin again, while the children are searched. So this is asked both before and after.
	unlistedBefore := listingProblem(view, owner) != nil
	switch {
	case len(childKinds(view, owner)) == 0, !set.InForce(owner.Kind), !set.Finalizable(owner):
		return false
	case hasBoundChild(view, owner):
		return true
	}
	// It keeps the finalizer that it has, for as long as its children may be among those that can't be listed.
	return owner.Owning() && (unlistedBefore || listingProblem(view, owner) != nil)
}

func hasBoundChild(view *inventory.View, owner *object.Object) bool {
	label := ownerLabel(owner)
	return view.AnyChild(owner, func(child *object.Object) bool {
		if child.Labels[label] == "" {
			return false
		}
		// A copy of a child has its labels too. It never has Belay's finalizer, which is cheaper to test than its binding.
		return child.HasFinalizer(v1alpha1.FinalizerChild) || !ownership.CarriesCopy(child)
	})
}

func ownerLabel(owner *object.Object) string { return v1alpha1.LabelOwnerPrefix + string(owner.UID) }

// reconcileGoneOwner goes on with the cascade of an owner that no longer exists.
func (c *controller) reconcileGoneOwner(ctx context.Context, view *inventory.View, key object.Mark) (time.Duration, error) {
	if tombstone := view.Tombstone(key); tombstone != nil {
		c.auditCascade(view, tombstone.Object)
		return c.lookAtGone(view, tombstone.Object).advance(ctx)
	}
	// This process never saw the owner, so only the children that have its deletion on record will go.
	owner := &object.Object{Ref: key.Ref, UID: key.UID}
	view.AnyChild(owner, func(child *object.Object) bool {
		owner.Deleted = scheduledSince(child, key.UID)
		return owner.Terminating()
	})
	if !owner.Terminating() && !c.cascades.has(key.UID) {
		return 0, nil
	}
	again, err := c.lookAtGone(view, owner).advance(ctx)
	if c.cascades.has(key.UID) {
		// The events of its children can't be traced to an owner that was never seen, so the cache is polled.
		again = sooner(again, cacheCatchUp)
	}
	return again, err
}

// scheduledSince returns when an owner went, if the child has a scheduled claim that records it.
func scheduledSince(child *object.Object, owner types.UID) time.Time {
	stored, _ := ownership.ReadBinding(child)
	for _, claim := range stored.Claims {
		if claim.UID == owner && claim.State == ownership.Scheduled {
			return claim.Since
		}
	}
	return time.Time{}
}

// patchOwner writes Belay's finalizer, or its record of a cascade's start.
func (c *controller) patchOwner(ctx context.Context, view *inventory.View, owner, want *object.Object) error {
	if want == owner || c.inv.Outdated(owner) {
		return nil
	}
	served, err := view.Served(owner.Kind)
	if err != nil {
		return err
	}
	_, err = c.writer.Patch(ctx, served.Resource, owner, want)
	c.status.NoteWrite(policykind.Ownership, namesOf(view.Set.Ownership.AsOwner(owner.Kind)), owner.Ref, err)
	if err != nil {
		return err
	}
	c.inv.Outdate(owner, owner.ResourceVersion)
	return nil
}
