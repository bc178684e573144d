package cleanup

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/utils/clock"

	"belay.dev/belay/internal/report"
	"belay.dev/belay/policy"
)

const (
	// Owners that are deleted together reach Belay one by one. They are weighed once none
	// has come for the first of these times, and in any case after the second.
	settleFor, longestSettling = 2 * time.Second, 10 * time.Second
	// Cascades count together if no more than this passed between their owners' deletions.
	together = time.Minute
)

// permit is what the policies' cascadeLimits say of a cascade.
type permit int

const (
	granted permit = iota
	// settling: other owners may be about to join it.
	settling
	// paused: it waits for approval.
	paused
)

// limiter weighs cascades against their policies' cascadeLimits. A new leader
// starts with none and weighs what is left of each, which can only pause more.
type limiter struct {
	clock clock.PassiveClock
	// granted has the owners whose cascade may go, those further down a granted chain included.
	granted *cache.Expiring

	mu      sync.Mutex
	waiting map[types.UID]*waitingCascade
	// recent has, by policy, the cascades that went lately without an approval.
	recent map[string][]grant
}

type waitingCascade struct {
	owner policy.Mark
	// deleted is when the owner's deletion began, and asked when its cascade came to be weighed.
	deleted, asked time.Time
	// children has, by policy, those that count against its limit.
	children map[string][]*policy.Object
	// tokens has, by policy, those of the last few batches that the cascade was paused in.
	tokens map[string][]string
	// generations has the version of each policy that paused it.
	generations map[string]int64
	paused      bool
}

type grant struct {
	at       time.Time
	children int
}

func newLimiter(clock clock.Clock) *limiter {
	return &limiter{clock: clock, granted: cache.NewExpiringWithClock(clock), waiting: map[types.UID]*waitingCascade{}, recent: map[string][]grant{}}
}

func (l *limiter) isGranted(owner types.UID) bool {
	_, ok := l.granted.Get(owner)
	return ok
}

// ask enters a cascade, with the children that count against each limit, and says where it stands.
func (l *limiter) ask(owner *policy.Object, children map[string][]*policy.Object) permit {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(children) == 0 || l.isGranted(owner.UID) {
		delete(l.waiting, owner.UID)
		return granted
	}
	w := l.waiting[owner.UID]
	if w == nil {
		now := l.clock.Now()
		w = &waitingCascade{owner: keyOf(owner), deleted: cmp.Or(owner.Deleted, now), asked: now, tokens: map[string][]string{}, generations: map[string]int64{}}
		l.waiting[owner.UID] = w
	}
	if w.children = children; w.paused {
		return paused
	}
	return settling
}

func (l *limiter) waits(owner types.UID) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.waiting[owner] != nil
}

// weighing is the outcome of one look at all waiting cascades.
type weighing struct {
	// changed lists the owners whose cascades were granted or paused just now.
	changed []policy.Mark
	// paused has, by policy, what waits for approval.
	paused map[string]report.Prunes
	// again is the time until the cascades that are still settling are due, or zero.
	again time.Duration
}

// weigh grants or pauses each batch of cascades that has settled. Approval returns the token that a policy is annotated with.
func (l *limiter) weigh(set *policy.Set, approval func(name string) string) weighing {
	l.mu.Lock()
	defer l.mu.Unlock()
	now, out := l.clock.Now(), weighing{paused: map[string]report.Prunes{}}
	for name, grants := range l.recent {
		if l.recent[name] = slices.DeleteFunc(grants, func(g grant) bool { return now.Sub(g.at) > together }); len(l.recent[name]) == 0 {
			delete(l.recent, name)
		}
	}
	for _, batch := range l.batches() {
		if wait := untilSettled(batch, now); wait > 0 {
			out.again = min(cmp.Or(out.again, wait), wait)
			batch = slices.DeleteFunc(batch, func(w *waitingCascade) bool { return !w.paused })
		}
		braked := map[*waitingCascade]bool{}
		for _, p := range set.Ownership {
			l.weighUnder(p, approval(p.Name), batch, braked, out.paused)
		}
		for _, w := range batch {
			if !braked[w] {
				l.grant(w, set)
			}
			if !braked[w] || !w.paused {
				w.paused, out.changed = braked[w], append(out.changed, w.owner)
			}
		}
	}
	return out
}

// batches groups the waiting cascades by when their owners were deleted, oldest first.
func (l *limiter) batches() (batches [][]*waitingCascade) {
	all := slices.SortedFunc(maps.Values(l.waiting), func(a, b *waitingCascade) int { return a.deleted.Compare(b.deleted) })
	for i, w := range all {
		if i == 0 || w.deleted.Sub(all[i-1].deleted) > together {
			batches = append(batches, nil)
		}
		batches[len(batches)-1] = append(batches[len(batches)-1], w)
	}
	return batches
}

func untilSettled(batch []*waitingCascade, now time.Time) time.Duration {
	var asked []time.Time
	for _, w := range batch {
		if !w.paused {
			asked = append(asked, w.asked)
		}
	}
	if len(asked) == 0 {
		return 0
	}
	return min(slices.MaxFunc(asked, time.Time.Compare).Add(settleFor).Sub(now), slices.MinFunc(asked, time.Time.Compare).Add(longestSettling).Sub(now))
}

// weighUnder weighs a batch against one policy's limit, and notes the cascades that it stops.
func (l *limiter) weighUnder(p *policy.Ownership, approval string, batch []*waitingCascade, braked map[*waitingCascade]bool, reports map[string]report.Prunes) {
	batch = slices.DeleteFunc(slices.Clone(batch), func(w *waitingCascade) bool {
		return len(w.children[p.Name]) == 0 || slices.Contains(w.tokens[p.Name], approval)
	})
	var owners []policy.Mark
	children, recent := map[types.UID]bool{}, 0
	for _, w := range batch {
		owners = append(owners, w.owner)
		for _, child := range w.children[p.Name] {
			children[child.UID] = true
		}
	}
	for _, g := range l.recent[p.Name] {
		recent += g.children
	}
	// What was paused stays so when the cascades that went before it are no longer recent.
	if limit := p.Spec.CascadeLimit; limit != nil && len(children)+recent <= int(*limit) && slices.ContainsFunc(batch, func(w *waitingCascade) bool { return w.pausedUnder(p) }) {
		recent = int(*limit)
	}
	switch brake := policy.CascadeBrake(p, owners, len(children), recent); {
	case brake.Token == "" && len(children) > 0 && !slices.ContainsFunc(batch, func(w *waitingCascade) bool { return w.paused }):
		l.recent[p.Name] = append(l.recent[p.Name], grant{l.clock.Now(), len(children)})
	case brake.Token != "" && brake.Token != approval:
		for _, w := range batch {
			braked[w], w.generations[p.Name] = true, p.Generation
			if tokens := w.tokens[p.Name]; !slices.Contains(tokens, brake.Token) {
				w.tokens[p.Name] = append(tokens[max(0, len(tokens)-rememberedTokens):], brake.Token)
			}
		}
		// The status has room for one approval, so the oldest batch comes first.
		reported := reports[p.Name]
		reports[p.Name] = report.Prunes{Count: reported.Count + len(batch), Brake: cmp.Or(reported.Brake, brake)}
	}
}

// pausedUnder says whether this very version of a policy has paused the cascade.
func (w *waitingCascade) pausedUnder(p *policy.Ownership) bool {
	generation, ok := w.generations[p.Name]
	return ok && generation == p.Generation
}

func (l *limiter) grant(w *waitingCascade, set *policy.Set) {
	delete(l.waiting, w.owner.UID)
	l.granted.Set(w.owner.UID, true, chainMemory)
	for _, children := range w.children {
		for _, child := range children {
			if len(set.AsOwner(child.Kind)) > 0 {
				l.granted.Set(child.UID, true, chainMemory)
			}
		}
	}
}
