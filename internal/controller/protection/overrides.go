package protection

import (
	"context"
	"errors"
	"maps"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"belay.dev/belay/internal/inventory"
	"belay.dev/belay/internal/requester"
	"belay.dev/belay/policy/object"
	"belay.dev/belay/policy/protection"
	"belay.dev/belay/policy/v1alpha1"
)

// renewOverrides keeps the override of an owner on record for as long as its finalizers take. The record is an Event,
// which Kubernetes drops after an hour, and without it the garbage collector would be refused the owner's protected dependents.
func (c *controller) renewOverrides(ctx context.Context, _ struct{}) (time.Duration, error) {
	view, every := c.inv.Forecast(ctx), c.inv.Timers.OverrideRenewal
	if view.Set == nil {
		return 0, inventory.ErrSyncing
	}
	lingers := func(o *object.Object) bool { return o.Terminating() && c.clock.Since(o.Deleted) > every }
	for _, kind := range ownerKinds(view) {
		owners, err := view.Select(kind, lingers)
		if errors.Is(err, inventory.ErrSyncing) {
			return every, err
		}
		for _, owner := range owners {
			// One failure must not have every other owner read again at once. The next round comes before the record expires.
			if err := c.renewOverride(ctx, view, owner); err != nil {
				logr.FromContextOrDiscard(ctx).Error(err, "The record of an override was not renewed", "object", owner.String())
			}
		}
	}
	return every, nil
}

func ownerKinds(view *inventory.View) (kinds []schema.GroupKind) {
	for _, p := range view.Set.Protection.Policies {
		if p.Audit() {
			continue
		}
		for _, kind := range p.Status.OwnerKinds {
			kinds = append(kinds, kind.GroupKind())
		}
	}
	return object.SortKinds(kinds)
}

func (c *controller) renewOverride(ctx context.Context, view *inventory.View, owner *object.Object) error {
	// An owner further down has no label, but is on record with the one above it.
	if !protection.Lifted(owner) {
		recorded, err := requester.Overridden(ctx, c.inv.API(), c.inv.Namespace(), owner.UID)
		if !recorded {
			return err
		}
	}
	override, unsure := view.CheckOverride(protection.Request{Object: asJustOverridden(owner), Now: c.clock.Now()})
	return errors.Join(unsure, requester.New(c.inv.API(), c.inv.Namespace()).RenewOverride(ctx, owner, override.Owners))
}

// asJustOverridden returns a terminating owner as it would be in the review of a delete that passes by the label.
func asJustOverridden(owner *object.Object) *object.Object {
	asked := *owner
	asked.Deleted, asked.Labels = time.Time{}, map[string]string{}
	maps.Copy(asked.Labels, owner.Labels)
	asked.Labels[v1alpha1.LabelAllowDelete] = "true"
	return &asked
}
