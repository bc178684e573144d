package cleanup

import (
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/utils/clock"

	"belay.dev/belay/policy"
)

const (
	// Orphans that are due at once are still found one by one, and the brake must see them all.
	settleOrphans = 2 * time.Second
	// A dispatcher that puts a pruned child back does so by its next resync.
	pruneMemory = 24 * time.Hour
)

// pruneCandidates tracks the claims that may be pruned. A new leader starts with none,
// which can only delay a prune.
type pruneCandidates struct {
	mu      sync.Mutex
	byChild map[policy.Ref][]*pruneCandidate
	// pruned maps a pruned child's name to its pastPrune.
	pruned *cache.Expiring
}

type pruneCandidate struct {
	policy.Prune
	child    policy.Ref
	policies []string
	// from is the due time that the decision gave, if any.
	from time.Time
	// tokens has, by policy, the tokens of the last few batches that this prune was paused in.
	tokens map[string][]string
	// granted says that the prune was counted against its limits, and may be carried out.
	granted bool
}

type pastPrune struct {
	child  types.UID
	owners []types.UID
}

func newPruneCandidates(clock clock.Clock) *pruneCandidates {
	return &pruneCandidates{byChild: map[policy.Ref][]*pruneCandidate{}, pruned: cache.NewExpiringWithClock(clock)}
}

// set replaces a child's candidates, keeping the clocks of those that go on. It says whether anything changed.
func (c *pruneCandidates) set(ref policy.Ref, child *policy.Object, found []policy.Lapse, now time.Time) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	was := c.byChild[ref]
	var is []*pruneCandidate
	for _, f := range found {
		i := slices.IndexFunc(was, func(old *pruneCandidate) bool {
			return old.Child == child.UID && old.Owner == f.UID && old.Undefined == f.Undefined && slices.Equal(old.policies, f.Policies) && old.from.Equal(f.Due)
		})
		if i >= 0 {
			is = append(is, was[i])
			continue
		}
		due := now.Add(policy.LapseDelay)
		if !f.Due.IsZero() {
			due = slices.MaxFunc([]time.Time{f.Due, now.Add(settleOrphans)}, time.Time.Compare)
		}
		is = append(is, &pruneCandidate{Prune: policy.Prune{Child: child.UID, Owner: f.UID, Due: due, Undefined: f.Undefined}, child: ref, policies: f.Policies, from: f.Due, tokens: map[string][]string{}})
	}
	if c.byChild[ref] = is; len(is) == 0 {
		delete(c.byChild, ref)
	}
	return !slices.Equal(was, is)
}

// waiting lists the prunes that have not been granted.
func (c *pruneCandidates) waiting() []*pruneCandidate {
	c.mu.Lock()
	defer c.mu.Unlock()
	var waiting []*pruneCandidate
	for _, candidates := range c.byChild {
		for _, one := range candidates {
			if !one.granted {
				waiting = append(waiting, one)
			}
		}
	}
	return waiting
}

func (c *pruneCandidates) grant(prunes []*pruneCandidate) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, one := range prunes {
		one.granted = true
	}
}

// granted lists the owners whose claims on a child may be pruned now.
func (c *pruneCandidates) granted(child *policy.Object) []types.UID {
	c.mu.Lock()
	defer c.mu.Unlock()
	var owners []types.UID
	for _, one := range c.byChild[child.Ref] {
		if one.granted && one.Child == child.UID {
			owners = append(owners, one.Owner)
		}
	}
	return owners
}

func (c *pruneCandidates) rememberPrune(child *policy.Object, owners []types.UID) {
	c.pruned.Set(child.Ref, pastPrune{child.UID, owners}, pruneMemory)
}

func (c *pruneCandidates) forgetPrune(ref policy.Ref) { c.pruned.Delete(ref) }

// prunedBefore lists the owners for which an earlier object of this name was pruned.
func (c *pruneCandidates) prunedBefore(child *policy.Object) []types.UID {
	value, _ := c.pruned.Get(child.Ref)
	if past, ok := value.(pastPrune); ok && past.child != child.UID {
		return past.owners
	}
	return nil
}
