// Package protection works out what each ProtectionPolicy protects now, for its status, and keeps overrides on record.
// The webhook decides each delete by itself, and needs from here only the kinds to be asked about.
package protection

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"belay.dev/belay/internal/inventory"
	"belay.dev/belay/internal/metrics"
	"belay.dev/belay/internal/operator"
	"belay.dev/belay/internal/policykind"
	"belay.dev/belay/internal/queue"
	"belay.dev/belay/internal/report"
	"belay.dev/belay/policy/graph"
	"belay.dev/belay/policy/object"
	"belay.dev/belay/policy/protection"
	"belay.dev/belay/policy/v1alpha1"
)

const (
	// Events come in bursts, and each would have every policy counted again.
	gatherEvents = 500 * time.Millisecond
	// A new CRD's kind is discovered up to this much later, with no further event.
	discoveryLag = 3 * time.Second
	// No event tells that a role's rules or a workload's labels have changed.
	operatorsEvery = 20 * time.Second
	// Counting takes at most one part in this many of the leader's time.
	countingShare = 20
	// A status lists this many of the protected objects, and of the dependents that lack a name.
	listedProtected, listedUnresolved = 50, 10
)

type controller struct {
	inv      *inventory.Inventory
	status   *report.StatusStore
	clock    clock.PassiveClock
	counts   queue.Queue[struct{}]
	renewals queue.Queue[struct{}]
	search   *search
	// kinds has the kinds whose objects the last count depended on.
	kinds atomic.Pointer[[]schema.GroupKind]
	// hasOperators says that the last count depended on who is behind each finalizer.
	hasOperators atomic.Bool
	// earliest is when the next count may begin, unless the policies have changed.
	earliest atomic.Pointer[time.Time]
	// redefined is when a CRD last changed.
	redefined atomic.Pointer[time.Time]
}

// Setup adds the controller to a manager.
func Setup(mgr manager.Manager, inv *inventory.Inventory, status *report.StatusStore) error {
	c := &controller{inv: inv, status: status, clock: clock.RealClock{}}
	poke := func() { c.counts.Add(struct{}{}) }
	c.search = newSearch(inv.API(), poke)
	if err := mgr.Add(c.search); err != nil {
		return err
	}
	inv.Listen(inventory.Listener{Reset: func() { c.startCounters(); poke() }, Changed: func(old, now *object.Object, _ []object.Mark) {
		kind := cmp.Or(now, old).Kind
		if kind == object.KindDefinition {
			c.redefined.Store(new(c.clock.Now()))
		}
		if kinds := c.kinds.Load(); kinds != nil && slices.Contains(*kinds, kind) {
			c.counts.AddAfter(max(gatherEvents, c.earliest.Load().Sub(c.clock.Now())), struct{}{})
		}
	}})
	c.earliest.Store(new(time.Time))
	inv.Operators.Listen(func() {
		if c.hasOperators.Load() {
			c.counts.AddAfter(max(gatherEvents, c.earliest.Load().Sub(c.clock.Now())), struct{}{})
		}
	})
	c.redefined.Store(new(time.Time))
	return errors.Join(
		c.counts.Run(mgr, "protection", 1, c.count, poke),
		c.renewals.Run(mgr, "overrides", 1, c.renewOverrides, func() { c.renewals.Add(struct{}{}) }),
	)
}

func (c *controller) count(ctx context.Context, _ struct{}) (again time.Duration, _ error) {
	view, began := c.inv.Forecast(ctx), c.clock.Now()
	if view.Set == nil {
		return 0, nil
	}
	policies := slices.DeleteFunc(slices.Clone(view.Set.Protection.Policies), func(p *protection.Policy) bool { return len(p.Errors) > 0 })
	var kinds []schema.GroupKind
	for _, p := range policies {
		kinds = append(append(kinds, p.WatchedKinds()...), object.KindNamespace)
		if len(p.AnyKindSelectors()) > 0 {
			kinds = append(kinds, object.KindDefinition)
		}
	}
	c.kinds.Store(&kinds)
	c.hasOperators.Store(slices.ContainsFunc(policies, (*protection.Policy).ProtectsOperators))
	c.search.follow(view.Set, policies)
	statuses := map[types.UID]v1alpha1.ProtectionPolicyStatus{}
	for _, p := range policies {
		// No event tells that a CRD has got its first object, that an owner has got an owner, or that a deadline has passed.
		again = inventory.UnwatchedFor
		status, err := view.ProtectionStatus(p, began)
		about := object.Ref{Kind: policykind.Protection.GroupKind(), Name: p.Name}
		switch {
		case errors.Is(err, inventory.ErrSyncing), errors.Is(err, operator.ErrCounting):
			continue
		case errors.Is(err, graph.ErrSomeKinds):
			c.status.SetProblem(policykind.Protection, []string{p.Name}, about, "Unreadable", fmt.Sprintf("%.700s; until that is mended, its objects may not protect their operator", err))
		case err != nil:
			c.status.SetProblem(policykind.Protection, []string{p.Name}, about, "Unreadable", fmt.Sprintf("%.700s; until that is mended, whatever may be needed stays protected", err))
		default:
			c.status.ClearProblem(policykind.Protection, about)
		}
		status.ObservedGeneration = p.Generation
		status.SelectedKinds = append(status.SelectedKinds, c.search.found(p)...)
		status.Protected = slices.Clone(status.Protected[:min(len(status.Protected), listedProtected)])
		status.Unresolved = slices.Clone(status.Unresolved[:min(len(status.Unresolved), listedUnresolved)])
		statuses[p.UID] = status
	}
	c.status.SetProtected(statuses)
	c.earliest.Store(new(began.Add(countingShare * c.clock.Since(began))))
	if c.hasOperators.Load() {
		again = operatorsEvery
	}
	if slices.Contains(kinds, object.KindDefinition) && c.clock.Since(*c.redefined.Load()) < discoveryLag {
		again = discoveryLag
	}
	return again, nil
}

// startCounters gives each replica's counters a first sample of zero, without which increase() would miss the first refusal.
func (c *controller) startCounters() {
	for _, p := range c.inv.Forecast(context.Background()).Set.Protection.Policies {
		metrics.ProtectionRefusals.WithLabelValues(p.Name, "refused")
		metrics.ProtectionOverrides.WithLabelValues(p.Name)
	}
}
