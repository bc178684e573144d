package inventory

import (
	"context"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"belay.dev/belay/policy/object"
	"belay.dev/belay/policy/protection"
)

// ProtectedError says that a ProtectionPolicy refuses a delete that Belay was about to make.
type ProtectedError struct {
	Target  object.Ref
	Refusal protection.Refusal
}

// Error names no dependent, since it goes into events and statuses that others may read.
func (e *ProtectedError) Error() string {
	if e.Refusal.Object.Ref != e.Target {
		return fmt.Sprintf("deleting %s would take along an object that is protected by ProtectionPolicy %s", e.Target, e.Refusal.Policy)
	}
	return fmt.Sprintf("%s is protected by ProtectionPolicy %s", e.Target, e.Refusal.Policy)
}

// AskProtection returns nil only if the ProtectionPolicies let Belay delete an object. Belay can't leave that
// to its own webhook, which the API server passes over when it can't be reached. A refusal is a [ProtectedError].
func (inv *Inventory) AskProtection(ctx context.Context, resource schema.GroupVersionResource, o *object.Object) error {
	view := inv.Forecast(ctx)
	if !view.protects() {
		return nil
	}
	// The inventory's copy may lack labels that protection reads.
	whole, err := inv.api.Get(ctx, resource, o.Ref)
	if err != nil {
		return err
	}
	if whole == nil || whole.UID != o.UID {
		// The delete's precondition will find that it has gone.
		return nil
	}
	return view.askProtection(whole)
}

// AskProtection is [Inventory.AskProtection] for the child, whose writes name the version that was decided on.
// That needs no read if the inventory has the same version, with every key that protection reads.
func (c Confirmed) AskProtection(ctx context.Context, resource schema.GroupVersionResource) error {
	view := c.live.inv.Forecast(ctx)
	if !view.protects() {
		return nil
	}
	if kept := view.keptForProtection(c.child); kept != nil {
		return view.askProtection(kept)
	}
	return view.inv.AskProtection(ctx, resource, c.child)
}

func (v *View) protects() bool {
	return slices.ContainsFunc(v.Set.Protection.Policies, func(p *protection.Policy) bool { return !p.Audit() })
}

func (v *View) keptForProtection(o *object.Object) *object.Object {
	v.inv.mu.RLock()
	defer v.inv.mu.RUnlock()
	s, err := v.store(o.Kind)
	if err != nil || !v.Set.Protection.ReadsOnly(s.feed.keys) {
		return nil
	}
	if e := s.byUID[o.UID]; e != nil && e.object.ResourceVersion == o.ResourceVersion {
		return e.object
	}
	return nil
}

func (v *View) askProtection(o *object.Object) error {
	request := protection.Request{Object: o, Now: time.Now()}
	refusals, err := v.WithNewKinds(request).CheckDelete(request)
	for _, refusal := range refusals {
		if !refusal.Audit {
			return &ProtectedError{Target: o.Ref, Refusal: refusal}
		}
	}
	if err != nil {
		return fmt.Errorf("finding out whether %s is protected: %w", o.Ref, err)
	}
	return nil
}
