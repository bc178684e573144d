package cleanup

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"belay.dev/belay/internal/inventory"
	"belay.dev/belay/internal/queue"
	"belay.dev/belay/policy"
)

// One confirmation of an owner's deletion serves for this long. A larger cascade
// then goes to the back of the queue, and confirms again.
const slice = 2 * time.Second

// retryExpired is the pace at which a cascade that has timed out tries its failed deletes again.
const retryExpired = time.Minute

// An owner whose children are all in other owners' hands plans only this often, which its clock needs.
const replanBusy = 5 * time.Second

// cascade takes an owner's deletion one step further, and lets the owner go when it is done.
func (c *controller) cascade(ctx context.Context, view *inventory.View, owner *policy.Object, gone bool) (time.Duration, error) {
	if err := view.Problem(policy.KindNamespace); err != nil {
		return 0, err
	}
	now, p := time.Now(), c.progressOf(owner)
	if rest := p.rest; len(rest) > 0 {
		// Planning takes time for every child, so a large cascade goes on where it stopped.
		if unfinished, _ := c.run(ctx, view.Live(), rest, p, now.Add(slice)); unfinished {
			return time.Millisecond, nil
		}
		now = time.Now()
	}
	children := view.Children(owner)
	if len(children) > 0 && now.Sub(p.planned) < replanBusy && !slices.ContainsFunc(children, c.idle) {
		return recheckAfter, nil
	}
	p.planned = now
	plan := view.Set.Cascade(owner, children, view, now)
	blind := blindSpot(view, owner)
	expired := p.expired(plan, now)

	steps := plan.Now
	switch {
	case expired:
		// The waves go one after another, but none waits for the one before to be gone.
		steps = firstWave(slices.DeleteFunc(append(steps, plan.Later...), func(step policy.Step) bool { return c.inv.Outdated(step.Child) || p.tried[step.Child.UID] }))
	case blind != nil:
		steps = slices.DeleteFunc(steps, func(step policy.Step) bool { return step.Wave > 0 })
	}
	unfinished, err := c.run(ctx, view.Live(), steps, p, now.Add(slice))
	if unfinished || expired && len(steps) > 0 {
		return time.Millisecond, nil
	}
	err = cmp.Or(err, plan.Err, blind)
	done := plan.Done() && err == nil
	if done && !gone && owner.Owning() {
		err = c.confirmNoneMissed(ctx, view, owner, children, p)
		done = err == nil
	}
	p.note(err, now)

	if done || expired || undefining(view, owner) && !queue.Raced(err) {
		if !gone {
			if err := c.setFinalizer(ctx, view, owner, false); err != nil {
				return 0, err
			}
		}
		c.conclude(view, owner, plan, p, done, expired)
	}
	switch {
	case err != nil:
		return 0, err
	case expired && len(plan.Now)+len(plan.Later) > 0:
		clear(p.tried)
		return retryExpired, nil
	case len(plan.Now) > 0 || gone && len(plan.Deferred) > 0:
		return recheckAfter, nil
	case !expired && !plan.Deadline.IsZero():
		return max(time.Until(plan.Deadline), time.Millisecond), nil
	}
	return 0, nil
}

func firstWave(steps []policy.Step) []policy.Step {
	return slices.DeleteFunc(slices.Clone(steps), func(step policy.Step) bool { return step.Wave > steps[0].Wave })
}

// undefining says whether the owner is going with its CRD, which must not be kept waiting.
func undefining(view *inventory.View, owner *policy.Object) bool {
	definition, _, _ := view.Definition(owner.Kind)
	return definition.Terminating() && !owner.Deleted.Before(definition.Deleted)
}

var errMissed = fmt.Errorf("a child has not reached the cache: %w", inventory.ErrSyncing)

// confirmNoneMissed looks for children that were created just before the owner's
// deletion and have not reached the cache. Where the cache has shown one of this
// cascade's own writes, it has shown all earlier ones of that kind too.
func (c *controller) confirmNoneMissed(ctx context.Context, view *inventory.View, owner *policy.Object, known []*policy.Object, p *progress) error {
	for _, kind := range childKinds(view, owner) {
		if p.written[kind] {
			continue
		}
		var missed error
		_, err := c.inv.API().Each(ctx, view.Set.Kinds()[kind].Resource, "", metav1.ListOptions{LabelSelector: ownerLabel(owner)}, func(m *metav1.ObjectMeta) {
			cached := view.Cached(policy.Mark{Ref: policy.Ref{Kind: kind}, UID: m.UID})
			if m.DeletionTimestamp == nil && (cached == nil || cached.Labels[ownerLabel(owner)] == "") {
				missed = errMissed
			}
		})
		if err = cmp.Or(err, missed); err != nil {
			return err
		}
	}
	planned := map[types.UID]bool{}
	for _, child := range known {
		planned[child.UID] = true
	}
	if view.AnyChild(owner, func(child *policy.Object) bool { return !planned[child.UID] }) {
		return errMissed
	}
	return nil
}
