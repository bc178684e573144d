package recovery

import (
	"context"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"belay.dev/belay/policy/object"
	"belay.dev/belay/policy/protection"
	"belay.dev/belay/policy/recovery"
)

// Fates tells, from memory, what becomes of the disks of the claims among some objects, and of those in the namespaces among them.
// It knows of none while there is no RecoveryPolicy.
func (c *Controller) Fates(ctx context.Context, going ...*object.Object) (fates []recovery.Fate) {
	w := c.watches.Load()
	if w == nil {
		return nil
	}
	volumes := map[string]types.UID{}
	for _, o := range going {
		var claims []*recovery.Claim
		switch o.Kind {
		case object.KindNamespace:
			claims = w.claims.inNamespace(o.Name)
		case object.KindClaim:
			claims = append(claims, w.claims.get(types.NamespacedName{Namespace: o.Namespace, Name: o.Name}))
		}
		for _, claim := range claims {
			if claim != nil {
				volumes[claim.Volume] = claim.UID
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(volumes)) {
		v := w.volume(name)
		if v == nil || v.Claim.UID != volumes[name] {
			continue
		}
		fate := recovery.FateOf(v)
		if d := w.forecast(&c.inv.Set().Recovery, v, c.clock.Now()); fate.Destroyed && d.Action == recovery.Retain {
			fate.Destroyed, fate.Pending, fate.KeptFor = false, true, d.Terms.Longest().KeepFor.Duration
		}
		fate.Protected = fate.KeptFor > 0 && c.staysProtected(ctx, v, w.claims.get(v.Claim.NamespacedName))
		fates = append(fates, fate)
	}
	return fates
}

// staysProtected forecasts whether a ProtectionPolicy will object to a disk's expiry. One that objects for the sake of dependents may not by then.
func (c *Controller) staysProtected(ctx context.Context, v *recovery.Volume, claim *recovery.Claim) bool {
	if claim == nil {
		return false
	}
	ofVolume, ofClaim := v.Objects(claim)
	if protection.Lifted(ofVolume) {
		return false
	}
	view := c.inv.Forecast(ctx)
	lasting := func(r protection.Refusal) bool { return !r.Audit && len(r.Dependents) == 0 && r.Blind == nil }
	return slices.ContainsFunc([]*object.Object{ofVolume, ofClaim}, func(o *object.Object) bool {
		// This only words a warning, so what can't be read is left out.
		refusals, _ := view.ForecastDelete(protection.Request{Object: o, Now: c.clock.Now()})
		return slices.ContainsFunc(refusals, lasting)
	})
}
