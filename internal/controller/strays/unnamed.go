package strays

import (
	"context"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/watch"

	"belay.dev/belay/internal/inventory"
	"belay.dev/belay/policy/object"
)

const (
	// No event tells that a kind is served again, so the inventory's memory of the kinds is looked at this often.
	lookForNewKinds = 2 * time.Second
	// Nothing tells of objects that are restored into a kind that isn't watched, so all such kinds are searched this often.
	searchEvery = 5 * time.Minute
)

// unnamedKind is what is known of a kind that no policy names.
type unnamedKind struct {
	// due is when to search it next.
	due time.Time
	// failures counts the searches in a row that have failed.
	failures int
	// watching is set while the kind is watched, and is done once that watch has ended.
	watching     context.Context
	stopWatching context.CancelFunc
}

func (k *unnamedKind) needsSearch(now time.Time) bool {
	watchEnded := k.watching != nil && k.watching.Err() != nil
	return watchEnded || !now.Before(k.due)
}

func (k *unnamedKind) endWatch() {
	if k.watching != nil {
		k.stopWatching()
		k.watching = nil
	}
}

// searched sets the time of the next search. After a failure that is soon, since a kind often answers a moment after discovery names it.
func (k *unnamedKind) searched(err error, now, nextRound time.Time) {
	if err == nil {
		k.failures, k.due = 0, nextRound
		return
	}
	// The bound on the doublings keeps the shift from overflowing.
	k.due = now.Add(min(lookForNewKinds<<min(k.failures, 16), searchEvery))
	k.failures++
}

// searchUnnamedKinds searches each kind that no policy names as soon as it is served, and from time to time.
// It watches those in which living objects have Belay's finalizers, so that their deletion takes no longer than others'.
func (c *controller) searchUnnamedKinds(ctx context.Context, _ struct{}) (time.Duration, error) {
	view, now := c.inv.Forecast(ctx), time.Now()
	if view.Set == nil {
		return lookForNewKinds, nil
	}
	if !now.Before(c.nextRound) {
		c.nextRound = now.Add(searchEvery)
	}
	c.trackUnnamedKinds(view)
	var due []schema.GroupKind
	for kind, known := range c.unnamed {
		if known.needsSearch(now) {
			known.endWatch()
			due = append(due, kind)
		}
	}
	patchable, reviewErr := c.patchable(ctx, view, metav1.NamespaceAll, due)
	logFailure(ctx, reviewErr)
	for _, kind := range due {
		err := reviewErr
		if slices.Contains(patchable, kind) {
			err = c.searchKind(ctx, view, kind)
			logFailure(ctx, err)
		}
		c.unnamed[kind].searched(err, now, c.nextRound)
	}
	return lookForNewKinds, nil
}

// trackUnnamedKinds keeps one record for each kind that no policy names now. A new record is due at once.
func (c *controller) trackUnnamedKinds(view *inventory.View) {
	current := sets.New(unnamedKinds(view)...)
	for kind, known := range c.unnamed {
		if !current.Has(kind) {
			known.endWatch()
			delete(c.unnamed, kind)
		}
	}
	for kind := range current {
		if c.unnamed[kind] == nil {
			c.unnamed[kind] = &unnamedKind{}
		}
	}
}

func (c *controller) searchKind(ctx context.Context, view *inventory.View, kind schema.GroupKind) error {
	found, freeErr := c.freeDeleted(ctx, view, kind, metav1.NamespaceAll)
	served := view.Set.Kinds()[kind]
	if !found.living || served.Unwatchable {
		return freeErr
	}
	watching, stop := context.WithCancel(ctx)
	events, err := c.inv.API().Metadata.Resource(served.Resource).Watch(watching, metav1.ListOptions{ResourceVersion: found.version})
	if err != nil {
		stop()
		return err
	}
	c.unnamed[kind].watching, c.unnamed[kind].stopWatching = watching, stop
	go func() {
		defer stop()
		c.queueDeletions(kind, events)
	}()
	return freeErr
}

// queueDeletions runs until the watch ends.
func (c *controller) queueDeletions(kind schema.GroupKind, events watch.Interface) {
	defer events.Stop()
	for event := range events.ResultChan() {
		o, ok := event.Object.(*metav1.PartialObjectMetadata)
		if ok && o.DeletionTimestamp != nil && hasOwnFinalizer(o.Finalizers) {
			c.deleted.Add(object.Ref{Kind: kind, Namespace: o.Namespace, Name: o.Name})
		}
	}
}

func (c *controller) reconcileDeleted(ctx context.Context, ref object.Ref) (time.Duration, error) {
	view := c.inv.Forecast(ctx)
	served, ok := view.Set.Kinds()[ref.Kind]
	if !ok {
		// The kind is searched when it is served again.
		return 0, nil
	}
	o, err := c.inv.API().Get(ctx, served.Resource, ref)
	if err != nil || !o.Terminating() {
		return 0, err
	}
	return 0, c.free(ctx, view, o)
}
