// Package registration puts policies in force and reports on them. It derives the
// webhook configurations from the policies, and writes the policies' status.
//
// A kind is stamped only after a policy's status records it, and the status does
// so only once Belay may write that kind. So no stamp is ever made that Belay
// could not find or remove again.
package registration

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/types"
	rbacclient "k8s.io/client-go/kubernetes/typed/rbac/v1"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"belay.dev/belay/certs"
	"belay.dev/belay/internal/inventory"
	"belay.dev/belay/internal/policykind"
	"belay.dev/belay/internal/queue"
	"belay.dev/belay/internal/report"
	"belay.dev/belay/internal/route"
	"belay.dev/belay/internal/write"
	"belay.dev/belay/policy/object"
)

// Counts change with every child, and are written at most this often.
const gatherCounts = time.Second

// Options says how the API server reaches Belay, and what else goes into the webhook configurations.
type Options struct {
	// URL, if set, takes the place of the Service in Belay's Namespace.
	URL, Namespace, Service string
	// Username is the one that Belay acts under.
	Username string
	// Token is the secret by which the webhooks know the API server.
	Token       string
	Certificate *certs.Serving
	// CertificateName names cert-manager's Certificate, if there is one.
	CertificateName string
	// SelfSigned says that the certificate is new with each start, and replaces any caBundle.
	SelfSigned bool
	// Labels and Annotations are kept on both configurations.
	Labels, Annotations map[string]string
	// OwnerRole, if set, names a ClusterRole that owns the configurations in place of Belay's Namespace.
	OwnerRole string
	Callers   route.Callers
}

type controller struct {
	Options
	// client reads from the manager's cache, and live from the API server.
	client client.Client
	live   client.Reader
	roles  rbacclient.ClusterRoleInterface
	clock  clock.PassiveClock
	inv    *inventory.Inventory
	writer *write.Writer
	store  *report.StatusStore
	events report.Events
	runs   queue.Queue[struct{}]
	// refused says that a write was forbidden since the rights were last checked.
	refused atomic.Bool

	// The queue has one worker, so what follows needs no lock.
	policies             map[types.UID]*tracked
	rights               rights
	retained             retained
	catchUp              catchUp
	unbound              unboundSearch
	caller               callerCheck
	mutating, validating configuration
	// registered says that this process has seen both configurations in place.
	registered bool
	// probed identifies the configurations that last passed the probe.
	probed string
}

// Setup adds the controller to a manager.
func Setup(ctx context.Context, mgr manager.Manager, inv *inventory.Inventory, writer *write.Writer, store *report.StatusStore, events report.Events, opts Options) error {
	rbac, err := rbacclient.NewForConfigAndClient(mgr.GetConfig(), mgr.GetHTTPClient())
	if err != nil {
		return err
	}
	c := &controller{
		Options: opts, client: mgr.GetClient(), live: mgr.GetAPIReader(), roles: rbac.ClusterRoles(), clock: clock.RealClock{},
		inv: inv, writer: writer, store: store, events: events, policies: map[types.UID]*tracked{},
	}
	c.rights = rights{clock: c.clock, ask: inv.API().HasRight}
	c.catchUp = catchUp{clock: c.clock, store: store}
	poke := func() { c.runs.Add(struct{}{}) }
	store.Urgent = poke
	store.Changed = func() { c.runs.AddAfter(gatherCounts, struct{}{}) }
	store.Refused = func() {
		c.refused.Store(true)
		store.Changed()
	}
	inv.Listen(inventory.Listener{Reset: poke, Changed: func(_, now *object.Object, owners []object.Mark) {
		if now.Terminating() && now.Kind == object.KindNamespace && now.Name == c.Namespace {
			poke()
		}
		if len(owners) > 0 && c.unbound.stale.CompareAndSwap(false, true) {
			store.Changed()
		}
	}})
	inv.Operators.ListenToKinds(poke)
	watched := append(policykind.Objects(), &admissionv1.MutatingWebhookConfiguration{}, &admissionv1.ValidatingWebhookConfiguration{})
	return errors.Join(
		c.runs.Run(mgr, "registration", 1, c.reconcile, poke),
		// A change of status alone waits for gatherCounts. Otherwise each write of busy counts would cause the next at once.
		inventory.OnChange(ctx, mgr.GetCache(), poke, store.Changed, watched...),
	)
}

// run is one pass over all policies.
type run struct {
	view *inventory.View
	// compiled has the policies that are not being deleted, as far as the inventory has caught up with them.
	compiled map[types.UID]*policykind.Policy
	// mutating is the MutatingWebhookConfiguration as it should be, or nil if that is not known.
	mutating *admissionv1.MutatingWebhookConfiguration
	// counting says that the webhooks were worked out before every kind had been listed, so they may not observe custom kinds yet.
	counting bool
	// unregistered says why the API server doesn't call the webhooks, or is nil.
	unregistered error
	// next is the wait before the next run. With zero, only an event causes one.
	next time.Duration
}

// comeBack asks for another run after at most that long. Zero asks for none.
func (r *run) comeBack(after time.Duration) {
	if after > 0 {
		r.next = min(cmp.Or(r.next, after), after)
	}
}

func (c *controller) reconcile(ctx context.Context, _ struct{}) (time.Duration, error) {
	r := &run{view: c.inv.Forecast(ctx), compiled: map[types.UID]*policykind.Policy{}}
	if r.view.Set == nil {
		return 0, nil
	}
	stored, err := policykind.Read(ctx, c.client)
	if err != nil {
		return 0, err
	}
	var probe client.Object
	for _, kind := range policykind.All {
		for _, p := range slices.Backward(kind.Compiled(r.view.Set)) {
			r.compiled[p.GetUID()], probe = &p, p.Object
		}
	}
	c.track(stored)
	r.counting = !c.inv.Operators.Counted()
	c.rights.beginRun(c.refused.Swap(false))
	c.catchUp.beginRun()
	c.unbound.beginRun(r, c.clock.Now())
	if r.unregistered = c.register(ctx, r, probe); queue.Raced(r.unregistered) {
		return 0, r.unregistered
	}

	errs := []error{r.unregistered, c.retain(ctx, r, stored.Ownership)}
	for kind, p := range policykind.Stored(stored) {
		errs = append(errs, client.IgnoreNotFound(c.reconcilePolicy(ctx, r, kind, p)))
	}
	return r.next, errors.Join(errs...)
}
