// Package uninstall makes the deletes that were deferred in a Helm uninstall,
// once the release's dependents have gone or the timeout has passed.
package uninstall

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"belay.dev/belay/internal/deferral"
	"belay.dev/belay/internal/inventory"
	"belay.dev/belay/internal/metrics"
	"belay.dev/belay/internal/policykind"
	"belay.dev/belay/internal/queue"
	"belay.dev/belay/internal/report"
	"belay.dev/belay/internal/write"
	"belay.dev/belay/policy"
	"belay.dev/belay/policy/v1alpha1"
)

const (
	// A record is created a moment before its first delete is added, and Helm's others follow in a burst.
	gatherDeletes = 200 * time.Millisecond
	// A watch tells when the dependents have gone. A release that is installed again is noticed within this time.
	lookEvery = 10 * time.Second
	// The status of a record names this many of its objects.
	namedObjects = 5
)

type controller struct {
	inv    *inventory.Inventory
	writer *write.Writer
	status *report.StatusStore
	events report.Events
	client client.Client
	clock  clock.PassiveClock
	passes queue.Queue[struct{}]
	// The queue has one worker, so this needs no lock.
	uninstalls map[types.UID]*uninstall
}

// uninstall is the controller's memory of one record.
type uninstall struct {
	record *deferral.Record
	// due is when to look again, unless the record, the policies or the watched dependent change first.
	due      time.Time
	under    []*policy.TeardownPolicy
	woken    atomic.Bool
	watching inventory.DependentWatch
	waits    map[string]policy.Wait
}

// Setup adds the controller to a manager.
func Setup(ctx context.Context, mgr manager.Manager, inv *inventory.Inventory, writer *write.Writer, status *report.StatusStore, events report.Events) error {
	c := &controller{inv: inv, writer: writer, status: status, events: events, client: mgr.GetClient(), clock: clock.RealClock{}}
	gather := func() { c.passes.AddAfter(gatherDeletes, struct{}{}) }
	inv.Listen(inventory.Listener{Reset: gather})
	return errors.Join(
		c.passes.Run(mgr, "uninstall", 1, c.pass, gather),
		inventory.OnChange(ctx, mgr.GetCache(), gather, gather, &v1alpha1.DeferredUninstall{}),
	)
}

// pass looks at every record that is due, and says when the next one is.
func (c *controller) pass(ctx context.Context, _ struct{}) (next time.Duration, _ error) {
	set := c.inv.Set()
	var records v1alpha1.DeferredUninstallList
	if err := c.client.List(ctx, &records); err != nil || set == nil {
		return 0, err
	}
	current := map[types.UID]*uninstall{}
	for i := range records.Items {
		r := &records.Items[i]
		u, under := cmp.Or(c.uninstalls[r.UID], &uninstall{}), set.Rehearsal().UninstallUnder(r.Spec.Policies, r.Spec.Since.Time).Policies
		changed := u.woken.Swap(false) || u.record == nil || len(u.record.Spec.Deletes) != len(r.Spec.Deletes) || deferral.Released(u.record) != deferral.Released(r) || !inventory.SamePolicies(u.under, under)
		if u.record, u.under, current[r.UID] = r, under, u; changed || !c.clock.Now().Before(u.due) {
			// One release's failure must not put the others on its back-off.
			c.noteFailure(ctx, u, c.look(ctx, set, u, superseded(r, records.Items)))
		}
		wait := max(u.due.Sub(c.clock.Now()), time.Millisecond)
		next = min(cmp.Or(next, wait), wait)
	}
	for uid, u := range c.uninstalls {
		if current[uid] == nil {
			u.watching.Stop()
			c.status.ClearProblem(policykind.Teardown, u.ref())
		}
	}
	c.uninstalls = current
	c.publish()
	return next, nil
}

// superseded says that the release was installed and uninstalled again, so that a later record speaks for its objects.
func superseded(r *deferral.Record, all []deferral.Record) bool {
	return slices.ContainsFunc(all, func(other deferral.Record) bool {
		return other.Spec.Release.Namespace == r.Spec.Release.Namespace && other.Spec.Release.Name == r.Spec.Release.Name &&
			other.CreationTimestamp.After(r.CreationTimestamp.Time)
	})
}

func (u *uninstall) ref() policy.Ref {
	return policy.Ref{Kind: deferral.Kind.GroupKind(), Name: u.record.Name}
}

// look finishes an uninstall, cancels it, or goes on waiting.
func (c *controller) look(ctx context.Context, set *policy.Set, u *uninstall, superseded bool) error {
	r, now := u.record, c.clock.Now()
	u.due = now.Add(lookEvery)
	reinstalled, err := deferral.Reinstalled(ctx, c.inv.API(), r)
	if err != nil {
		return err
	}
	if reinstalled || superseded {
		c.record(set, u, report.DeferralCancelled, "is installed again, so its deferred deletes are cancelled")
		return c.writer.RemoveRecord(ctx, r)
	}
	// A record without deletes reports what a policy in Audit mode would wait for.
	governing, reason := set, report.Deferred
	if len(r.Spec.Deletes) == 0 {
		governing, reason = set.Rehearsal(), report.WouldHold
	}
	verdict := governing.UninstallUnder(r.Spec.Policies, r.Spec.Since.Time).Judge(deferral.Survey(ctx, c.inv.API(), &r.Spec), now)
	if verdict.Release || deferral.Released(r) {
		return c.finish(ctx, set, u, verdict)
	}
	if u.waits == nil {
		c.record(set, u, reason, "waits: "+verdict.String())
	}
	u.waits = verdict.ByPolicy
	for _, wait := range u.waits {
		u.due = slices.MinFunc([]time.Time{u.due, wait.Deadline}, time.Time.Compare)
	}
	if len(verdict.Dependents) > 0 {
		first := verdict.Dependents[0].Object
		u.watching.Follow(ctx, c.inv.API(), set.Kinds()[first.Kind].Resource, first, func() {
			u.woken.Store(true)
			c.passes.Add(struct{}{})
		})
	}
	return c.describe(ctx, r, &metav1.Time{Time: verdict.Deadline.Truncate(time.Second)}, verdict.String())
}

func (c *controller) finish(ctx context.Context, set *policy.Set, u *uninstall, verdict policy.Verdict) error {
	reason, why := report.Released, "no dependent is left"
	switch {
	case !verdict.Release:
		why = "its deferred deletes were released by hand"
	case verdict.TimedOut:
		reason, why = report.HoldTimeout, "its timeout has passed, with "+verdict.String()
	}
	u.watching.Stop()
	u.waits = map[string]policy.Wait{}
	switch err := c.writer.FinishUninstall(ctx, u.record, why); {
	case errors.Is(err, write.ErrReinstalled):
		c.record(set, u, report.DeferralCancelled, "is installed again, so the rest of its deferred deletes are cancelled")
	case err != nil:
		return err
	case len(u.record.Spec.Deletes) > 0:
		if c.record(set, u, reason, "is removed: "+why); reason == report.HoldTimeout {
			metrics.Timeouts.WithLabelValues("teardown").Inc()
		}
	}
	return nil
}

// noteFailure shows an error in the record's status and in its policies'.
func (c *controller) noteFailure(ctx context.Context, u *uninstall, err error) {
	c.status.NoteWrite(policykind.Teardown, u.record.Spec.Policies, u.ref(), err)
	switch {
	case queue.Raced(err):
		u.due = c.clock.Now().Add(gatherDeletes)
	case err != nil && ctx.Err() == nil:
		err = errors.Join(err, c.describe(ctx, u.record, u.record.Status.Deadline, fmt.Sprintf("%.700s", err)))
		logr.FromContextOrDiscard(ctx).Error(err, "A step of a Helm uninstall failed", "record", u.record.Name)
	}
}
