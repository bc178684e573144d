// Package cleanup carries out OwnershipPolicies. It runs these queues:
//
//   - children keeps each child's stamps true to its marks, and carries out prunes;
//   - owners keeps each owner's finalizer, and cascades its deletion;
//   - prunes and limits weigh prunes and cascades against their policies' limits;
//   - two more queue every owner and child again, after a change of policy or leader.
//
// Each first asks for a forecast from memory. Only if that calls for a write does
// it decide again against the API server, and only that decision is carried out.
package cleanup

import (
	"context"
	"errors"
	"sync"

	"k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"belay.dev/belay/internal/inventory"
	"belay.dev/belay/internal/queue"
	"belay.dev/belay/internal/report"
	"belay.dev/belay/internal/requester"
	"belay.dev/belay/internal/write"
	"belay.dev/belay/policy/object"
	"belay.dev/belay/policy/v1alpha1"
)

type controller struct {
	inv    *inventory.Inventory
	writer *write.Writer
	status *report.StatusStore
	clock  clock.PassiveClock
	users  *requester.Events
	events report.Events
	client client.Client

	children queue.Queue[object.Ref]
	owners   queue.Queue[object.Mark]
	// Each of these queues has one key, which stands for all of its work.
	prunes, limits, resyncs, rounds queue.Queue[struct{}]

	cascades   cascades
	roundsDue  childRounds
	candidates *pruneCandidates
	limiter    *limiter
	forecasts  *sharedForecasts
	// undoneStamps counts, by object, the stamps that someone has removed again.
	undoneStamps *repeatedWrites
	// undoneDeletes counts, by owner, the times that its cascade has deleted children which were created after it began.
	undoneDeletes *repeatedWrites
	// audited has the UID of each owner whose cascade was reported in Audit mode.
	audited *cache.Expiring
	// deletedFor maps the UID of each owner that Belay deleted to the user who began that chain of cascades.
	deletedFor *cache.Expiring
	// busyChildren has the UID of each child that a cascade is at work on.
	busyChildren sync.Map
}

// Setup adds the controller to a manager.
func Setup(ctx context.Context, mgr manager.Manager, inv *inventory.Inventory, writer *write.Writer, status *report.StatusStore, events report.Events) error {
	realTime := clock.RealClock{}
	c := &controller{
		inv:           inv,
		writer:        writer,
		status:        status,
		clock:         realTime,
		users:         requester.New(inv.API(), inv.Namespace()),
		events:        events,
		client:        mgr.GetClient(),
		candidates:    newPruneCandidates(realTime, inv.Timers.PruneDelay),
		limiter:       newLimiter(realTime),
		forecasts:     newSharedForecasts(realTime),
		undoneStamps:  newRepeatedWrites(realTime),
		undoneDeletes: newRepeatedWrites(realTime),
		audited:       cache.NewExpiring(),
		deletedFor:    cache.NewExpiring(),
	}
	resync := func() { c.resyncs.Add(struct{}{}) }
	weigh := func() {
		c.prunes.Add(struct{}{})
		c.limits.Add(struct{}{})
	}
	inv.Listen(inventory.Listener{Changed: c.objectChanged, Reset: resync})
	return errors.Join(
		c.children.Run(mgr, "children", writer.Concurrency(), c.reconcileChild, resync),
		c.owners.Run(mgr, "owners", writer.Concurrency(), c.reconcileOwner, resync),
		c.prunes.Run(mgr, "prunes", 1, c.reconcilePrunes, weigh),
		c.limits.Run(mgr, "limits", 1, c.reconcileLimits, weigh),
		c.resyncs.Run(mgr, "sweeps", 1, c.resync, resync),
		c.rounds.Run(mgr, "rounds", 1, c.advanceRound, resync),
		// An approval is an annotation on a policy.
		inventory.OnChange(ctx, mgr.GetCache(), weigh, weigh, &v1alpha1.OwnershipPolicy{}),
	)
}
