// Package queue runs a controller-runtime controller on keys that its own code
// adds, since Belay's events come from the inventory and not from informers.
package queue

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/controller/priorityqueue"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"belay.dev/belay/internal/inventory"
)

const (
	// Whatever waits for a retry is a deletion that someone may be watching, so at first the back-off stays short.
	firstRetry, longestEarlyRetry = 50 * time.Millisecond, 10 * time.Second
	// After this many failures in a row, which take about two minutes, a key is tried only this often.
	earlyRetries, lateRetry = 20, time.Minute

	afterRace = 200 * time.Millisecond
	// A key that loses this many races in a row is in trouble, and is logged and backed off as for any error.
	racesTolerated = 25
)

// Queue drops the keys that are added while this replica doesn't lead.
type Queue[K comparable] struct {
	running atomic.Pointer[priorityqueue.PriorityQueue[K]]
}

// Reconciler handles a key, and says when to come back to it; zero means not until it is added again.
// After an error it comes back with a back-off, and no later than it asked.
type Reconciler[K comparable] func(context.Context, K) (time.Duration, error)

// Run has the manager run the queue on the leader. Started should add every key that may need work.
func (q *Queue[K]) Run(mgr manager.Manager, name string, workers int, handle Reconciler[K], started func()) error {
	races := workqueue.NewTypedItemExponentialFailureRateLimiter[K](0, 0)
	c, err := controller.NewTyped(name, mgr, controller.TypedOptions[K]{
		MaxConcurrentReconciles: workers,
		UsePriorityQueue:        new(true),
		RateLimiter:             backOff[K](),
		Reconciler: reconcile.TypedFunc[K](func(ctx context.Context, key K) (reconcile.Result, error) {
			after, err := handle(ctx, key)
			switch {
			case err == nil:
				races.Forget(key)
				return reconcile.Result{RequeueAfter: after}, nil
			case ctx.Err() != nil, Raced(err) && races.NumRequeues(key) < racesTolerated:
				races.When(key)
				return reconcile.Result{RequeueAfter: afterRace}, nil
			case after > 0:
				// The back-off must not make the key miss a deadline.
				q.AddAfter(after, key)
			}
			return reconcile.Result{}, err
		}),
	})
	if err != nil {
		return err
	}
	return c.Watch(source.TypedFunc[K](func(_ context.Context, running workqueue.TypedRateLimitingInterface[K]) error {
		prioritized, ok := running.(priorityqueue.PriorityQueue[K])
		if !ok {
			return errors.New("the controller has no priority queue")
		}
		q.running.Store(&prioritized)
		started()
		return nil
	}))
}

func backOff[K comparable]() workqueue.TypedRateLimiter[K] {
	return workqueue.NewTypedMaxOfRateLimiter(
		workqueue.NewTypedItemExponentialFailureRateLimiter[K](firstRetry, longestEarlyRetry),
		workqueue.NewTypedItemFastSlowRateLimiter[K](0, lateRetry, earlyRetries),
	)
}

// Raced says whether an error only means that a cache is about to catch up, or that another writer came first.
// Of errors that are joined, all must.
func Raced(err error) bool {
	var joined interface{ Unwrap() []error }
	if errors.As(err, &joined) {
		return !slices.ContainsFunc(joined.Unwrap(), func(err error) bool { return !Raced(err) })
	}
	return apierrors.IsConflict(err) || errors.Is(err, inventory.ErrPoliciesChanged) || errors.Is(err, inventory.ErrSyncing)
}

// Running says whether this replica leads and the queue takes keys.
func (q *Queue[K]) Running() bool { return q.running.Load() != nil }

// Len is the number of keys that wait for a worker.
func (q *Queue[K]) Len() int {
	if running := q.running.Load(); running != nil {
		return (*running).Len()
	}
	return 0
}

// Add adds keys.
func (q *Queue[K]) Add(keys ...K) { q.add(priorityqueue.AddOpts{}, keys) }

// AddAfter adds keys after a delay, which gathers a burst of events into one run.
func (q *Queue[K]) AddAfter(delay time.Duration, keys ...K) {
	q.add(priorityqueue.AddOpts{After: delay}, keys)
}

// AddLast adds keys behind all others, for a sweep in which most need nothing.
func (q *Queue[K]) AddLast(keys ...K) { q.AddLastAfter(0, keys...) }

// AddLastAfter adds keys after a delay, and behind all others.
func (q *Queue[K]) AddLastAfter(delay time.Duration, keys ...K) {
	q.add(priorityqueue.AddOpts{After: delay, Priority: new(handler.LowPriority)}, keys)
}

func (q *Queue[K]) add(opts priorityqueue.AddOpts, keys []K) {
	if running := q.running.Load(); running != nil && len(keys) > 0 {
		(*running).AddWithOpts(opts, keys...)
	}
}
