package cleanup

import (
	"context"
	"errors"
	"slices"
	"time"

	"belay.dev/belay/internal/inventory"
	"belay.dev/belay/internal/policykind"
	"belay.dev/belay/policy/object"
	"belay.dev/belay/policy/ownership"
)

// reconcileChild stamps, unstamps or prunes a child, and takes the finalizer off one that was deleted.
func (c *controller) reconcileChild(ctx context.Context, ref object.Ref) (time.Duration, error) {
	view := c.inv.Forecast(ctx)
	child, err := view.Lookup(object.Mark{Ref: ref})
	switch {
	case err != nil:
		// Its kind can't be listed. A resync queues every child again once it can.
		return 0, nil
	case child == nil:
		c.status.SetChild(ref)
		c.status.ClearProblem(policykind.Ownership, ref)
		c.notePruneCandidates(ref, nil, nil)
		return 0, nil
	case c.inv.Outdated(child):
		return inventory.OutdatedFor, nil
	case view.Problem(object.KindNamespace) != nil && !child.Terminating():
		// Without the namespaces' labels nothing can be decided, but that a deleted child loses its finalizer.
		return 0, nil
	}

	when := ownership.Circumstances{Now: c.clock.Now(), PrunedBefore: c.candidates.prunedBefore(child)}
	forecast, forecastErr := view.Set.Ownership.Decide(child, view, when)
	// A forecast that failed has no prune candidates. Reporting it would withdraw a prune that was already approved.
	if forecastErr == nil || len(c.candidates.granted(child)) == 0 {
		c.reportChild(view, child, forecast, when)
	}
	when.Prune = c.candidates.granted(child)
	switch {
	case len(when.Prune) > 0:
		return c.writeChild(ctx, view, child, forecast, when)
	case len(forecast.DeletedOwners) > 0 && !child.Terminating():
		c.queueDeletedOwners(view, forecast)
		return 0, nil
	case forecast.Changed || forecastErr != nil:
		return c.writeChild(ctx, view, child, forecast, when)
	}
	return 0, nil
}

// queueDeletedOwners leaves a child to its owners' cascades, which keep the order in which children go.
func (c *controller) queueDeletedOwners(view *inventory.View, forecast ownership.Decision) {
	for _, uid := range forecast.DeletedOwners {
		if owner := view.Owner(uid); owner != nil {
			c.owners.AddAfter(ownerQueueDelay, keyOf(owner))
			continue
		}
		// The owner went before this process began, and only the child's scheduled claim remembers it.
		i := slices.IndexFunc(forecast.Claims, func(claim ownership.Claim) bool { return claim.UID == uid })
		if i >= 0 {
			c.owners.AddAfter(ownerQueueDelay, object.Mark{Ref: forecast.Claims[i].Owner, UID: uid})
		}
	}
}

// writeChild decides again against the API server, and carries out anything but a cascade's delete.
func (c *controller) writeChild(ctx context.Context, view *inventory.View, child *object.Object, forecast ownership.Decision, when ownership.Circumstances) (time.Duration, error) {
	pruning := len(when.Prune) > 0
	stamping := forecast.Changed && !child.Terminating() && !pruning
	if stamping {
		wait := c.backOffFromUndoneStamps(ctx, view, forecast.Want, policiesAnsweringFor(view.Set, child, forecast))
		if wait > 0 {
			return wait, nil
		}
	}
	confirmed, decideErr := view.Live().Decide(child, forecast, when)
	decision := confirmed.Decision()
	if decision.Action == ownership.Delete {
		if !decision.Pruned {
			// An owner has just been deleted. Its cascade takes the child once the cache shows that.
			return cacheCatchUp, decideErr
		}
		c.candidates.rememberPrune(child, when.Prune)
	}
	result, applyErr := c.apply(ctx, confirmed, "")
	if result.Patched && stamping {
		c.undoneStamps.wrote(stampsOn(decision.Want))
	}
	if err := errors.Join(applyErr, decideErr); err != nil {
		return 0, err
	}
	writeExpected, eventOnItsWay := forecast.Changed || pruning, len(result.Passed) > 0
	if writeExpected && !eventOnItsWay {
		return cacheCatchUp, nil
	}
	return 0, nil
}
