package cleanup

import (
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/cache"

	"belay.dev/belay/policy"
)

const (
	// Orphans that are due at once are still found one by one, and the brake must see them all.
	settleOrphans = 2 * time.Second
	// A dispatcher that puts a pruned child back does so by its next resync.
	pruneMemory = 24 * time.Hour
)

// lapses tracks the claims that may be pruned. A new leader starts with none,
// which can only delay a prune.
type lapses struct {
	mu      sync.Mutex
	byChild map[policy.Ref][]*lapse
	// pruned maps a pruned child's name to its pastPrune.
	pruned *cache.Expiring
}

type lapse struct {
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

func newLapses() *lapses {
	return &lapses{byChild: map[policy.Ref][]*lapse{}, pruned: cache.NewExpiring()}
}

// set replaces a child's lapses, keeping the clocks of those that go on. It says whether anything changed.
func (l *lapses) set(ref policy.Ref, child *policy.Object, found []policy.Lapse, now time.Time) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	was := l.byChild[ref]
	var is []*lapse
	for _, f := range found {
		i := slices.IndexFunc(was, func(old *lapse) bool {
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
		is = append(is, &lapse{Prune: policy.Prune{Child: child.UID, Owner: f.UID, Due: due, Undefined: f.Undefined}, child: ref, policies: f.Policies, from: f.Due, tokens: map[string][]string{}})
	}
	if l.byChild[ref] = is; len(is) == 0 {
		delete(l.byChild, ref)
	}
	return !slices.Equal(was, is)
}

// waiting lists the prunes that have not been granted.
func (l *lapses) waiting() []*lapse {
	l.mu.Lock()
	defer l.mu.Unlock()
	var waiting []*lapse
	for _, lapses := range l.byChild {
		for _, one := range lapses {
			if !one.granted {
				waiting = append(waiting, one)
			}
		}
	}
	return waiting
}

func (l *lapses) grant(prunes []*lapse) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, one := range prunes {
		one.granted = true
	}
}

// granted lists the owners whose claims on a child may be pruned now.
func (l *lapses) granted(child *policy.Object) []types.UID {
	l.mu.Lock()
	defer l.mu.Unlock()
	var owners []types.UID
	for _, one := range l.byChild[child.Ref] {
		if one.granted && one.Child == child.UID {
			owners = append(owners, one.Owner)
		}
	}
	return owners
}

func (l *lapses) rememberPrune(child *policy.Object, owners []types.UID) {
	l.pruned.Set(child.Ref, pastPrune{child.UID, owners}, pruneMemory)
}

func (l *lapses) forgetPrune(ref policy.Ref) { l.pruned.Delete(ref) }

// prunedBefore lists the owners for which an earlier object of this name was pruned.
func (l *lapses) prunedBefore(child *policy.Object) []types.UID {
	value, _ := l.pruned.Get(child.Ref)
	if past, ok := value.(pastPrune); ok && past.child != child.UID {
		return past.owners
	}
	return nil
}
