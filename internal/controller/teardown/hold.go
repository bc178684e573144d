package teardown

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/util/retry"

	"belay.dev/belay/internal/inventory"
	"belay.dev/belay/internal/metrics"
	"belay.dev/belay/internal/report"
	"belay.dev/belay/internal/write"
	"belay.dev/belay/policy"
	"belay.dev/belay/policy/v1alpha1"
)

const (
	// A watch on one dependent brings the next look. These bound the time between looks.
	shortestPause = 200 * time.Millisecond
	longestPause  = 10 * time.Second
	afterFailure  = 2 * time.Second
	// Between complete surveys, only the kinds that had dependents are listed.
	completeEvery = 30 * time.Second
)

// hold is the controller's memory of one terminating namespace.
type hold struct {
	// All has the policies in Audit mode too.
	enforced, all policy.Teardown
	// due is when to look next; zero for never.
	due              time.Time
	looked, surveyed time.Time
	only             policy.Kinds
	waits            map[string]policy.Wait
	// held and rehearsed say that the event for each has been recorded.
	held, rehearsed bool

	woken    atomic.Bool
	watching *sentinel
}

func (h *hold) request(now time.Time) inventory.SurveyRequest {
	if now.Sub(h.surveyed) >= completeEvery {
		h.only = nil
	}
	return inventory.SurveyRequest{Teardown: h.all, Only: h.only}
}

// actBlind handles a namespace when not even discovery answers. Only its deadline can release it.
func (c *controller) actBlind(ctx context.Context, view *inventory.View, h *hold, cause error) error {
	if h.due = time.Now().Add(afterFailure); !h.enforced.Holding() || time.Now().Before(h.enforced.Deadline()) {
		return nil
	}
	return c.release(ctx, view, h, policy.Verdict{TimedOut: true, Wait: policy.Wait{Blind: []policy.BlindSpot{{Err: cause}}}})
}

// act releases a namespace or goes on holding it. Only a complete survey can release.
func (c *controller) act(ctx context.Context, view *inventory.View, h *hold, survey policy.Survey, kinds policy.Kinds, complete bool) error {
	now := time.Now()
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
	c.rehearse(view, h)
	maps.Copy(h.waits, verdict.ByPolicy)
	switch {
	case !h.enforced.Holding() && all.Release:
		h.due = time.Time{}
		h.stopWatching()
		return nil
	case !h.enforced.Holding():
		c.await(ctx, h, all, kinds, now)
		return nil
	case verdict.Release:
		h.due, h.only = now.Add(afterFailure), nil
		// Pods that are left at the timeout are at least asked to go first.
		swept := c.sweep(ctx, view, h.enforced.Namespace, verdict.Sweep, kinds)
		return errors.Join(swept, c.release(ctx, view, h, verdict))
	}
	c.inv.RememberWait(h.enforced.Namespace, verdict.Wait)
	if !h.held {
		h.held = true
		c.events.OnObject(view.Set.Kinds(), h.enforced.Namespace, report.Held, "held: "+h.enforced.Explain(verdict.Wait))
	}
	c.await(ctx, h, verdict, kinds, now)
	// What may be swept depends on other kinds too, such as whether Pods are left.
	if !complete {
		return nil
	}
	err := c.sweep(ctx, view, h.enforced.Namespace, verdict.Sweep, kinds)
	if err != nil {
		h.due, h.only = now.Add(afterFailure), nil
	}
	return err
}

func (c *controller) rehearse(view *inventory.View, h *hold) {
	for name, wait := range h.waits {
		if !h.rehearsed {
			h.rehearsed = true
			c.events.OnObject(view.Set.Kinds(), h.all.Namespace, report.WouldHold, fmt.Sprintf("policy %s would hold it: %s", name, wait))
		}
	}
}

// await arranges the next look into a namespace that is still waiting.
func (c *controller) await(ctx context.Context, h *hold, verdict policy.Verdict, kinds policy.Kinds, now time.Time) {
	h.due, h.only = now.Add(longestPause), policy.Kinds{}
	for _, dependent := range verdict.Dependents {
		h.only[dependent.Object.Kind] = kinds[dependent.Object.Kind]
	}
	if len(verdict.Dependents) == 0 {
		h.due = now.Add(afterFailure)
	} else {
		// The namespace waits for them all, so nothing can change before any one of them has.
		first := verdict.Dependents[0].Object
		c.watch(ctx, h, kinds[first.Kind].Resource, first)
	}
	if len(verdict.Blind) > 0 {
		h.only = nil
	}
	for _, wait := range h.waits {
		if wait.Deadline.Before(h.due) {
			h.due = wait.Deadline
		}
	}
}

// sweep deletes the unheld objects that a held one would shield from the namespace controller.
func (c *controller) sweep(ctx context.Context, view *inventory.View, ns *policy.Object, objects []*policy.Object, kinds policy.Kinds) error {
	if len(objects) == 0 {
		return nil
	}
	// Read after the list, this shows that the objects were in this namespace and not in a successor.
	live, err := view.Live().Read(policy.Mark{Ref: ns.Ref})
	if !live.Terminating() || live.UID != ns.UID {
		return err
	}
	var errs []error
	for _, o := range objects {
		_, err := c.writer.Delete(ctx, kinds[o.Kind].Resource, o, write.Cause{Trigger: write.Teardown, Reason: "its namespace is being deleted"})
		if apierrors.IsForbidden(err) {
			c.board.Refused()
		}
		errs = append(errs, err)
	}
	return errors.Join(errs...)
}

func (c *controller) release(ctx context.Context, view *inventory.View, h *hold, verdict policy.Verdict) error {
	ns := h.enforced.Namespace
	if err := c.label(ctx, view, ns, v1alpha1.TeardownReleased); err != nil {
		return err
	}
	h.due, h.waits = time.Time{}, nil
	h.stopWatching()
	switch {
	case verdict.TimedOut:
		metrics.Timeouts.WithLabelValues("teardown").Inc()
		c.events.OnObject(view.Set.Kinds(), ns, report.HoldTimeout, "released at its timeout, with "+verdict.String())
	case h.held:
		c.events.OnObject(view.Set.Kinds(), ns, report.Released, "released: no dependent is left")
	}
	return nil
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
