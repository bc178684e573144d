package teardown

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"

	"belay.dev/belay/internal/inventory"
	"belay.dev/belay/internal/metrics"
	"belay.dev/belay/internal/policykind"
	"belay.dev/belay/internal/report"
	"belay.dev/belay/policy/object"
	"belay.dev/belay/policy/teardown"
)

// hold is the controller's memory of one terminating namespace.
type hold struct {
	schedule
	// enforced has the policies that hold the namespace, and all those in Audit mode too.
	enforced, all teardown.Teardown
	// survey is the last complete one, with what has been listed since.
	survey teardown.Survey
	waits  map[string]teardown.Wait
	// These say that the event for each has been recorded.
	held, audited, untied bool
	// over is the verdict that ended the hold, while the label that says so is still to be written.
	over     *teardown.Verdict
	woken    atomic.Bool
	watching inventory.DependentWatch
}

func (h *hold) request(now time.Time) inventory.SurveyRequest {
	if h.over != nil {
		return inventory.SurveyRequest{Teardown: h.all, Only: object.Kinds{}}
	}
	return inventory.SurveyRequest{Teardown: h.all, Only: h.kinds(now), Groups: h.groups}
}

func (h *hold) policyNames() (names []string) {
	for _, p := range h.enforced.Policies {
		names = append(names, p.Name)
	}
	return names
}

// actBlind handles a namespace when not even discovery answers. Only its deadline can release it.
func (c *controller) actBlind(ctx context.Context, view *inventory.View, h *hold, cause error) error {
	now := c.clock.Now()
	h.backOff(now)
	if !h.enforced.Holding() || now.Before(h.enforced.Deadline()) {
		return nil
	}
	return c.release(ctx, view, h, teardown.Verdict{Release: true, TimedOut: true, Wait: teardown.Wait{Unknown: cause}})
}

// act releases a namespace or goes on holding it, given what was found of the
// listed kinds. With none listed the survey is complete, and only such a one can release.
func (c *controller) act(ctx context.Context, view *inventory.View, h *hold, listed object.Kinds, found teardown.Survey, kinds object.Kinds) error {
	if h.over != nil {
		return c.release(ctx, view, h, *h.over)
	}
	now, complete := c.clock.Now(), listed == nil
	h.looked = now
	if complete {
		h.surveyed = now
	} else {
		found = h.survey.Updated(found, listed)
	}
	// A kind may be too new for the view, and a dependent elsewhere may be of a kind that wasn't listed here.
	served := maps.Clone(view.Set.Kinds())
	maps.Copy(served, kinds)
	h.survey = view.Examine(h.all, found, served, now)

	verdict, all := h.enforced.Judge(h.survey, now), h.all.Judge(h.survey, now)
	ends := all.Release || (h.enforced.Holding() && verdict.Release)
	if ends && !complete {
		h.due, h.only = now, nil
		return nil
	}
	// A policy in Audit mode must not change what the others hold, or whom they wait for.
	h.waits = all.ByPolicy
	for _, p := range h.enforced.Policies {
		delete(h.waits, p.Name)
	}
	c.audit(view, h)
	maps.Copy(h.waits, verdict.ByPolicy)
	c.nameCycles(ctx, view, h, verdict.Cycles)
	switch {
	case !h.enforced.Holding() && all.Release:
		h.due = time.Time{}
		h.watching.Stop()
		return nil
	case !h.enforced.Holding():
		c.await(ctx, h, served, now, all)
		return nil
	case verdict.Release:
		return c.release(ctx, view, h, verdict)
	}
	c.inv.RememberVerdict(h.enforced, verdict, 2*longestPause)
	if !h.held {
		h.held = true
		c.events.OnObject(view.Set.Kinds(), h.enforced.Namespace, report.Held, "held: "+h.enforced.ExplainBriefly(verdict.Wait))
	}
	c.await(ctx, h, served, now, verdict, all)
	return c.countHeldBack(ctx, view, h.enforced.Namespace, verdict)
}

// audit records, once, that a policy in Audit mode would hold the namespace.
func (c *controller) audit(view *inventory.View, h *hold) {
	if h.audited || len(h.waits) == 0 {
		return
	}
	h.audited = true
	name := slices.Min(slices.Collect(maps.Keys(h.waits)))
	c.events.OnObject(view.Set.Kinds(), h.all.Namespace, report.WouldHold, fmt.Sprintf("policy %s would hold it: %s", name, h.waits[name].Summary()))
}

// nameCycles records, once, which objects would have waited for each other.
func (c *controller) nameCycles(ctx context.Context, view *inventory.View, h *hold, cycles []teardown.Cycle) {
	if h.untied || len(cycles) == 0 {
		return
	}
	h.untied = true
	logr.FromContextOrDiscard(ctx).Info("Broke a cycle of holds", "namespace", h.enforced.Namespace.Name, "cycle", cycles[0].String(), "cycles", len(cycles))
	c.events.OnObject(view.Set.Kinds(), h.enforced.Namespace, report.HoldCycle, cycles[0].Summary())
}

// await has a namespace that is still waiting looked into again when a deadline comes, or a dependent of the first verdict changes.
func (c *controller) await(ctx context.Context, h *hold, kinds object.Kinds, now time.Time, verdicts ...teardown.Verdict) {
	var awaited teardown.Wait
	deadlines := slices.Collect(maps.Values(h.survey.GivenUp))
	for _, v := range verdicts {
		awaited.Dependents, awaited.Blind = append(awaited.Dependents, v.Dependents...), append(awaited.Blind, v.Blind...)
		deadlines = append(deadlines, v.Deadlines()...)
	}
	h.await(awaited, kinds, deadlines, now)
	if next := verdicts[0].Next(); next != nil {
		h.watching.Follow(ctx, c.inv.API(), kinds[next.Kind].Resource, next, func() {
			h.woken.Store(true)
			c.poke()
		})
	}
}

// release ends a hold. The webhook lets deletes pass from now on, even if the namespace can't be labelled.
func (c *controller) release(ctx context.Context, view *inventory.View, h *hold, verdict teardown.Verdict) error {
	ns, now := h.enforced.Namespace, c.clock.Now()
	if h.over == nil {
		h.over, h.survey, h.waits, h.pause = &verdict, teardown.Survey{}, nil, 0
		h.watching.Stop()
		c.inv.RememberVerdict(h.enforced, verdict, h.enforced.End().Sub(now))
		switch {
		case verdict.TimedOut:
			metrics.Timeouts.WithLabelValues("teardown").Inc()
			c.events.OnObject(view.Set.Kinds(), ns, report.HoldTimeout, "released at its timeout, with "+verdict.Summary())
		case h.held:
			c.events.OnObject(view.Set.Kinds(), ns, report.Released, "released: no dependent is left")
		}
	}
	err := c.label(ctx, view, ns)
	c.status.NoteWrite(policykind.Teardown, h.policyNames(), ns.Ref, err)
	h.due = time.Time{}
	if err != nil {
		h.backOff(now)
	}
	return err
}
