package cleanup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"belay.dev/belay/internal/inventory"
	"belay.dev/belay/internal/policykind"
	"belay.dev/belay/internal/report"
	"belay.dev/belay/policy"
)

// recheckAfter is the wait for a cache that the API server has contradicted.
const recheckAfter = time.Second

// reconcileChild stamps, unstamps or prunes a child, and takes the finalizer off one that was deleted.
func (c *controller) reconcileChild(ctx context.Context, ref policy.Ref) (time.Duration, error) {
	view := c.inv.Forecast(ctx)
	child, unreadable := view.Lookup(policy.Mark{Ref: ref})
	if unreadable != nil {
		// A reset brings every child back once its kind can be read.
		return 0, nil
	}
	if child == nil {
		c.status.SetChild(ref)
		c.status.ClearProblem(policykind.Ownership, ref)
		c.noteCandidates(ref, nil, nil)
		return 0, nil
	}
	if c.inv.Outdated(child) {
		return inventory.OutdatedFor, nil
	}
	if view.Problem(policy.KindNamespace) != nil && !child.Terminating() {
		return 0, nil
	}
	when := policy.Circumstances{Now: c.clock.Now(), PrunedBefore: c.candidates.prunedBefore(child)}
	forecast, err := view.Set.Decide(child, view, when)
	// A forecast that fails, as while a kind is listed anew, must not cost a prune its approval.
	if err == nil || len(c.candidates.granted(child)) == 0 {
		c.publish(view, child, forecast, when)
	}
	when.Prune = c.candidates.granted(child)
	if len(forecast.Departing) > 0 && !child.Terminating() && len(when.Prune) == 0 {
		c.leaveToOwners(view, forecast)
		return 0, nil
	}
	if err == nil && !forecast.Changed && len(when.Prune) == 0 {
		return 0, nil
	}
	return c.writeChild(ctx, view, child, forecast, when)
}

// leaveToOwners queues the deleted owners of a child, since they keep the order in which children go.
func (c *controller) leaveToOwners(view *inventory.View, forecast policy.Decision) {
	for _, uid := range forecast.Departing {
		if owner := view.Owner(uid); owner != nil {
			c.owners.AddAfter(gatherEvents, keyOf(owner))
		} else if i := slices.IndexFunc(forecast.Claims, func(claim policy.Claim) bool { return claim.UID == uid }); i >= 0 {
			// The owner went before this process began, and only the child's scheduled claim remembers it.
			c.owners.AddAfter(gatherEvents, policy.Mark{Ref: forecast.Claims[i].Owner, UID: uid})
		}
	}
}

// writeChild confirms a forecast, and carries out anything but a cascade's delete.
func (c *controller) writeChild(ctx context.Context, view *inventory.View, child *policy.Object, forecast policy.Decision, when policy.Circumstances) (time.Duration, error) {
	restamps := forecast.Changed && !child.Terminating() && len(when.Prune) == 0
	if restamps {
		if wait := c.yield(ctx, view, forecast.Want, answerable(view.Set, child, forecast)); wait > 0 {
			return wait, nil
		}
	}
	confirmed, decideErr := view.Live().Decide(child, forecast, when)
	d := confirmed.Decision()
	if d.Action == policy.Delete && !d.Pruned {
		return recheckAfter, decideErr
	}
	if d.Action == policy.Delete {
		c.candidates.rememberPrune(child, when.Prune)
	}
	result, err := c.apply(ctx, confirmed, "")
	if result.Patched && restamps {
		c.undone.wrote(stampsOn(d.Want))
	}
	if err = errors.Join(err, decideErr); err != nil || len(result.Passed) > 0 {
		return 0, err
	}
	if forecast.Changed || len(when.Prune) > 0 {
		return recheckAfter, nil
	}
	return 0, nil
}

// withoutTombstones is a view that has seen no deletion. Audit mode stores no claim,
// so a child whose owner has gone is pending there, however recently that was.
type withoutTombstones struct{ *inventory.View }

// Departure implements policy.Cluster.
func (withoutTombstones) Departure(policy.Mark) *policy.Departure { return nil }

// publish counts a child under each of its policies, and notes the claims that may be pruned.
func (c *controller) publish(view *inventory.View, child *policy.Object, enforced policy.Decision, when policy.Circumstances) {
	policies := view.Set.AsChild(child.Kind)
	var audited policy.Decision
	if slices.ContainsFunc(policies, (*policy.Ownership).Audit) {
		// An error leaves the count incomplete, and the policy's status says which kind can't be read.
		audited, _ = view.Set.Rehearsal().Decide(child, withoutTombstones{view}, when)
	}
	var states []report.ChildState
	for _, p := range policies {
		d := enforced
		if p.Audit() {
			d = audited
		}
		if state := d.Standing(p.Name); state != "" {
			states = append(states, report.ChildState{Policy: p.Name, State: state})
		}
	}
	for _, fresh := range c.status.SetChild(child.Ref, states...) {
		switch p := view.Set.Policy(fresh.Policy); fresh.State {
		case policy.Unreadable:
			problems := append(slices.Clone(enforced.Problems), audited.Problems...)
			c.events.OnPolicy(policykind.Ownership, p, "", report.Unreadable, fmt.Sprintf("%s: %s", child.Ref, cmp.Or(problems...)))
		case policy.Contested:
			c.events.OnPolicy(policykind.Ownership, p, "", report.Contested, fmt.Sprintf("%s was created again after its prune, and is left alone until its owner changes", child.Ref))
		}
	}

	candidates := enforced.Lapses
	for _, candidate := range audited.Lapses {
		candidate.Policies = slices.DeleteFunc(candidate.Policies, func(name string) bool { return !view.Set.Policy(name).Audit() })
		if len(candidate.Policies) > 0 {
			candidates = append(candidates, candidate)
		}
	}
	c.noteCandidates(child.Ref, child, candidates)
	if len(when.PrunedBefore) > 0 && !enforced.Changed {
		c.candidates.forgetPrune(child.Ref)
	}
}

func (c *controller) noteCandidates(ref policy.Ref, child *policy.Object, candidates []policy.Lapse) {
	if c.candidates.set(ref, child, candidates, c.clock.Now()) {
		c.prunes.AddAfter(gatherCandidates, struct{}{})
	}
}
