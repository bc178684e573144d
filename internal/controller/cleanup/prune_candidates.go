package cleanup

import (
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/utils/clock"

	"belay.dev/belay/policy/object"
	"belay.dev/belay/policy/ownership"
)

const (
	// Orphans whose grace has already ended are still found one by one. Each waits this long, so that the brake sees them all.
	overdueOrphanDelay = 2 * time.Second
	// A prune is remembered for this long. A dispatcher that puts the child back does so by its next resync.
	pruneMemory = 24 * time.Hour
)

// pruneCandidates tracks the claims that may be pruned. A new leader starts with none, which can only delay a prune.
type pruneCandidates struct {
	// delay is how long keepWhile must have been false.
	delay time.Duration

	mu      sync.Mutex
	byChild map[object.Ref][]*pruneCandidate
	// pruned maps a pruned child's name to its pastPrune.
	pruned *cache.Expiring
}

type pruneCandidate struct {
	ownership.Prune
	child    object.Ref
	policies []string
	// graceEnd is when the claim's grace period ends. It is zero where keepWhile is false.
	graceEnd time.Time
	tokens   approvalTokens
	// granted says that the prune was counted against its limits, and may be carried out.
	granted bool
}

// sameAs says whether two candidates are the same prune, found at different times.
func (p *pruneCandidate) sameAs(other *pruneCandidate) bool {
	sameClaim := p.Child == other.Child && p.Owner == other.Owner
	sameCause := p.Undefined == other.Undefined && p.Final == other.Final && p.graceEnd.Equal(other.graceEnd)
	return sameClaim && sameCause && slices.Equal(p.policies, other.policies)
}

type pastPrune struct {
	child  types.UID
	owners []types.UID
}

func newPruneCandidates(clock clock.Clock, delay time.Duration) *pruneCandidates {
	return &pruneCandidates{delay: delay, byChild: map[object.Ref][]*pruneCandidate{}, pruned: cache.NewExpiringWithClock(clock)}
}

// set replaces a child's candidates, keeping the clocks and approvals of those that go on. It says whether anything changed.
func (c *pruneCandidates) set(ref object.Ref, child *object.Object, found []ownership.PruneCandidate, now time.Time) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	was := c.byChild[ref]
	var is []*pruneCandidate
	for _, claim := range found {
		candidate := c.newCandidate(child, claim, now)
		if i := slices.IndexFunc(was, candidate.sameAs); i >= 0 {
			candidate = was[i]
		}
		is = append(is, candidate)
	}
	if len(is) == 0 {
		delete(c.byChild, ref)
	} else {
		c.byChild[ref] = is
	}
	return !slices.Equal(was, is)
}

func (c *pruneCandidates) newCandidate(child *object.Object, found ownership.PruneCandidate, now time.Time) *pruneCandidate {
	due := now.Add(c.delay)
	if !found.Due.IsZero() {
		due = now.Add(max(found.Due.Sub(now), overdueOrphanDelay))
	}
	return &pruneCandidate{
		Prune:    ownership.Prune{Child: child.UID, Owner: found.UID, Due: due, Orphan: found.Orphan, Undefined: found.Undefined, Final: found.Final},
		child:    child.Ref,
		policies: found.Policies,
		graceEnd: found.Due,
		tokens:   approvalTokens{},
	}
}

// waiting lists the prunes that have not been granted.
func (c *pruneCandidates) waiting() []*pruneCandidate {
	c.mu.Lock()
	defer c.mu.Unlock()
	var waiting []*pruneCandidate
	for _, candidates := range c.byChild {
		for _, candidate := range candidates {
			if !candidate.granted {
				waiting = append(waiting, candidate)
			}
		}
	}
	return waiting
}

func (c *pruneCandidates) grant(candidates []*pruneCandidate) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, candidate := range candidates {
		candidate.granted = true
	}
}

// granted lists the owners whose claims on a child may be pruned now.
func (c *pruneCandidates) granted(child *object.Object) []types.UID {
	c.mu.Lock()
	defer c.mu.Unlock()
	var owners []types.UID
	for _, candidate := range c.byChild[child.Ref] {
		if candidate.granted && candidate.Child == child.UID {
			owners = append(owners, candidate.Owner)
		}
	}
	return owners
}

func (c *pruneCandidates) rememberPrune(child *object.Object, owners []types.UID) {
	c.pruned.Set(child.Ref, pastPrune{child.UID, owners}, pruneMemory)
}

func (c *pruneCandidates) forgetPrune(ref object.Ref) { c.pruned.Delete(ref) }

// prunedBefore lists the owners for which an earlier object of this name was pruned.
func (c *pruneCandidates) prunedBefore(child *object.Object) []types.UID {
	value, _ := c.pruned.Get(child.Ref)
	if past, ok := value.(pastPrune); ok && past.child != child.UID {
		return past.owners
	}
	return nil
}
