// Package registration puts policies in force and reports on them. It derives the
// webhook configurations from the policies, and writes the policies' status.
//
// A kind is stamped only after a policy's status records it, and the status does
// so only once Belay may write that kind. So no stamp is ever made that Belay
// could not find or remove again.
package registration

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"belay.dev/belay/certs"
	"belay.dev/belay/internal/inventory"
	"belay.dev/belay/internal/queue"
	"belay.dev/belay/internal/report"
	"belay.dev/belay/internal/write"
	"belay.dev/belay/policy"
	"belay.dev/belay/policy/v1alpha1"
)

const (
	// Counts change with every child, and are written at most this often.
	gatherCounts = time.Second
	// The wait for a right to be granted, a kind to be served or stamps to be removed.
	retryAfter = time.Second
)

// Options says how the API server reaches Belay.
type Options struct {
	// URL, if set, takes the place of the Service in Belay's Namespace.
	URL, Namespace, Service string
	// Username is the one that Belay acts under.
	Username    string
	Certificate *certs.Serving
	// CertificateName names cert-manager's Certificate, if there is one.
	CertificateName string
	// SelfSigned says that the certificate is new with each start, and replaces any caBundle.
	SelfSigned bool
}

type controller struct {
	Options
	client client.Client
	inv    *inventory.Inventory
	writer *write.Writer
	board  *report.Board
	events report.Events
	runs   queue.Queue[struct{}]
	// refused says that a write was forbidden since the rights were last checked.
	refused atomic.Bool

	// Only the one worker uses the rest.
	rights     rights
	asked      map[policy.Right]verdict
	registered bool
	probed     string
	// reported has the policies that have metrics.
	reported map[series]bool
}

// Setup adds the controller to a manager.
func Setup(ctx context.Context, mgr manager.Manager, inv *inventory.Inventory, writer *write.Writer, board *report.Board, events report.Events, opts Options) error {
	c := &controller{Options: opts, client: mgr.GetClient(), inv: inv, writer: writer, board: board, events: events, rights: rights{}}
	poke := func() { c.runs.Add(struct{}{}) }
	board.Changed = func() { c.runs.AddAfter(gatherCounts, struct{}{}) }
	board.Refused = func() {
		c.refused.Store(true)
		board.Changed()
	}
	inv.Listen(inventory.Listener{Reset: poke})
	return errors.Join(
		c.runs.Run(mgr, "registration", 1, c.reconcile, poke),
		// A run for each write of the status would find new counts, and write it again.
		inventory.OnChange(ctx, mgr.GetCache(), poke, board.Changed, &v1alpha1.OwnershipPolicy{}, &v1alpha1.TeardownPolicy{},
			&admissionv1.MutatingWebhookConfiguration{}, &admissionv1.ValidatingWebhookConfiguration{}),
	)
}

func (c *controller) reconcile(ctx context.Context, _ struct{}) (time.Duration, error) {
	view := c.inv.Forecast(ctx)
	if view.Set == nil {
		return 0, nil
	}
	var ownership v1alpha1.OwnershipPolicyList
	var teardown v1alpha1.TeardownPolicyList
	if err := errors.Join(c.client.List(ctx, &ownership), c.client.List(ctx, &teardown)); err != nil {
		return 0, err
	}
	if c.refused.Swap(false) || len(c.rights) > maxRemembered {
		clear(c.rights)
	}
	c.asked = map[policy.Right]verdict{}
	var probe client.Object
	if len(view.Set.Teardowns) > 0 {
		probe = view.Set.Teardowns[0].TeardownPolicy
	} else if len(view.Set.Ownership) > 0 {
		probe = view.Set.Ownership[0].OwnershipPolicy
	}
	registration := c.register(ctx, view, probe)
	if queue.Raced(registration) {
		return 0, registration
	}

	errs, unsettled, reported := []error{registration}, false, map[series]bool{}
	for i := range ownership.Items {
		settled, err := c.reconcileOwnership(ctx, view, &ownership.Items[i], registration, reported)
		errs, unsettled = append(errs, client.IgnoreNotFound(err)), unsettled || !settled
	}
	for i := range teardown.Items {
		settled, err := c.reconcileTeardown(ctx, view, &teardown.Items[i], registration, reported)
		errs, unsettled = append(errs, client.IgnoreNotFound(err)), unsettled || !settled
	}
	c.dropMetrics(reported)
	if err := errors.Join(errs...); err != nil || !unsettled {
		return 0, err
	}
	return retryAfter, nil
}
