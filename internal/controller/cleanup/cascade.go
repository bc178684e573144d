package cleanup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"belay.dev/belay/internal/inventory"
	"belay.dev/belay/internal/queue"
	"belay.dev/belay/policy"
	"belay.dev/belay/policy/v1alpha1"
)

const (
	// One confirmation of an owner's deletion serves for this long. A larger cascade
	// then goes to the back of the queue, and confirms again.
	slice = 2 * time.Second
	// retryExpired is the pace at which a cascade that has timed out tries its failed deletes again.
	retryExpired = time.Minute
	// However busy its children are, a cascade is planned this often, so that it notices its timeout.
	longestUnplanned = 5 * time.Second
)

// pass is one look at a cascade.
type pass struct {
	*controller
	*progress
	view  *inventory.View
	owner *policy.Object
	// gone says that the owner no longer exists.
	gone     bool
	now      time.Time
	children []*policy.Object
	plan     policy.Cascade
	// blind says why some children may not be known.
	blind error
}

// cascade takes an owner's deletion one step further, and lets the owner go when it is done.
func (c *controller) cascade(ctx context.Context, view *inventory.View, owner *policy.Object, gone bool) (time.Duration, error) {
	if err := view.Problem(policy.KindNamespace); err != nil {
		return 0, err
	}
	p := &pass{controller: c, progress: c.progressOf(owner), view: view, owner: owner, gone: gone}
	if rest := p.rest; len(rest) > 0 {
		// Planning takes time for every child, so a large cascade goes on where it stopped.
		if unfinished, _ := p.run(ctx, rest, policy.Circumstances{}); unfinished {
			return time.Millisecond, nil
		}
	}
	if p.now = c.clock.Now(); p.versionSeen.IsZero() || p.version != owner.ResourceVersion {
		p.version, p.versionSeen = owner.ResourceVersion, p.now
	}
	if wait := p.stillAwaiting(c.inv.Outdated, p.now); wait > 0 {
		return wait, nil
	}
	p.children = view.Children(owner)
	// The owners of a shared child would all plan again each time one of them has written it.
	if len(p.children) > 0 && p.now.Sub(p.planned) < longestUnplanned && !slices.ContainsFunc(p.children, c.idle) {
		return recheckAfter, nil
	}
	if wait := c.shared.wait(view.Set, p.children, p.versionSeen); wait > 0 {
		return wait, nil
	}
	p.plan, p.blind = view.Set.CascadeBy(c.shared.decider(view.Set, view, p.versionSeen, p.now), owner, p.children, view, p.now), blindSpot(view, owner)
	p.notePlan(p.plan, p.now, c.clock.Since(p.now))
	return p.advance(ctx)
}

// advance makes the writes that are due, and says when to come back.
func (p *pass) advance(ctx context.Context) (time.Duration, error) {
	permit := p.permit(ctx)
	p.tick(permit)
	steps, when := p.steps(permit)
	if !p.asked && len(steps) > 0 {
		p.user, p.asked = p.requester(ctx, p.owner), true
	}
	unfinished, err := p.run(ctx, steps, when)
	if unfinished || p.expired() && len(steps) > 0 {
		return time.Millisecond, nil
	}
	err = cmp.Or(err, p.plan.Err, p.blind)
	done := p.plan.Done() && (err == nil || p.onlyRecordsFailed(err))
	if done && !p.gone && p.owner.Owning() {
		err = p.confirmNoneMissed(ctx, p.view, p.owner, p.children, p.progress)
		done = err == nil
	}
	p.lastError = cmp.Or(err, p.lastError)
	p.failing = err != nil
	if settleErr := p.settleOwner(ctx, permit, done, err); settleErr != nil {
		return p.next(), errors.Join(settleErr, err)
	}
	if done || p.expired() {
		p.conclude(done)
	}
	return p.next(), err
}

// onlyRecordsFailed says that nothing failed but writing down that children go after the owner. Those
// children still go unless Belay restarts first, and are orphans then, so the owner need not wait.
func (p *pass) onlyRecordsFailed(err error) bool {
	return p.plan.Err == nil && p.blind == nil && !queue.Raced(err)
}

// tick runs the cascade's clock while Belay is what keeps the owner or its children.
func (p *pass) tick(permit permit) {
	unfinished := !p.plan.Done() || p.blind != nil || p.failing
	running := !p.plan.Deadline.IsZero() || permit == paused || unfinished && (p.gone || len(p.owner.OtherFinalizers()) == 0 || len(p.plan.Now) > 0)
	// A policy whose children can't be listed counts only for as long as that lasts, and alone once nothing else is waited for.
	blind := blindPolicies(p.view, p.owner)
	timing := slices.Concat(p.policies, blind)
	if len(blind) > 0 && permit != paused && len(p.plan.Awaited)+len(p.plan.Undecided) == 0 &&
		!slices.ContainsFunc(p.plan.Now, func(step policy.Step) bool { return step.Wave <= policy.WaveOrdinary }) {
		timing = blind
	}
	p.timeout = p.view.Set.CascadeTimeout(p.owner.Kind, timing)
	if p.wait.tick(running, p.plan.Started, p.now); permit != settling && p.wait.over(p.timeout, p.now) && p.tried == nil {
		p.tried = map[types.UID]bool{}
		p.addPolicies(blind)
	}
}

// steps chooses the children to write now.
func (p *pass) steps(permit permit) (steps []policy.Step, when policy.Circumstances) {
	steps = slices.Clone(p.plan.Now)
	if p.abandoned = p.abandoned || p.expired() && permit == paused; p.expired() {
		steps = slices.DeleteFunc(append(steps, p.plan.Later...), func(step policy.Step) bool { return p.inv.Outdated(step.Child) || p.tried[step.Child.UID] })
	}
	switch {
	case p.abandoned:
		return steps, policy.Circumstances{Abandon: p.owner.UID}
	case permit != granted:
		steps = slices.DeleteFunc(steps, func(step policy.Step) bool { return step.Decision.Action == policy.Delete })
	case p.expired():
		// The waves go one after another, but none waits for the one before to be gone.
		steps = firstWave(steps)
	case p.blind != nil:
		steps = slices.DeleteFunc(steps, func(step policy.Step) bool { return step.Wave > policy.WaveOrdinary })
	}
	if p.postponesLatecomers() {
		steps = slices.DeleteFunc(steps, p.deletesLatecomer)
	}
	for _, step := range p.plan.Deferred {
		if step.Decision.Changed && !step.Child.Terminating() && !p.tried[step.Child.UID] && !p.inv.Outdated(step.Child) {
			steps = append(steps, step)
		}
	}
	return steps, when
}

// settleOwner lets the owner go if it may, and otherwise records on it when the wait began.
func (p *pass) settleOwner(ctx context.Context, permit permit, done bool, err error) error {
	switch {
	case p.gone:
		return nil
	case done, p.expired(), undefining(p.view, p.owner) && !queue.Raced(err):
	case permit == granted && (p.keptOnlyByLatecomers() || p.stalledOnNativeDependents()):
		// What is left is written down first, so that a restart doesn't lose it.
		postpone := policy.Circumstances{Postpone: policy.Postponement{Owner: p.owner.UID, Since: p.wait.since}}
		if unfinished, err := p.run(ctx, slices.Concat(p.plan.Now, p.plan.Later), postpone); unfinished || queue.Raced(err) {
			return err
		}
	case p.owner.Owning() && p.wait.unrecorded(p.plan.Started, p.now):
		return p.patchOwner(ctx, p.view, p.owner, policy.WithCascadeStart(p.owner, p.wait.since))
	default:
		return nil
	}
	return p.patchOwner(ctx, p.view, p.owner, p.owner.WithFinalizer(v1alpha1.FinalizerCascade, false))
}

// stalledOnNativeDependents says whether the cascade may be waiting for its own owner to go. The garbage
// collector takes an owner's dependents only after the owner, and a child's finalizer may wait for those.
func (p *pass) stalledOnNativeDependents() bool {
	if !p.owner.Owning() || p.owner.HasFinalizer(metav1.FinalizerDeleteDependents) || len(p.owner.OtherFinalizers()) > 0 {
		return false
	}
	if !p.hasNative && p.stall.due(p.now) {
		p.hasNative = slices.ContainsFunc(p.view.NativeDependents(p.owner), func(uid types.UID) bool {
			return !slices.ContainsFunc(slices.Concat(p.plan.Now, p.plan.Later), func(step policy.Step) bool { return step.Child.UID == uid })
		})
	}
	return p.hasNative
}

// next says when the cascade needs another look, unless an event brings one first.
func (p *pass) next() (after time.Duration) {
	by := func(t time.Time) {
		if !t.IsZero() {
			wait := max(t.Sub(p.clock.Now()), time.Millisecond)
			after = min(cmp.Or(after, wait), wait)
		}
	}
	for _, step := range p.plan.Deferred {
		by(step.Decision.Due)
	}
	switch {
	case p.expired() && len(p.plan.Now)+len(p.plan.Later) > 0:
		clear(p.tried)
		by(p.now.Add(retryExpired))
	case p.expired() || p.plan.Done() && !p.failing:
	case p.wait.since.IsZero():
		if len(p.plan.Now) > 0 {
			by(p.now.Add(recheckAfter))
		}
	default:
		by(p.wait.since.Add(p.timeout))
		if len(p.plan.Now) > 0 && !p.limiter.waits(p.owner.UID) || !p.gone && p.owner.Owning() && p.plan.Started.IsZero() {
			by(p.now.Add(recheckAfter))
		}
		if !p.gone && p.stall.next.After(p.now) {
			by(p.stall.next)
		}
	}
	return after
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
