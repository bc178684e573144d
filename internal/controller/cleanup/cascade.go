package cleanup

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"belay.dev/belay/internal/inventory"
	"belay.dev/belay/internal/queue"
	"belay.dev/belay/policy/object"
	"belay.dev/belay/policy/ownership"
)

// look is one turn of a cascade: it plans, moves the cascade to its next state, makes the writes that are due, and sees to the owner.
type look struct {
	ctrl    *controller
	cascade *cascade
	view    *inventory.View
	// owner is the owner's last known state, and ownerGone says that it no longer exists.
	owner     *object.Object
	ownerGone bool

	now      time.Time
	children []*object.Object
	plan     ownership.Cascade
	// listingProblem says why some children may be missing from the plan.
	listingProblem error
	permit         ownership.Permit
}

func (c *controller) lookAt(view *inventory.View, owner *object.Object) *look {
	return &look{ctrl: c, cascade: c.cascades.of(owner.UID), view: view, owner: owner}
}

func (c *controller) lookAtGone(view *inventory.View, owner *object.Object) *look {
	l := c.lookAt(view, owner)
	l.ownerGone = true
	return l
}

// advance takes the owner's deletion one step further, and says when to come back.
func (l *look) advance(ctx context.Context) (time.Duration, error) {
	if err := l.view.Problem(object.KindNamespace); err != nil {
		return 0, err
	}
	if len(l.cascade.leftOver) > 0 && l.view.Set.Ownership.SamePolicies(&l.cascade.leftOverUnder.Ownership) {
		// Planning takes time for every child, so a large cascade goes on where it stopped. A step that fails is in the next plan.
		outOfTime, _ := l.run(ctx, l.cascade.leftOver, ownership.Circumstances{})
		if outOfTime {
			return atOnce, nil
		}
	}
	l.now = l.ctrl.clock.Now()
	l.cascade.noteOwner(l.owner, l.now)
	if wait := l.cascade.lastPlan.holdsFor(l.ctrl.inv.Outdated, l.now); wait > 0 {
		return wait, nil
	}
	l.findChildren()
	if wait := l.waitForOtherOwners(); wait > 0 {
		return wait, nil
	}
	l.makePlan()
	l.permit = l.askLimits(ctx)
	l.moveState()
	return l.act(ctx)
}

// findChildren asks both before and after whether they are all known, since a list may end or begin again meanwhile.
func (l *look) findChildren() {
	before := listingProblem(l.view, l.owner)
	l.children = l.view.Children(l.owner)
	l.listingProblem = cmp.Or(before, listingProblem(l.view, l.owner))
}

// waitForOtherOwners says how long to put the plan off for the sake of children that other owners
// share. Without it they would all plan again each time that one of them has written such a child.
func (l *look) waitForOtherOwners() time.Duration {
	allBusy := len(l.children) > 0 && !slices.ContainsFunc(l.children, l.ctrl.isIdle)
	plannedLately := l.now.Sub(l.cascade.lastPlan.made) < longestUnplanned
	if allBusy && plannedLately {
		return cacheCatchUp
	}
	return l.ctrl.forecasts.wait(l.view.Set, l.children, l.cascade.ownerChanged)
}

func (l *look) makePlan() {
	decide := l.ctrl.forecasts.decider(l.view.Set, l.view, l.cascade.ownerChanged, l.now)
	l.plan = l.view.Set.CascadeBy(decide, l.owner, l.children, l.view, l.now)

	c := l.cascade
	c.addPolicies(l.plan.Policies)
	c.lastPlan = lastPlan{made: l.now, took: l.ctrl.clock.Since(l.now)}
	if len(l.plan.Now) == 0 {
		c.lastPlan.awaited = l.plan.Awaited
	}
	if left := len(l.plan.Now) + len(l.plan.Later) + len(l.plan.Awaited); left > 0 {
		c.stall.noteChildrenLeft(left, l.now, l.ctrl.inv.Timers.CascadeStall)
		c.tally.began = cmp.Or(c.tally.began, l.now)
	}
	if len(l.plan.Awaited) > 0 {
		c.tally.awaitedAny = true
	}
}

// moveState brings the cascade's state and clock up to date with the plan.
func (l *look) moveState() {
	c, unlisted := l.cascade, policiesWithUnlistedKinds(l.view, l.owner)
	wasOverdue := c.overdue()
	c.timeout = l.timeout(unlisted)
	c.progress = c.progress.Next(ownership.CascadeFindings{
		Plan:            l.plan,
		Permit:          l.permit,
		OwnerFinalizing: !l.ownerGone && len(l.owner.OtherFinalizers()) > 0,
		Unsure:          l.listingProblem != nil || c.lastLookFailed,
		Timeout:         c.timeout,
		Now:             l.now,
	})
	if c.overdue() && !wasOverdue {
		c.addPolicies(unlisted)
	}
}

// timeout is the longest of the policies that the cascade waits under. A policy whose children can't
// be listed counts only for as long as that lasts, and alone once nothing else is waited for.
func (l *look) timeout(unlisted []string) time.Duration {
	policies := slices.Concat(l.cascade.policies, unlisted)
	if len(unlisted) > 0 && l.waitsOnlyForListing() {
		policies = unlisted
	}
	return l.view.Set.Ownership.Timeout(l.owner.Kind, policies)
}

func (l *look) waitsOnlyForListing() bool {
	if l.permit == ownership.PermitPaused || l.waitsForChildren() {
		return false
	}
	return !slices.ContainsFunc(l.plan.Now, func(step ownership.Step) bool { return !inLaterWave(step) })
}

// waitsForChildren says that some children are still going, or can't be decided yet.
func (l *look) waitsForChildren() bool { return len(l.plan.Awaited) > 0 || len(l.plan.Undecided) > 0 }

// act makes the writes that are due, lets the owner go if it may, and says when to come back.
func (l *look) act(ctx context.Context) (time.Duration, error) {
	c := l.cascade
	l.retryIfProtectionChanged()
	steps, when := l.chooseSteps()
	if c.user == nil && len(steps) > 0 {
		c.user = new(l.ctrl.whoDeleted(ctx, l.owner))
	}
	outOfTime, writeErr := l.run(ctx, steps, when)
	// After the timeout the owner is let go by the first look that finds every child tried.
	lastTriesUnderWay := c.overdue() && len(steps) > 0
	if outOfTime || lastTriesUnderWay {
		c.lastError = cmp.Or(writeErr, c.lastError)
		return atOnce, nil
	}

	done, err := l.confirmDone(ctx, writeErr)
	c.lastLookFailed = err != nil
	c.lastError = cmp.Or(err, c.lastError)
	if ownerErr := l.updateOwner(ctx, done, err); ownerErr != nil {
		return l.scheduleNext(), errors.Join(ownerErr, err)
	}
	if done || c.overdue() {
		l.recordEnd()
	}
	if done && len(l.plan.Deferred) == 0 {
		l.ctrl.cascades.forget(l.owner.UID)
	}
	return l.scheduleNext(), err
}

// confirmDone says whether no child keeps the owner any more, and what went wrong in this look.
func (l *look) confirmDone(ctx context.Context, writeErr error) (bool, error) {
	err := cmp.Or(writeErr, l.plan.Err, l.listingProblem)
	incomplete := l.plan.Err != nil || l.listingProblem != nil
	if !l.plan.Done() || incomplete || queue.Raced(writeErr) {
		return false, err
	}
	// A plan that is done has only one kind of write left: the record, on a child, that it goes after the owner.
	// If that has failed the child still goes, or is an orphan if Belay restarts first, so the owner need not wait.
	if l.ownerGone || !l.owner.Owning() {
		return true, err
	}
	err = l.confirmNoChildMissed(ctx)
	return err == nil, err
}
