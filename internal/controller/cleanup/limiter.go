package cleanup

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/clock"

	"belay.dev/belay/internal/report"
	"belay.dev/belay/policy"
	"belay.dev/belay/policy/object"
	"belay.dev/belay/policy/ownership"
)

const (
	// Owners that are deleted together reach Belay one by one. They are weighed once none
	// has come for the first of these times, and in any case after the second.
	settleFor, longestSettling = 2 * time.Second, 10 * time.Second
	// Cascades count together if no more than this passed between their owners' deletions.
	limitWindow = time.Minute
)

// limiter weighs cascades against their policies' cascadeLimits. A new leader
// starts with none and weighs what is left of each, which can only pause more.
type limiter struct {
	clock clock.PassiveClock
	// granted has the UID of each owner whose cascade may go, those further down a granted chain included.
	granted *cache.Expiring

	mu      sync.Mutex
	waiting map[types.UID]*waitingCascade
	// recent has, by policy, the cascades that went within the window and needed no approval.
	recent map[string][]pastCascade
}

// waitingCascade is one that is settling or paused.
type waitingCascade struct {
	owner object.Mark
	// deleted is when the owner's deletion began, and asked when its cascade came to be weighed.
	deleted, asked time.Time
	// children has, by policy, those that count against its limit.
	children map[string][]*object.Object
	// below has the owners that it takes along, whose own cascades are counted in it.
	below  []types.UID
	tokens approvalTokens
	// pausedBy names the policies whose approval it lacks. It is empty while it is settling.
	pausedBy []string
	// pausedAt has the generation that each policy had when it last paused the cascade.
	pausedAt map[string]int64
}

func (w *waitingCascade) paused() bool { return len(w.pausedBy) > 0 }

// pausedUnder says whether this very version of a policy has paused the cascade.
func (w *waitingCascade) pausedUnder(p *ownership.Policy) bool {
	generation, ok := w.pausedAt[p.Name]
	return ok && generation == p.Generation
}

type pastCascade struct {
	at       time.Time
	children int
}

func newLimiter(clock clock.Clock) *limiter {
	return &limiter{
		clock:   clock,
		granted: cache.NewExpiringWithClock(clock),
		waiting: map[types.UID]*waitingCascade{},
		recent:  map[string][]pastCascade{},
	}
}

func (l *limiter) isGranted(owner types.UID) bool {
	_, ok := l.granted.Get(owner)
	return ok
}

func (l *limiter) isWaiting(owner types.UID) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.waiting[owner] != nil
}

// ask enters a cascade, with the children that count against each limit and the owners that it takes along, and says where it stands.
func (l *limiter) ask(owner *object.Object, children map[string][]*object.Object, below ...types.UID) (permit ownership.Permit, pausedBy []string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(children) == 0 || l.isGranted(owner.UID) {
		delete(l.waiting, owner.UID)
		return ownership.PermitGranted, nil
	}
	w := l.waiting[owner.UID]
	if w == nil {
		now := l.clock.Now()
		w = &waitingCascade{owner: keyOf(owner), deleted: cmp.Or(owner.Deleted, now), asked: now, tokens: approvalTokens{}, pausedAt: map[string]int64{}}
		l.waiting[owner.UID] = w
	}
	w.children, w.below = children, below
	if w.paused() {
		return ownership.PermitPaused, w.pausedBy
	}
	return ownership.PermitSettling, nil
}

// weighing is the outcome of one look at all waiting cascades.
type weighing struct {
	// changed lists the owners whose cascades were granted just now, or are paused by other policies than before.
	changed []object.Mark
	// paused has, by policy, what waits for approval.
	paused map[string]report.Prunes
	// again is the time until the cascades that are still settling are due, or zero.
	again time.Duration
}

// weigh grants or pauses each batch of cascades that has settled. Approvals has the token that each policy is annotated with.
func (l *limiter) weigh(set *policy.Set, approvals map[string]string) weighing {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.forgetOldCascades()
	result := weighing{paused: map[string]report.Prunes{}}
	for _, batch := range l.batches() {
		if wait := untilSettled(batch, l.clock.Now()); wait > 0 {
			result.again = sooner(result.again, wait)
			// Those of the batch that are paused already can be approved meanwhile.
			batch = slices.DeleteFunc(batch, func(w *waitingCascade) bool { return !w.paused() })
		}
		l.weighBatch(set, approvals, batch, &result)
	}
	return result
}

func (l *limiter) forgetOldCascades() {
	old := func(past pastCascade) bool { return l.clock.Since(past.at) > limitWindow }
	for name, recent := range l.recent {
		l.recent[name] = slices.DeleteFunc(recent, old)
		if len(l.recent[name]) == 0 {
			delete(l.recent, name)
		}
	}
}

// batches groups the waiting cascades by when their owners were deleted, oldest first.
func (l *limiter) batches() [][]*waitingCascade {
	var batches [][]*waitingCascade
	all := slices.SortedFunc(maps.Values(l.waiting), func(a, b *waitingCascade) int { return a.deleted.Compare(b.deleted) })
	for i, w := range all {
		if i == 0 || w.deleted.Sub(all[i-1].deleted) > limitWindow {
			batches = append(batches, nil)
		}
		batches[len(batches)-1] = append(batches[len(batches)-1], w)
	}
	return batches
}

// untilSettled says how long a batch still waits for more owners to join it.
func untilSettled(batch []*waitingCascade, now time.Time) time.Duration {
	var asked []time.Time
	for _, w := range batch {
		if !w.paused() {
			asked = append(asked, w.asked)
		}
	}
	if len(asked) == 0 {
		return 0
	}
	first, last := slices.MinFunc(asked, time.Time.Compare), slices.MaxFunc(asked, time.Time.Compare)
	return min(last.Add(settleFor).Sub(now), first.Add(longestSettling).Sub(now))
}

// weighBatch grants the cascades of a batch that no policy pauses, and adds the others to the result.
func (l *limiter) weighBatch(set *policy.Set, approvals map[string]string, batch []*waitingCascade, result *weighing) {
	pausedBy := map[*waitingCascade][]string{}
	for _, p := range set.Ownership.Policies {
		paused, brake := l.weighUnder(p, approvals[p.Name], batch)
		if len(paused) == 0 {
			continue
		}
		for _, w := range paused {
			pausedBy[w] = append(pausedBy[w], p.Name)
			w.pausedAt[p.Name] = p.Generation
			w.tokens.add(p.Name, brake.Token)
		}
		// The status has room for one approval, so the oldest batch comes first.
		older := result.paused[p.Name]
		result.paused[p.Name] = report.Prunes{Count: older.Count + len(paused), Brake: cmp.Or(older.Brake, brake)}
	}
	for _, w := range batch {
		granted := len(pausedBy[w]) == 0
		if granted {
			l.grant(w)
		}
		if granted || !slices.Equal(pausedBy[w], w.pausedBy) {
			result.changed = append(result.changed, w.owner)
		}
		w.pausedBy = pausedBy[w]
	}
}

// weighUnder weighs a batch against one policy's limit, and returns the cascades that it pauses.
func (l *limiter) weighUnder(p *ownership.Policy, approval string, batch []*waitingCascade) ([]*waitingCascade, ownership.Brake) {
	var unapproved []*waitingCascade
	var owners []object.Mark
	children := sets.New[types.UID]()
	for _, w := range batch {
		if approval == p.OwnerToken(w.owner.UID) {
			w.tokens.add(p.Name, approval)
		}
		if len(w.children[p.Name]) == 0 || w.tokens.approvedBy(p.Name, approval) {
			continue
		}
		unapproved, owners = append(unapproved, w), append(owners, w.owner)
		for _, child := range w.children[p.Name] {
			children.Insert(child.UID)
		}
	}
	if len(unapproved) == 0 {
		return nil, ownership.Brake{}
	}
	brake := ownership.CascadeBrake(p, owners, children.Len(), l.recentChildren(p, unapproved, children.Len()))
	switch brake.Token {
	case "":
		if !slices.ContainsFunc(unapproved, (*waitingCascade).paused) {
			l.recent[p.Name] = append(l.recent[p.Name], pastCascade{l.clock.Now(), children.Len()})
		}
		return nil, ownership.Brake{}
	case approval:
		// An earlier leader issued the token, for the same owners.
		return nil, ownership.Brake{}
	}
	return unapproved, brake
}

// recentChildren counts the children that went under a policy just before a batch of so many.
func (l *limiter) recentChildren(p *ownership.Policy, batch []*waitingCascade, children int) int {
	recent := 0
	for _, past := range l.recent[p.Name] {
		recent += past.children
	}
	if !hasCascadeLimit(p) {
		return recent
	}
	// A paused cascade must wait for approval. Without this it would resume by itself once the earlier ones left the window.
	limit := int(*p.Spec.CascadeLimit)
	wasPaused := slices.ContainsFunc(batch, func(w *waitingCascade) bool { return w.pausedUnder(p) })
	if wasPaused && children+recent <= limit {
		return limit
	}
	return recent
}

// grant lets a cascade go, and with it those that were counted in it.
func (l *limiter) grant(w *waitingCascade) {
	delete(l.waiting, w.owner.UID)
	l.granted.Set(w.owner.UID, true, ownerMemory)
	for _, owner := range w.below {
		l.granted.Set(owner, true, ownerMemory)
	}
}
