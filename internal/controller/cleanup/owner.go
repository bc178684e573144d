package cleanup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"belay.dev/belay/internal/inventory"
	"belay.dev/belay/internal/policykind"
	"belay.dev/belay/policy"
	"belay.dev/belay/policy/v1alpha1"
)

// reconcileOwner keeps a living owner's finalizer in step with its children, and cascades a deleted one.
func (c *controller) reconcileOwner(ctx context.Context, key policy.Mark) (time.Duration, error) {
	view := c.inv.Forecast(ctx)
	owner, unreadable := view.Lookup(key)
	if unreadable != nil {
		// A reset brings every owner back once its kind can be read.
		return 0, nil
	}
	if owner == nil {
		c.status.ClearProblem(policykind.Ownership, key.Ref)
		return c.cascadeWithout(ctx, view, key)
	}
	if owner.Terminating() {
		c.audit(view, owner)
		return c.cascade(ctx, view, owner, false)
	}
	wanted := len(childKinds(view, owner)) > 0 && view.Set.InForce(owner.Kind) && view.Set.Finalizable(owner)
	if wanted && !hasBoundChild(view, owner) {
		wanted = owner.Owning() && blindSpot(view, owner) != nil
	}
	want := owner.WithFinalizer(v1alpha1.FinalizerCascade, wanted)
	if want == owner || c.inv.Outdated(owner) {
		return 0, nil
	}
	if wait := c.yield(ctx, view, want, namesOf(view.Set.AsOwner(owner.Kind))); wait > 0 {
		return wait, nil
	}
	err := c.patchOwner(ctx, view, owner, want)
	if err == nil {
		c.undone.wrote(stampsOn(want))
	}
	return 0, err
}

// cascadeWithout goes on with the cascade of an owner that has gone.
func (c *controller) cascadeWithout(ctx context.Context, view *inventory.View, key policy.Mark) (time.Duration, error) {
	if tombstone := view.Departure(key); tombstone != nil {
		c.audit(view, tombstone.Object)
		return c.cascade(ctx, view, tombstone.Object, true)
	}
	// Nothing is known of the owner, so only the children that have its deletion on record will go.
	owner := &policy.Object{Ref: key.Ref, UID: key.UID}
	view.AnyChild(owner, func(child *policy.Object) bool {
		stored, _ := policy.ReadBinding(child)
		if i := slices.IndexFunc(stored.Claims, func(claim policy.Claim) bool { return claim.UID == key.UID && claim.State == policy.Scheduled }); i >= 0 {
			owner.Deleted = stored.Claims[i].Since
		}
		return owner.Terminating()
	})
	if !owner.Terminating() && !c.inProgress(key.UID) {
		return 0, nil
	}
	again, err := c.cascade(ctx, view, owner, true)
	if c.inProgress(key.UID) {
		// The events of its children can't be traced to an owner that was never seen.
		again = min(cmp.Or(again, recheckAfter), recheckAfter)
	}
	return again, err
}

func hasBoundChild(view *inventory.View, owner *policy.Object) bool {
	label := ownerLabel(owner)
	// A copy has its source's labels, but never Belay's finalizer.
	return view.AnyChild(owner, func(child *policy.Object) bool {
		return child.Labels[label] != "" && (child.HasFinalizer(v1alpha1.FinalizerChild) || !policy.CarriesCopy(child))
	})
}

func ownerLabel(owner *policy.Object) string { return v1alpha1.LabelOwnerPrefix + string(owner.UID) }

// patchOwner writes Belay's finalizer, or its record of a cascade's start.
func (c *controller) patchOwner(ctx context.Context, view *inventory.View, owner, want *policy.Object) error {
	if want == owner || c.inv.Outdated(owner) {
		return nil
	}
	served, err := view.Served(owner.Kind)
	if err != nil {
		return err
	}
	_, err = c.writer.Patch(ctx, served.Resource, owner, want)
	if c.status.NoteWrite(policykind.Ownership, namesOf(view.Set.AsOwner(owner.Kind)), owner.Ref, err); err == nil {
		c.inv.Outdate(owner, owner.ResourceVersion)
	}
	return err
}

// policiesOver lists the enforcing policies under which an owner may have children. One that has gone may have had any.
func policiesOver(view *inventory.View, owner *policy.Object) []*policy.Ownership {
	home := view.Cached(policy.Mark{Ref: policy.Ref{Kind: policy.KindNamespace, Name: owner.Namespace}})
	return slices.DeleteFunc(slices.Clone(view.Set.AsOwner(owner.Kind)), func(p *policy.Ownership) bool {
		return p.Audit() || owner.ResourceVersion != "" && !p.Admits(owner, home)
	})
}

// childKinds lists the kinds in which an owner may have bound children.
func childKinds(view *inventory.View, owner *policy.Object) []schema.GroupKind {
	var kinds []schema.GroupKind
	for _, p := range policiesOver(view, owner) {
		for _, kind := range p.ChildKinds {
			if view.Set.InForce(kind) && !slices.Contains(kinds, kind) && !errors.Is(view.Problem(kind), policy.ErrNotServed) {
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

// blindPolicies names the policies under which an owner may have children that are not known.
func blindPolicies(view *inventory.View, owner *policy.Object) []string {
	return namesOf(slices.DeleteFunc(policiesOver(view, owner), func(p *policy.Ownership) bool {
		return !slices.ContainsFunc(p.ChildKinds, func(kind schema.GroupKind) bool {
			err := view.Problem(kind)
			return err != nil && !errors.Is(err, policy.ErrNotServed)
		})
	}))
}
