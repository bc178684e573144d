// Package stuck reports what has been terminating for too long: in a gauge, and in an event with the root cause that belay why gives.
//
// It finds such objects in memory, so it makes no request while there is none.
package stuck

import (
	"context"
	"time"

	"k8s.io/client-go/rest"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"belay.dev/belay/internal/inventory"
	"belay.dev/belay/internal/queue"
	"belay.dev/belay/internal/report"
	"belay.dev/belay/policy/object"
)

// longestCheck is how often, at least, the terminating objects are looked at.
const longestCheck = 30 * time.Second

type controller struct {
	inv    *inventory.Inventory
	config *rest.Config
	events report.Events
	clock  clock.PassiveClock
	after  time.Duration
	checks queue.Queue[struct{}]

	// The queue has one worker, so this needs no lock.
	findings
}

// Setup adds the controller to a manager. An object is stuck once it has been terminating for that long. With zero, nothing is reported.
func Setup(mgr manager.Manager, inv *inventory.Inventory, events report.Events, after time.Duration) error {
	if after == 0 {
		return nil
	}
	c := &controller{inv: inv, config: mgr.GetConfig(), events: events, clock: clock.RealClock{}, after: after}
	c.longestRest = min(after, longestPause)
	return c.checks.Run(mgr, "stuck", 1, c.check, func() { c.checks.Add(struct{}{}) })
}

func (c *controller) check(ctx context.Context, _ struct{}) (time.Duration, error) {
	view, again := c.inv.Forecast(ctx), min(c.after/2, longestCheck)
	if view.Set == nil {
		return again, nil
	}
	c.inv.Operators.FollowTerminating()
	began := c.clock.Now()
	// A Pod's deletionTimestamp is the end of its grace period, so a long one doesn't count.
	overdue := c.inv.Operators.TerminatingBefore(began.Add(-c.after))
	c.keepOnly(overdue)
	if c.due(overdue, began) {
		causes, err := c.examine(ctx, view, overdue)
		c.examined(overdue, causes, began, c.clock.Now())
		if err != nil {
			c.events.Log.Error(err, "Finding out why objects are stuck failed")
		}
		c.announce(view, overdue, causes)
	}
	c.publish(overdue)
	return again, nil
}

// namespaceTerminating says whether an object is in a namespace that is being deleted.
func namespaceTerminating(view *inventory.View, o *object.Object) bool {
	return o.Namespace != "" && view.Cached(object.Mark{Ref: object.NamespaceRef(o.Namespace)}).Terminating()
}
