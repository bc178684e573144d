// Package strays takes Belay's finalizers off objects that are being deleted and
// whose kind no policy names, such as those restored from a backup without their
// policy. The inventory doesn't watch such kinds, so nothing else would ever do it.
// It does the same for a kind that a policy names, while that kind can't be listed.
//
// It leaves living objects as they are: their policy may still be restored, and
// their bindings record which of them must be kept. It watches their kind instead.
package strays

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"belay.dev/belay/internal/inventory"
	"belay.dev/belay/internal/queue"
	"belay.dev/belay/internal/write"
	"belay.dev/belay/policy/object"
	"belay.dev/belay/policy/v1alpha1"
)

const (
	// Most namespaces and CRDs have gone by this time after their last change, and then cost nothing.
	lookAfter = 8 * time.Second
	// A namespace that Belay's finalizers still keep may be waiting for a right to be granted.
	lookAgain = 20 * time.Second
)

type controller struct {
	inv    *inventory.Inventory
	writer *write.Writer
	client client.Client
	live   client.Reader

	// containers has the Namespaces and CRDs that are being deleted.
	containers queue.Queue[object.Ref]
	// searches runs the search of the kinds that no policy names, and unlistable that of the kinds that can't be listed across the cluster.
	searches, unlistable queue.Queue[struct{}]
	// deleted has the objects whose deletion a watch has shown.
	deleted queue.Queue[object.Ref]

	// Only the one worker of searches uses these.
	unnamed map[schema.GroupKind]*unnamedKind
	// nextRound is when all those kinds fall due together, so that they share one review of Belay's rights.
	nextRound time.Time
}

// Setup adds the controller to a manager.
func Setup(mgr manager.Manager, inv *inventory.Inventory, writer *write.Writer) error {
	c := &controller{inv: inv, writer: writer, client: mgr.GetClient(), live: mgr.GetAPIReader(), unnamed: map[schema.GroupKind]*unnamedKind{}}
	inv.Listen(inventory.Listener{Reset: c.addContainers, Changed: func(_, now *object.Object, _ []object.Mark) {
		if now.Terminating() && object.IsContainer(now.Kind) {
			c.containers.AddAfter(lookAfter, now.Ref)
		}
	}})
	lookAtUnlistable := func() { c.unlistable.AddAfter(lookAfter, struct{}{}) }
	inv.Listen(inventory.Listener{Reset: lookAtUnlistable})
	return errors.Join(
		c.containers.Run(mgr, "strays", 1, c.reconcileContainer, c.addContainers),
		c.searches.Run(mgr, "stray-kinds", 1, c.searchUnnamedKinds, func() { c.searches.Add(struct{}{}) }),
		c.deleted.Run(mgr, "stray-objects", 1, c.reconcileDeleted, func() {}),
		c.unlistable.Run(mgr, "unlistable", 1, c.reconcileUnlistable, lookAtUnlistable),
	)
}

// addContainers queues the deletions that began before this replica led.
func (c *controller) addContainers() {
	view := c.inv.Forecast(context.Background())
	if view.Set == nil || !c.containers.Running() {
		return
	}
	for _, kind := range []schema.GroupKind{object.KindNamespace, object.KindDefinition} {
		// A kind that can't be read yet brings a reset when it can.
		going, _ := view.Select(kind, (*object.Object).Terminating)
		for _, o := range going {
			c.containers.AddAfter(lookAfter, o.Ref)
		}
	}
}

// reconcileContainer frees what keeps a Namespace or a CRD from going.
func (c *controller) reconcileContainer(ctx context.Context, container object.Ref) (time.Duration, error) {
	view := c.inv.Forecast(ctx)
	if view.Set == nil || !view.Cached(object.Mark{Ref: container}).Terminating() {
		return 0, nil
	}
	namespace := metav1.NamespaceAll
	inside := func(kind schema.GroupKind) bool { return object.DefinitionOf(view.Set.Kinds(), kind) == container }
	if container.Kind == object.KindNamespace {
		var ns corev1.Namespace
		if err := c.live.Get(ctx, client.ObjectKey{Name: container.Name}, &ns); err != nil {
			return 0, client.IgnoreNotFound(err)
		}
		if !waitsForBelay(&ns) {
			// The namespace controller's next pass changes the conditions, which queues the namespace again.
			return 0, nil
		}
		namespace = container.Name
		inside = func(kind schema.GroupKind) bool { return view.Set.Kinds()[kind].Namespaced }
	}
	outside := func(kind schema.GroupKind) bool { return !inside(kind) }
	kinds, err := c.patchable(ctx, view, namespace, slices.DeleteFunc(unnamedKinds(view), outside))
	errs := []error{err}
	for _, kind := range kinds {
		_, err := c.freeDeleted(ctx, view, kind, namespace)
		errs = append(errs, err)
	}
	logFailure(ctx, errors.Join(errs...))
	return lookAgain, nil
}

// logFailure takes the place of returning an error. One kind that can't be listed must not put a whole search on the queue's short back-off.
func logFailure(ctx context.Context, err error) {
	if err != nil && ctx.Err() == nil {
		logr.FromContextOrDiscard(ctx).Error(err, "Removing finalizers that no policy accounts for failed")
	}
}

// waitsForBelay says whether the namespace controller's last pass met one of Belay's finalizers.
func waitsForBelay(ns *corev1.Namespace) bool {
	return slices.ContainsFunc(ns.Status.Conditions, func(c corev1.NamespaceCondition) bool {
		namesBelay := strings.Contains(c.Message, v1alpha1.FinalizerChild) || strings.Contains(c.Message, v1alpha1.FinalizerCascade)
		return c.Type == corev1.NamespaceFinalizersRemaining && c.Status == corev1.ConditionTrue && namesBelay
	})
}
