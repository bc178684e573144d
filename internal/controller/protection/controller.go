// Package protection works out what each ProtectionPolicy protects now, for its status.
// The webhook decides each delete by itself, and needs only the owners' kinds from here.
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
	"belay.dev/belay/internal/policykind"
	"belay.dev/belay/internal/queue"
	"belay.dev/belay/internal/report"
	"belay.dev/belay/policy"
	"belay.dev/belay/policy/v1alpha1"
)

const (
	// Events come in bursts, and each would have every policy counted again.
	gatherEvents = 500 * time.Millisecond
	// Counting takes at most one part in this many of the leader's time.
	countingShare = 20
	// A status lists this many of the protected objects, and of the dependents that lack a name.
	listedProtected, listedUnresolved = 50, 10
)

type controller struct {
	inv    *inventory.Inventory
	status *report.StatusStore
	clock  clock.PassiveClock
	counts queue.Queue[struct{}]
	// kinds has the kinds whose objects the last count depended on.
	kinds atomic.Pointer[[]schema.GroupKind]
	// earliest is when the next count may begin, unless the policies have changed.
	earliest atomic.Pointer[time.Time]
}

// Setup adds the controller to a manager.
func Setup(mgr manager.Manager, inv *inventory.Inventory, status *report.StatusStore) error {
	c := &controller{inv: inv, status: status, clock: clock.RealClock{}}
	poke := func() { c.counts.Add(struct{}{}) }
	inv.Listen(inventory.Listener{Reset: func() { c.startCounters(); poke() }, Changed: func(old, now *policy.Object, _ []policy.Mark) {
		if kinds := c.kinds.Load(); kinds != nil && slices.Contains(*kinds, cmp.Or(now, old).Kind) {
			c.counts.AddAfter(max(gatherEvents, c.earliest.Load().Sub(c.clock.Now())), struct{}{})
		}
	}})
	c.earliest.Store(new(time.Time))
	return c.counts.Run(mgr, "protection", 1, c.count, poke)
}

func (c *controller) count(ctx context.Context, _ struct{}) (again time.Duration, _ error) {
	view, began := c.inv.Forecast(ctx), c.clock.Now()
	if view.Set == nil {
		return 0, nil
	}
	policies := slices.DeleteFunc(slices.Clone(view.Set.Protections), func(p *policy.ProtectionPolicy) bool { return len(p.Errors) > 0 })
	var kinds []schema.GroupKind
	for _, p := range policies {
		kinds = append(append(kinds, p.WatchedKinds()...), policy.KindNamespace)
	}
	c.kinds.Store(&kinds)
	statuses := map[types.UID]v1alpha1.ProtectionPolicyStatus{}
	for _, p := range policies {
		// No event tells that a CRD has got its first object, that an owner has got an owner, or that a deadline has passed.
		again = inventory.UnwatchedFor
		status, err := view.ProtectionStatus(p, began)
		about := policy.Ref{Kind: policykind.Protection.GroupKind(), Name: p.Name}
		switch {
		case errors.Is(err, inventory.ErrSyncing):
			continue
		case err != nil:
			c.status.SetProblem(policykind.Protection, []string{p.Name}, about, "Unreadable", fmt.Sprintf("%.700s; until that is mended, whatever may be needed stays protected", err))
		default:
			c.status.ClearProblem(policykind.Protection, about)
		}
		status.ObservedGeneration = p.Generation
		status.Protected = slices.Clone(status.Protected[:min(len(status.Protected), listedProtected)])
		status.Unresolved = slices.Clone(status.Unresolved[:min(len(status.Unresolved), listedUnresolved)])
		statuses[p.UID] = status
	}
	c.status.SetProtected(statuses)
	c.earliest.Store(new(began.Add(countingShare * c.clock.Since(began))))
	return again, nil
}

// startCounters gives each replica's counters a first sample of zero, without which increase() would miss the first refusal.
func (c *controller) startCounters() {
	for _, p := range c.inv.Forecast(context.Background()).Set.Protections {
		metrics.ProtectionRefusals.WithLabelValues(p.Name, "refused")
	}
}
