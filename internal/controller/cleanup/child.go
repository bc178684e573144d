package cleanup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"belay.dev/belay/internal/inventory"
	"belay.dev/belay/internal/report"
	"belay.dev/belay/policy"
)

// recheckAfter is the wait for a cache that the API server has contradicted.
const recheckAfter = time.Second

// reconcileChild adopts, rebinds, releases or prunes a child, and takes the finalizer off one that was deleted.
func (c *controller) reconcileChild(ctx context.Context, ref policy.Ref) (time.Duration, error) {
	view := c.inv.Forecast(ctx)
	if err := view.Problem(ref.Kind); err != nil && view.Watches(ref.Kind) {
		// A reset brings every child back once its kind can be read.
		return 0, nil
	}
	child := view.Cached(policy.Mark{Ref: ref})
	if child == nil {
		c.board.SetChild(ref)
		c.noteLapses(ref, nil, nil)
		return 0, nil
	}
	if c.inv.Outdated(child) {
		return inventory.OutdatedFor, nil
	}
	if view.Problem(policy.KindNamespace) != nil && !child.Terminating() {
		return 0, nil
	}
	when := policy.Circumstances{Now: time.Now(), PrunedBefore: c.lapses.prunedBefore(child)}
	forecast, err := view.Set.Decide(child, view, when)
	c.publish(view, child, forecast, when)

	when.Prune = c.lapses.granted(child)
	if len(forecast.Departing) > 0 && !child.Terminating() && len(when.Prune) == 0 {
		// The order in which children go is their owner's to keep.
		for _, uid := range forecast.Departing {
			if owner := view.Owner(uid); owner != nil {
				c.owners.AddAfter(gatherEvents, keyOf(owner))
			}
		}
		return 0, nil
	}
	if err == nil && !forecast.Changed && len(when.Prune) == 0 {
		return 0, nil
	}

	confirmed, decideErr := view.Live().Decide(child, forecast, when)
	d := confirmed.Decision()
	if d.Action == policy.Delete && !d.Pruned {
		return recheckAfter, decideErr
	}
	if d.Action == policy.Delete {
		c.lapses.rememberPrune(child, when.Prune)
	}
	result, err := c.apply(ctx, confirmed)
	if err = errors.Join(err, decideErr); err != nil || len(result.Passed) > 0 {
		return 0, err
	}
	if forecast.Changed || len(when.Prune) > 0 {
		return recheckAfter, nil
	}
	return 0, nil
}

// publish counts a child under each of its policies, and notes the claims that may be pruned.
func (c *controller) publish(view *inventory.View, child *policy.Object, enforced policy.Decision, when policy.Circumstances) {
	policies := view.Set.AsChild(child.Kind)
	var rehearsed policy.Decision
	if slices.ContainsFunc(policies, (*policy.Ownership).Audit) {
		// An error leaves the count incomplete, and the policy's status says which kind can't be read.
		rehearsed, _ = view.Set.Rehearsal().Decide(child, view, when)
	}
	var standings []report.Standing
	for _, p := range policies {
		d := enforced
		if p.Audit() {
			d = rehearsed
		}
		if state := d.Standing(p.Name); state != "" {
			standings = append(standings, report.Standing{Policy: p.Name, State: state})
		}
	}
	for _, standing := range c.board.SetChild(child.Ref, standings...) {
		switch p := view.Set.Policy(standing.Policy); standing.State {
		case policy.Unreadable:
			problems := append(slices.Clone(enforced.Problems), rehearsed.Problems...)
			c.events.OnPolicy(p, "", report.Unreadable, fmt.Sprintf("%s: %s", child.Ref, cmp.Or(problems...)))
		case policy.Contested:
			c.events.OnPolicy(p, "", report.Contested, fmt.Sprintf("%s was created again after its prune, and is left alone until its owner changes", child.Ref))
		}
	}

	lapses := enforced.Lapses
	for _, lapse := range rehearsed.Lapses {
		lapse.Policies = slices.DeleteFunc(lapse.Policies, func(name string) bool { return !view.Set.Policy(name).Audit() })
		if len(lapse.Policies) > 0 {
			lapses = append(lapses, lapse)
		}
	}
	c.noteLapses(child.Ref, child, lapses)
	if len(when.PrunedBefore) > 0 && !enforced.Changed {
		c.lapses.forgetPrune(child.Ref)
	}
}

func (c *controller) noteLapses(ref policy.Ref, child *policy.Object, lapses []policy.Lapse) {
	if c.lapses.set(ref, child, lapses, time.Now()) {
		c.prunes.AddAfter(gatherLapses, struct{}{})
	}
}
