package teardown

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/util/retry"

	"belay.dev/belay/internal/inventory"
	"belay.dev/belay/internal/metrics"
	"belay.dev/belay/internal/policykind"
	"belay.dev/belay/internal/report"
	"belay.dev/belay/policy"
	"belay.dev/belay/policy/v1alpha1"
)

// hold is the controller's memory of one terminating namespace.
type hold struct {
	schedule
	// enforced has the policies that hold the namespace, and all those in Audit mode too.
	enforced, all policy.Teardown
	waits         map[string]policy.Wait
	// held and audited say that the event for each has been recorded.
	held, audited bool
	// over is the verdict that ended the hold, while the label that says so is still to be written.
	over     *policy.Verdict
	woken    atomic.Bool
	watching inventory.DependentWatch
}

func (h *hold) request(now time.Time) inventory.SurveyRequest {
	if h.over != nil {
		return inventory.SurveyRequest{Teardown: h.all, Only: policy.Kinds{}}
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
	if h.backOff(now); !h.enforced.Holding() || now.Before(h.enforced.Deadline()) {
		return nil
	}
	return c.release(ctx, view, h, policy.Verdict{Release: true, TimedOut: true, Wait: policy.Wait{Blind: []policy.BlindSpot{{Err: cause}}}})
}

// act releases a namespace or goes on holding it. Only a complete survey can release.
func (c *controller) act(ctx context.Context, view *inventory.View, live *inventory.LiveTeardowns, h *hold, survey policy.Survey, kinds policy.Kinds, complete bool) error {
	if h.over != nil {
		return c.release(ctx, view, h, *h.over)
	}
	now := c.clock.Now()
	if h.looked = now; complete {
		h.surveyed = now
	}
	verdict, all := h.enforced.Judge(survey, now), h.all.Judge(survey, now)
	if !complete && (all.Release || h.enforced.Holding() && verdict.Release) {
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
	switch {
	case !h.enforced.Holding() && all.Release:
		h.due = time.Time{}
		h.watching.Stop()
		return nil
	case !h.enforced.Holding():
		c.await(ctx, h, all.Wait, survey, kinds, now)
		return nil
	case verdict.Release:
		// Pods that are left at the timeout are at least asked to go first.
		swept := c.sweep(ctx, live, h, verdict.Sweep, kinds)
		return errors.Join(swept, c.release(ctx, view, h, verdict))
	}
	c.inv.RememberVerdict(h.enforced, verdict, 2*longestPause)
	if !h.held {
		h.held = true
		c.events.OnObject(view.Set.Kinds(), h.enforced.Namespace, report.Held, "held: "+h.enforced.Explain(verdict.Wait))
	}
	c.await(ctx, h, verdict.Wait, survey, kinds, now)
	// What may be swept depends on other kinds too, such as whether Pods are left.
	if !complete {
		return nil
	}
	err := c.sweep(ctx, live, h, verdict.Sweep, kinds)
	if err != nil {
		h.only = nil
	}
	// A NetworkPolicy is swept once the Pods have gone, and no watch tells of that.
	h.stale = slices.ContainsFunc(survey.Objects, func(o *policy.Object) bool { return o.Kind.Kind == "Pod" && o.Terminating() }) || len(verdict.Sweep) > 0
	return err
}

// audit records, once, that a policy in Audit mode would hold the namespace.
func (c *controller) audit(view *inventory.View, h *hold) {
	for name, wait := range h.waits {
		if !h.audited {
			h.audited = true
			c.events.OnObject(view.Set.Kinds(), h.all.Namespace, report.WouldHold, fmt.Sprintf("policy %s would hold it: %s", name, wait))
		}
	}
}

// await has a namespace that is still waiting looked into again when a dependent changes or a deadline comes.
func (c *controller) await(ctx context.Context, h *hold, wait policy.Wait, survey policy.Survey, kinds policy.Kinds, now time.Time) {
	deadlines := slices.Collect(maps.Values(survey.GivenUp))
	for _, wait := range h.waits {
		deadlines = append(deadlines, wait.Deadline)
	}
	h.await(wait, kinds, deadlines, now)
	if len(wait.Dependents) > 0 {
		first := wait.Dependents[0].Object
		h.watching.Follow(ctx, c.inv.API(), kinds[first.Kind].Resource, first, func() {
			h.woken.Store(true)
			c.poke()
		})
	}
}

// sweep deletes the unheld objects that a held one would shield from the namespace controller.
func (c *controller) sweep(ctx context.Context, live *inventory.LiveTeardowns, h *hold, objects []*policy.Object, kinds policy.Kinds) error {
	if len(objects) == 0 {
		return nil
	}
	confirmed, err := live.Confirm(h.enforced)
	if confirmed == nil {
		return err
	}
	var errs []error
	for _, o := range objects {
		errs = append(errs, c.writer.Sweep(ctx, confirmed, kinds[o.Kind].Resource, o))
	}
	c.status.NoteWrite(policykind.Teardown, h.policyNames(), h.enforced.Namespace.Ref, cmp.Or(errs...))
	return errors.Join(errs...)
}

// release ends a hold. The webhook lets deletes pass from now on, even if the namespace can't be labelled.
func (c *controller) release(ctx context.Context, view *inventory.View, h *hold, verdict policy.Verdict) error {
	ns, now := h.enforced.Namespace, c.clock.Now()
	if h.over == nil {
		h.over, h.waits, h.pause = &verdict, nil, 0
		h.watching.Stop()
		c.inv.RememberVerdict(h.enforced, verdict, h.enforced.Deadline().Sub(now))
		switch {
		case verdict.TimedOut:
			metrics.Timeouts.WithLabelValues("teardown").Inc()
			c.events.OnObject(view.Set.Kinds(), ns, report.HoldTimeout, "released at its timeout, with "+verdict.String())
		case h.held:
			c.events.OnObject(view.Set.Kinds(), ns, report.Released, "released: no dependent is left")
		}
	}
	err := c.label(ctx, view, ns, v1alpha1.TeardownReleased)
	c.status.NoteWrite(policykind.Teardown, h.policyNames(), ns.Ref, err)
	if h.due = (time.Time{}); err != nil {
		h.backOff(now)
	}
	return err
}

// label sets the teardown label of a terminating namespace or, given no value, removes it from a live one.
func (c *controller) label(ctx context.Context, view *inventory.View, ns *policy.Object, value string) error {
	uid := ns.UID
	return retry.RetryOnConflict(retry.DefaultRetry, func() error {
		if ns == nil || ns.UID != uid || ns.Terminating() != (value != "") {
			return nil
		}
		want := *ns
		want.Labels = map[string]string{}
		maps.Copy(want.Labels, ns.Labels)
		if want.Labels[v1alpha1.LabelTeardown] = value; value == "" {
			delete(want.Labels, v1alpha1.LabelTeardown)
		}
		_, err := c.writer.Patch(ctx, view.Set.Kinds()[policy.KindNamespace].Resource, ns, &want)
		// The namespace controller keeps rewriting the namespace's conditions.
		if apierrors.IsConflict(err) {
			fresh, readErr := view.Live().Read(policy.Mark{Ref: ns.Ref})
			if ns = fresh; readErr != nil {
				return readErr
			}
		}
		return err
	})
}
