package cleanup

import (
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"belay.dev/belay/policy"
	"belay.dev/belay/policy/object"
	"belay.dev/belay/policy/ownership"
)

const (
	// After planning a cascade that only waits, Belay waits this many times as long before it plans again, which takes about 1% of a core.
	restAfterPlanning = 100
	// However busy its children are, a cascade is planned this often, so that it notices its timeout.
	longestUnplanned = 5 * time.Second
)

// cascade is what the leader remembers of one owner's deletion between looks. A new leader starts without it, and decides the same.
type cascade struct {
	progress ownership.CascadeProgress
	// policies names those of every child so far, and timeout is the longest of theirs.
	policies []string
	timeout  time.Duration
	// pausedBy names the policies whose cascadeLimit the cascade passes.
	pausedBy []string

	// user is who deleted the owner. It is nil until that was looked up, and empty if it is not known.
	user *string
	// ownerVersion is the owner's resourceVersion, and ownerChanged when that was first seen.
	ownerVersion string
	ownerChanged time.Time

	lastPlan lastPlan
	// leftOver has the steps that the last look had no time for, if they can be taken without a new plan.
	leftOver []ownership.Step
	// leftOverUnder has the policies that they were planned under. Others may have a limit, or read keys that the cached children lack.
	leftOverUnder *policy.Set
	// writtenKinds has the kinds of which a child was patched or deleted.
	writtenKinds sets.Set[schema.GroupKind]
	// triedSinceTimeout has the children that have had their last try before the owner is let go.
	triedSinceTimeout sets.Set[types.UID]

	retries retries
	// protectionSeen identifies the ProtectionPolicies under which the retries failed.
	protectionSeen string
	// lastLookFailed says that the last look ended in an error. lastError is that of any look.
	lastLookFailed bool
	lastError      error

	stall stallTimer
	// ownerHasNativeDependents is set once a search has found one that is not a child.
	ownerHasNativeDependents bool

	tally tally
}

func (c *cascade) overdue() bool { return c.progress.State.Overdue() }

func (c *cascade) addPolicies(names []string) {
	for _, name := range names {
		if !slices.Contains(c.policies, name) {
			c.policies = append(c.policies, name)
		}
	}
}

func (c *cascade) noteOwner(owner *object.Object, now time.Time) {
	if c.ownerChanged.IsZero() || c.ownerVersion != owner.ResourceVersion {
		c.ownerVersion, c.ownerChanged = owner.ResourceVersion, now
	}
}

// lastPlan is what is kept of a plan, in order to tell when the next one is needed.
type lastPlan struct {
	made time.Time
	took time.Duration
	// awaited has the children that the plan waited for, if it had nothing to write.
	awaited []ownership.Step
}

// holdsFor says how much longer the plan can stand. It does for a while if one of the children that it
// waits for has not changed. Otherwise each child that goes would have all the others planned again.
func (p *lastPlan) holdsFor(changed func(*object.Object) bool, now time.Time) time.Duration {
	for len(p.awaited) > 0 && changed(p.awaited[0].Child) {
		p.awaited = p.awaited[1:]
	}
	if len(p.awaited) == 0 {
		return 0
	}
	return p.made.Add(min(restAfterPlanning*p.took, longestUnplanned)).Sub(now)
}

// cascades has those that are under way, by their owner's UID. The queue hands
// an owner to one worker at a time, so a cascade needs no lock of its own.
type cascades struct {
	mu      sync.Mutex
	byOwner map[types.UID]*cascade
}

// of returns an owner's cascade, which it begins if need be.
func (c *cascades) of(owner types.UID) *cascade {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.byOwner == nil {
		c.byOwner = map[types.UID]*cascade{}
	}
	if c.byOwner[owner] == nil {
		c.byOwner[owner] = &cascade{writtenKinds: sets.New[schema.GroupKind](), triedSinceTimeout: sets.New[types.UID](), retries: retries{}}
	}
	return c.byOwner[owner]
}

func (c *cascades) has(owner types.UID) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.byOwner[owner] != nil
}

func (c *cascades) forget(owner types.UID) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.byOwner, owner)
}
