package cleanup

import (
	"cmp"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"belay.dev/belay/policy"
)

// A cascade that only waits spends at most one part in this many of its time on planning.
const planningShare = 100

// progress is what a cascade has done so far. A new leader starts without it, and decides the same.
type progress struct {
	wait  waitClock
	stall stallClock
	// policies names those of every child so far, and timeout is the longest of theirs.
	policies []string
	timeout  time.Duration
	// user is who deleted the owner, and asked says that this was looked up.
	user  string
	asked bool

	// versionSeen is when the owner was first seen at its present version.
	version     string
	versionSeen time.Time

	planned  time.Time
	planCost time.Duration
	// awaiting has the children that the last plan waited for, if it had nothing to write.
	awaiting []policy.Step
	// rest has the steps of the first wave that the last pass had no time for.
	rest []policy.Step
	// written has the kinds of which a child was patched or deleted.
	written map[schema.GroupKind]bool
	// failing says that the last pass ended in an error.
	failing   bool
	lastError error
	hasNative bool

	// tried is set once the cascade has timed out, and has the children that have had their last write.
	tried map[types.UID]bool
	// abandoned says that it timed out unapproved, so its children become orphans.
	abandoned bool

	summary
}

// progressOf returns an owner's progress. The queue hands an owner to one worker at a time.
func (c *controller) progressOf(owner *policy.Object) *progress {
	c.mu.Lock()
	defer c.mu.Unlock()
	p := c.cascades[owner.UID]
	if p == nil {
		p = &progress{written: map[schema.GroupKind]bool{}}
		c.cascades[owner.UID] = p
	}
	return p
}

func (c *controller) inProgress(owner types.UID) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.cascades[owner] != nil
}

func (c *controller) forgetCascade(owner types.UID) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.cascades, owner)
}

func (p *progress) expired() bool { return p.tried != nil }

func (p *progress) addPolicies(names []string) {
	for _, name := range names {
		if !slices.Contains(p.policies, name) {
			p.policies = append(p.policies, name)
		}
	}
}

func (p *progress) notePlan(plan policy.Cascade, now time.Time, cost time.Duration) {
	p.addPolicies(plan.Policies)
	p.planned, p.planCost, p.awaiting = now, cost, nil
	if len(plan.Now) == 0 {
		p.awaiting = plan.Awaited
	}
	if left := len(plan.Now) + len(plan.Later) + len(plan.Awaited); left > 0 {
		p.stall.note(left, now)
		p.began = cmp.Or(p.began, now)
	}
	p.awaited = p.awaited || len(plan.Awaited) > 0
}

// stillAwaiting says how long the last plan may stand, which it does for a while if one of the
// children that it waited for has not changed. Otherwise each child that goes would have all the others planned again.
func (p *progress) stillAwaiting(changed func(*policy.Object) bool, now time.Time) time.Duration {
	for len(p.awaiting) > 0 && changed(p.awaiting[0].Child) {
		p.awaiting = p.awaiting[1:]
	}
	if len(p.awaiting) == 0 {
		return 0
	}
	return p.planned.Add(min(planningShare*p.planCost, longestUnplanned)).Sub(now)
}
