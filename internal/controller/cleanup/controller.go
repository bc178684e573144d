// Package cleanup is the cleanup controller. It has a queue of children, whose
// stamps it keeps true to their marks, and one of owners, whose finalizer it keeps and
// whose deletion it cascades. Two more weigh prunes and cascades against their limits.
//
// Each first asks for a forecast from memory. Only if that calls for a write does
// it decide again against the API server, and only that decision is carried out.
package cleanup

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"belay.dev/belay/internal/inventory"
	"belay.dev/belay/internal/queue"
	"belay.dev/belay/internal/report"
	"belay.dev/belay/internal/requester"
	"belay.dev/belay/internal/write"
	"belay.dev/belay/policy"
	"belay.dev/belay/policy/v1alpha1"
)

// The events of a cascade's own writes come in bursts, and each would have the whole cascade planned again.
const gatherEvents = 5 * time.Millisecond

// A cascade takes a child through three events in a moment. The child's own queue looks once, afterwards.
const gatherCascaded = time.Second

type controller struct {
	inv    *inventory.Inventory
	writer *write.Writer
	status *report.StatusStore
	clock  clock.PassiveClock
	users  *requester.Events
	events report.Events
	client client.Client

	children queue.Queue[policy.Ref]
	owners   queue.Queue[policy.Mark]
	prunes   queue.Queue[struct{}]
	limits   queue.Queue[struct{}]
	// sweeps runs the pass over everything that a reset calls for, and rounds its slow part.
	sweeps, rounds queue.Queue[struct{}]
	round          round

	candidates *pruneCandidates
	limiter    *limiter
	undone     *undoneWrites
	// latecomers counts, by owner, the rounds of deletes that a dispatcher has undone.
	latecomers *undoneWrites
	shared     *sharedForecasts
	// audited has the owners whose cascade was reported in Audit mode.
	audited *cache.Expiring
	// chained has, by UID, the user whose delete led Belay to delete an object that has children of its own.
	chained *cache.Expiring

	// deciding has the UID of each child that a cascade is at work on.
	deciding sync.Map

	mu       sync.Mutex
	cascades map[types.UID]*progress
}

// Setup adds the controller to a manager.
func Setup(ctx context.Context, mgr manager.Manager, inv *inventory.Inventory, writer *write.Writer, status *report.StatusStore, events report.Events) error {
	now := clock.RealClock{}
	c := &controller{
		inv: inv, writer: writer, status: status, events: events, client: mgr.GetClient(), clock: now, users: requester.New(inv.API(), inv.Namespace()),
		candidates: newPruneCandidates(now), limiter: newLimiter(now), undone: newUndoneWrites(now), latecomers: newUndoneWrites(now), shared: newSharedForecasts(now),
		audited: cache.NewExpiring(), chained: cache.NewExpiring(), cascades: map[types.UID]*progress{},
	}
	sweep := func() { c.sweeps.Add(struct{}{}) }
	meter := func() {
		c.prunes.Add(struct{}{})
		c.limits.Add(struct{}{})
	}
	inv.Listen(inventory.Listener{Changed: c.changed, Reset: sweep})
	return errors.Join(
		c.children.Run(mgr, "children", writer.Concurrency(), c.reconcileChild, sweep),
		c.owners.Run(mgr, "owners", writer.Concurrency(), c.reconcileOwner, sweep),
		c.prunes.Run(mgr, "prunes", 1, c.reconcilePrunes, meter),
		c.limits.Run(mgr, "limits", 1, c.reconcileLimits, meter),
		c.sweeps.Run(mgr, "sweeps", 1, c.sweep, sweep),
		c.rounds.Run(mgr, "rounds", 1, c.advanceRound, sweep),
		inventory.OnChange(ctx, mgr.GetCache(), meter, meter, &v1alpha1.OwnershipPolicy{}),
	)
}

// changed queues whatever an object's change may affect.
func (c *controller) changed(old, now *policy.Object, named []policy.Mark) {
	if !c.children.Running() {
		return
	}
	view, o := c.inv.Forecast(context.Background()), now
	if o == nil {
		o = old
	}
	cascading := false
	var last *policy.Object
	for _, mark := range named {
		owner := find(view, mark)
		if owner == nil || owner == last {
			continue
		}
		last, cascading = owner, cascading || owner.Terminating()
		if manyOwned(old) && manyOwned(now) && owner.Owning() && !owner.Terminating() && now.Labels[ownerLabel(owner)] != "" {
			// Another owner's claim has changed.
			continue
		}
		c.owners.AddAfter(gatherEvents, keyOf(owner))
	}
	switch {
	case cascading && old != nil && !now.Terminating():
		c.children.AddAfter(gatherCascaded, o.Ref)
	case len(named) > 0 || now != nil && view.Set.Concerns(now) || old != nil && view.Set.Concerns(old):
		c.children.Add(o.Ref)
	}
	policies := view.Set.AsOwner(o.Kind)
	if len(policies) > 0 || o.Owning() {
		if o.Owning() || view.AnyChild(o, func(*policy.Object) bool { return true }) {
			c.owners.Add(keyOf(o))
		}
		if affectsChildren(old, now) || slices.ContainsFunc(policies, prunes) {
			c.ownerChanged(view.Children(o), now.Terminating())
		}
	}
	if o.Kind == policy.KindNamespace && old != nil && (affectsChildren(old, now) || slices.ContainsFunc(view.Set.Ownership, prunes)) {
		c.namespaceChanged(view, o.Name)
	}
}

// ownerChanged queues an owner's children. Those that its cascade is about to take can wait.
func (c *controller) ownerChanged(children []*policy.Object, cascading bool) {
	var soon, later []policy.Ref
	for _, child := range children {
		if cascading && !child.Terminating() {
			later = append(later, child.Ref)
		} else {
			soon = append(soon, child.Ref)
		}
	}
	c.children.AddLast(soon...)
	c.children.AddLastAfter(gatherCascaded, later...)
}

// namespaceChanged queues the children in a namespace, and those of the owners in it.
func (c *controller) namespaceChanged(view *inventory.View, name string) {
	for _, o := range view.InNamespace(name) {
		if view.Set.Concerns(o) {
			c.children.AddLast(o.Ref)
		}
		if len(view.Set.AsOwner(o.Kind)) > 0 {
			c.children.AddLast(refs(view.Children(o))...)
		}
		// An owner that waits inside its own child namespace waits for that namespace's release.
		if o.Owning() && o.Terminating() {
			c.owners.Add(keyOf(o))
		}
	}
}

func affectsChildren(old, now *policy.Object) bool {
	return old == nil || now == nil || !old.Deleted.Equal(now.Deleted) || old.Orphaning != now.Orphaning ||
		!maps.Equal(old.Labels, now.Labels) || !slices.Equal(old.OtherFinalizers(), now.OtherFinalizers())
}

// prunes says whether any change to an owner or a namespace could turn keepWhile false.
func prunes(p *policy.Ownership) bool { return p.Spec.KeepWhile != "" }

// find returns the owner that a mark names, or its last state if it was seen to go.
func find(view *inventory.View, mark policy.Mark) *policy.Object {
	if owner := view.Cached(mark); owner != nil {
		return owner
	}
	if tombstone := view.Departure(mark); tombstone != nil {
		return tombstone.Object
	}
	return nil
}

func keyOf(owner *policy.Object) policy.Mark { return policy.Mark{Ref: owner.Ref, UID: owner.UID} }

func refs(objects []*policy.Object) []policy.Ref {
	out := make([]policy.Ref, len(objects))
	for i, o := range objects {
		out[i] = o.Ref
	}
	return out
}
