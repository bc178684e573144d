// Package teardown is the teardown controller. It follows the hold of each terminating namespace, and
// releases the namespace once a live list finds no dependent left, or its time is up. It deletes nothing.
//
// One loop serves all namespaces, so that many deleted together share their lists.
package teardown

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/go-logr/logr"
	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"belay.dev/belay/internal/inventory"
	"belay.dev/belay/internal/metrics"
	"belay.dev/belay/internal/policykind"
	"belay.dev/belay/internal/queue"
	"belay.dev/belay/internal/report"
	"belay.dev/belay/internal/write"
	"belay.dev/belay/policy"
	"belay.dev/belay/policy/object"
	"belay.dev/belay/policy/v1alpha1"
)

// The namespace controller makes its first pass 5 s after a deletion. Looking
// just before that costs no time, and counts the finalizers added in between.
const firstLook = 4 * time.Second

type controller struct {
	inv    *inventory.Inventory
	writer *write.Writer
	status *report.StatusStore
	clock  clock.PassiveClock
	events report.Events
	passes queue.Queue[struct{}]

	// Only the loop uses it.
	holds map[types.UID]*hold
}

// Setup adds the controller to a manager.
func Setup(mgr manager.Manager, inv *inventory.Inventory, writer *write.Writer, status *report.StatusStore, events report.Events) error {
	c := &controller{inv: inv, writer: writer, status: status, clock: clock.RealClock{}, events: events, holds: map[types.UID]*hold{}}
	inv.Listen(inventory.Listener{Reset: c.poke, Changed: func(old, now *object.Object, _ []object.Mark) {
		o := cmp.Or(now, old)
		if o.Kind == object.KindNamespace && needsLook(o) {
			c.poke()
		}
	}})
	return c.passes.Run(mgr, "teardown", 1, c.pass, c.poke)
}

func (c *controller) poke() { c.passes.Add(struct{}{}) }

func needsLook(ns *object.Object) bool {
	return ns.Terminating() || ns.Labels[v1alpha1.LabelTeardown] != ""
}

// pass looks into every namespace that is due, and says when the next one is.
func (c *controller) pass(ctx context.Context, _ struct{}) (time.Duration, error) {
	view := c.inv.Forecast(ctx)
	if view.Set == nil {
		return 0, nil
	}
	namespaces, err := view.Select(object.KindNamespace, needsLook)
	if err != nil {
		return 0, err
	}
	due, mislabelled := c.track(view.Set, namespaces, c.clock.Now())

	requests := make([]inventory.SurveyRequest, len(due))
	for i, h := range due {
		requests[i] = h.request(c.clock.Now())
	}
	surveys, kinds, err := c.inv.Survey(ctx, requests)
	errs := []error{err}
	var mu sync.Mutex
	var workers errgroup.Group
	workers.SetLimit(c.writer.Concurrency())
	spawn := func(work func() error) {
		workers.Go(func() error {
			err := work()
			mu.Lock()
			defer mu.Unlock()
			errs = append(errs, err)
			return nil
		})
	}
	for i, h := range due {
		spawn(func() error {
			if err != nil {
				return c.actBlind(ctx, view, h, err)
			}
			return c.act(ctx, view, h, requests[i].Only, surveys[i], kinds)
		})
	}
	for _, ns := range mislabelled {
		// Left there, the label would lift the hold of a deletion that has not begun.
		spawn(func() error { return c.unlabel(ctx, view, ns) })
	}
	_ = workers.Wait()
	c.publish()
	// One namespace's failure must not put the others on its back-off.
	if err := errors.Join(errs...); err != nil && ctx.Err() == nil && !queue.Raced(err) {
		logr.FromContextOrDiscard(ctx).Error(err, "A teardown step failed")
	}
	return c.next(len(mislabelled) > 0), nil
}

// track keeps a hold for each terminating namespace that a policy selects, and returns those that are due.
func (c *controller) track(set *policy.Set, namespaces []*object.Object, now time.Time) (due []*hold, mislabelled []*object.Object) {
	audited, current := set.Audited(), map[types.UID]*hold{}
	for _, ns := range namespaces {
		if !ns.Terminating() {
			mislabelled = append(mislabelled, ns)
			continue
		}
		all := audited.Teardown.ForNamespace(ns)
		if !all.Holding() {
			continue
		}
		h := c.holds[ns.UID]
		if h == nil {
			// A deletionTimestamp is rounded down to the second.
			h = &hold{}
			h.due = slices.MinFunc([]time.Time{now, ns.Deleted.Add(time.Second)}, time.Time.Compare).Add(firstLook)
		} else if !h.all.SamePolicies(all) && !h.surveyed.IsZero() {
			h.due, h.only, h.over = now, nil, nil
		}
		h.enforced, h.all, current[ns.UID] = set.Teardown.ForNamespace(ns), all, h
		if h.woken.Swap(false) {
			h.due = slices.MinFunc([]time.Time{h.due, h.looked.Add(shortestPause)}, time.Time.Compare)
		}
	}
	due = dueTogether(slices.Collect(maps.Values(current)), now)
	for uid, h := range c.holds {
		if current[uid] == nil {
			h.watching.Stop()
			c.status.ClearProblem(policykind.Teardown, h.all.Namespace.Ref)
		}
	}
	c.holds = current
	return due, mislabelled
}

func (c *controller) next(retry bool) time.Duration {
	var next time.Duration
	if retry {
		next = firstPause
	}
	for _, h := range c.holds {
		if !h.due.IsZero() {
			wait := max(h.due.Sub(c.clock.Now()), time.Millisecond)
			next = min(cmp.Or(next, wait), wait)
		}
	}
	return next
}

// publish reports the holds to the policies' status and the metrics.
func (c *controller) publish() {
	byPolicy, count, oldest := map[string][]v1alpha1.HeldNamespace{}, 0, int64(0)
	for _, h := range slices.SortedFunc(maps.Values(c.holds), func(a, b *hold) int {
		return cmp.Or(a.all.Namespace.Deleted.Compare(b.all.Namespace.Deleted), cmp.Compare(a.all.Namespace.Name, b.all.Namespace.Name))
	}) {
		ns := h.all.Namespace
		for name, wait := range h.waits {
			byPolicy[name] = append(byPolicy[name], v1alpha1.HeldNamespace{
				Name: ns.Name, Since: metav1.NewTime(ns.Deleted), Deadline: metav1.NewTime(wait.Deadline.Truncate(time.Second)),
				Dependents: int32(len(wait.Dependents)), Awaiting: wait.String(),
			})
		}
		if h.held && h.over == nil {
			count, oldest = count+1, cmp.Or(oldest, ns.Deleted.Unix())
		}
	}
	c.status.SetHeld(v1alpha1.ScopeNamespace, byPolicy)
	metrics.HeldNamespaces.Set(float64(count))
	metrics.OldestHold.Set(float64(oldest))
}
