// Package strays takes Belay's finalizers off objects that are being deleted and
// whose kind no policy names, such as those restored from a backup without their
// policy. The inventory doesn't watch such kinds, so nothing else would ever do it.
// It does the same for a kind that a policy names, while that kind can't be listed.
//
// It leaves living objects as they are: their policy may still be restored, and
// their bindings record which of them must be kept.
package strays

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/go-logr/logr"
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"belay.dev/belay/internal/inventory"
	"belay.dev/belay/internal/queue"
	"belay.dev/belay/internal/write"
	"belay.dev/belay/policy"
	"belay.dev/belay/policy/v1alpha1"
)

const (
	// Most namespaces and CRDs have gone by this time after their last change, and then cost nothing.
	lookAfter = 8 * time.Second
	// A namespace that Belay's finalizers still keep may be waiting for a right to be granted.
	lookAgain = 20 * time.Second
	// Nothing tells of a delete by name in a kind that isn't watched, so the cluster is searched this often.
	searchEvery = 5 * time.Minute
)

// everywhere is the key of the periodic search. Any other key is a Namespace or a CRD that is being deleted.
var everywhere = policy.Ref{}

type controller struct {
	inv    *inventory.Inventory
	writer *write.Writer
	client client.Client
	live   client.Reader
	queue  queue.Queue[policy.Ref]
	// unlistable runs the search of the kinds that can't be listed across the cluster.
	unlistable queue.Queue[struct{}]
}

// Setup adds the controller to a manager.
func Setup(mgr manager.Manager, inv *inventory.Inventory, writer *write.Writer) error {
	c := &controller{inv: inv, writer: writer, client: mgr.GetClient(), live: mgr.GetAPIReader()}
	inv.Listen(inventory.Listener{Reset: c.addAll, Changed: func(_, now *policy.Object, _ []policy.Mark) {
		if now.Terminating() && (now.Kind == policy.KindNamespace || now.Kind == policy.KindDefinition) {
			c.queue.AddAfter(lookAfter, now.Ref)
		}
	}})
	inv.Listen(inventory.Listener{Reset: func() { c.unlistable.AddAfter(lookAfter, struct{}{}) }})
	return errors.Join(
		c.queue.Run(mgr, "strays", 1, c.reconcile, func() {
			c.queue.AddAfter(searchEvery, everywhere)
			c.addAll()
		}),
		c.unlistable.Run(mgr, "unlistable", 1, c.salvage, func() { c.unlistable.AddAfter(lookAfter, struct{}{}) }),
	)
}

// addAll queues the deletions that began before this replica led.
func (c *controller) addAll() {
	view := c.inv.Forecast(context.Background())
	if view.Set == nil || !c.queue.Running() {
		return
	}
	for _, kind := range []schema.GroupKind{policy.KindNamespace, policy.KindDefinition} {
		// A kind that can't be read yet brings a reset when it can.
		going, _ := view.Select(kind, (*policy.Object).Terminating)
		for _, o := range going {
			c.queue.AddAfter(lookAfter, o.Ref)
		}
	}
}

func (c *controller) reconcile(ctx context.Context, key policy.Ref) (time.Duration, error) {
	view := c.inv.Forecast(ctx)
	if view.Set == nil || key != everywhere && !view.Cached(policy.Mark{Ref: key}).Terminating() {
		return 0, nil
	}
	again, namespace := lookAgain, metav1.NamespaceAll
	within := func(policy.Served) bool { return true }
	switch key.Kind {
	case policy.KindNamespace:
		var ns corev1.Namespace
		if err := c.live.Get(ctx, client.ObjectKey{Name: key.Name}, &ns); err != nil || !waitsForBelay(&ns) {
			// The namespace controller's next pass changes the conditions, which queues the namespace again.
			return 0, client.IgnoreNotFound(err)
		}
		namespace, within = key.Name, func(s policy.Served) bool { return s.Namespaced }
	case policy.KindDefinition:
		within = func(s policy.Served) bool { return s.Resource.GroupResource().String() == key.Name }
	default:
		again = searchEvery
	}
	// A kind that can't be listed must not put the whole search on the queue's short back-off.
	if err := c.search(ctx, view, namespace, within); err != nil && ctx.Err() == nil {
		logr.FromContextOrDiscard(ctx).Error(err, "Removing finalizers that no policy accounts for failed")
	}
	return again, nil
}

// waitsForBelay says whether the namespace controller's last pass met one of Belay's finalizers.
func waitsForBelay(ns *corev1.Namespace) bool {
	return slices.ContainsFunc(ns.Status.Conditions, func(c corev1.NamespaceCondition) bool {
		return c.Type == corev1.NamespaceFinalizersRemaining && c.Status == corev1.ConditionTrue &&
			(strings.Contains(c.Message, v1alpha1.FinalizerChild) || strings.Contains(c.Message, v1alpha1.FinalizerCascade))
	})
}

// search lists only the kinds that Belay may patch and doesn't watch, of which there are usually none.
func (c *controller) search(ctx context.Context, view *inventory.View, namespace string, within func(policy.Served) bool) error {
	// The review needs a namespace, and its answer includes the rules that hold in all of them.
	review := &authorizationv1.SelfSubjectRulesReview{Spec: authorizationv1.SelfSubjectRulesReviewSpec{Namespace: metav1.NamespaceDefault}}
	if namespace != metav1.NamespaceAll {
		review.Spec.Namespace = namespace
	}
	if err := c.client.Create(ctx, review); err != nil {
		return fmt.Errorf("listing Belay's rights: %w", err)
	}
	var errs []error
	for kind, served := range view.Set.Kinds() {
		if within(served) && served.Deletable && !view.Watches(kind) && mayPatch(review.Status.ResourceRules, served.Resource.GroupResource()) && !exempt(kind) {
			errs = append(errs, c.free(ctx, view, kind, namespace))
		}
	}
	return errors.Join(errs...)
}

// exempt is true for the kinds that Belay patches for its own ends, and never stamps.
func exempt(kind schema.GroupKind) bool {
	return kind.Group == v1alpha1.GroupVersion.Group || kind.Kind == "Event" && (kind.Group == "" || kind.Group == "events.k8s.io")
}

func mayPatch(rules []authorizationv1.ResourceRule, resource schema.GroupResource) bool {
	covers := func(granted []string, wanted string) bool {
		return slices.Contains(granted, wanted) || slices.Contains(granted, "*")
	}
	return slices.ContainsFunc(rules, func(rule authorizationv1.ResourceRule) bool {
		return covers(rule.Verbs, "patch") && covers(rule.APIGroups, resource.Group) && covers(rule.Resources, resource.Resource) && len(rule.ResourceNames) == 0
	})
}

// free takes Belay's finalizers off those objects of a kind that are being deleted.
func (c *controller) free(ctx context.Context, view *inventory.View, kind schema.GroupKind, namespace string) error {
	resource := view.Set.Kinds()[kind].Resource
	var stuck []*policy.Object
	_, err := c.inv.API().Each(ctx, resource, namespace, metav1.ListOptions{}, func(m *metav1.ObjectMeta) {
		if m.DeletionTimestamp != nil && slices.ContainsFunc(m.Finalizers, policy.OwnFinalizer) {
			stuck = append(stuck, policy.NewObject(kind, m))
		}
	})
	if err != nil {
		return fmt.Errorf("listing %s: %w", kind, err)
	}
	var first error
	for _, o := range stuck {
		// A policy that has named the kind in the meantime decides from here on.
		if view.Watches(kind) {
			break
		}
		want := o.WithFinalizer(v1alpha1.FinalizerChild, false).WithFinalizer(v1alpha1.FinalizerCascade, false)
		if present, err := c.writer.Patch(ctx, resource, o, want); present {
			logr.FromContextOrDiscard(ctx).Info("Removed finalizers that no policy accounts for", "object", o.String(), "uid", o.UID)
		} else if first == nil {
			first = err
		}
	}
	return first
}
