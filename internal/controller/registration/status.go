package registration

import (
	"context"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/internal/metrics"
	"belay.dev/belay/internal/policykind"
	"belay.dev/belay/internal/report"
	"belay.dev/belay/policy"
	"belay.dev/belay/policy/object"
	"belay.dev/belay/policy/v1alpha1"
)

const (
	// No event tells that a right was granted or an API has recovered, so a policy that waits for one is polled.
	shortestPoll, longestPoll = time.Second, 10 * time.Second
	// A problem that is no longer reported expires without an event too.
	recheckProblems = time.Minute
)

// draft is a policy's status while it is being worked out.
type draft struct {
	// next starts as a copy of stored, and is written if its status comes to differ.
	stored, next client.Object
	// compiled is nil for a policy that is being deleted.
	compiled *policykind.Policy
	tracked  *tracked
	// found and missing make Ready false, and problems make Degraded true.
	found    findings
	missing  []object.Right
	problems []report.Problem
	// waiting asks for the policy to be polled.
	waiting bool
	// superseded says that the handler has changed the stored policy, which brings another run.
	superseded bool
}

// enforcing says whether the policy is meant to act.
func (d *draft) enforcing() bool {
	return d.compiled != nil && !d.compiled.Audit && len(d.compiled.Errors) == 0
}

// tracked is what this process remembers of a policy between runs.
type tracked struct {
	kind *policykind.Kind
	name string
	// generation is the one that waitingSince and unbound are about.
	generation   int64
	waitingSince time.Time
	unbound      unboundMemory
	// ownsDegraded says that the stored Degraded condition is this leader's finding, and not its predecessor's.
	ownsDegraded bool
	// counted is since when the counts of children are complete.
	counted time.Time
}

// poll says when to look again at a policy that is waiting. The longer it has waited, the less often.
func (t *tracked) poll(waiting bool, now time.Time) time.Duration {
	if !waiting {
		t.waitingSince = time.Time{}
		return 0
	}
	if t.waitingSince.IsZero() {
		t.waitingSince = now
	}
	return min(max(now.Sub(t.waitingSince)/10, shortestPoll), longestPoll)
}

// track keeps one record for each stored policy, and removes the metrics of those that have gone.
func (c *controller) track(stored policy.Input) {
	current := map[types.UID]*tracked{}
	for kind, p := range policykind.Stored(stored) {
		t := c.policies[p.GetUID()]
		if t == nil {
			t = &tracked{kind: kind, name: p.GetName()}
		}
		if t.generation != p.GetGeneration() {
			t.generation, t.waitingSince, t.unbound = p.GetGeneration(), time.Time{}, unboundMemory{}
			// A policy often changes together with its role.
			c.rights.forget()
		}
		current[p.GetUID()] = t
	}
	for uid, t := range c.policies {
		if current[uid] == nil {
			metrics.PolicyReady.DeleteLabelValues(t.kind.Name, t.name)
			metrics.PolicyDegraded.DeleteLabelValues(t.kind.Name, t.name)
			c.handler(t.kind).forget(t.name)
		}
	}
	c.policies = current
}

// reconcilePolicy writes the status of a policy of any kind.
func (c *controller) reconcilePolicy(ctx context.Context, r *run, kind *policykind.Kind, stored client.Object) error {
	d := &draft{
		stored: stored, next: stored.DeepCopyObject().(client.Object),
		compiled: r.compiled[stored.GetUID()], tracked: c.policies[stored.GetUID()], found: findings{},
	}
	deleting := stored.GetDeletionTimestamp() != nil
	if deleting != (d.compiled == nil) || !deleting && d.compiled.GetGeneration() != stored.GetGeneration() {
		// The inventory has another version of the policy, and causes a run when it has caught up.
		return nil
	}
	if deleting {
		d.found.add(reasonDeleting, "the policy is being deleted")
	} else if err := c.inspect(ctx, r, d); err != nil {
		return err
	}
	if err := c.handler(kind).status(ctx, r, d); err != nil || d.superseded {
		return err
	}
	if len(d.missing) > 0 {
		d.found.add(reasonForbidden, kind.ExplainMissing(*d.compiled, d.missing, r.view.Set.Kinds()))
	}
	c.conclude(r, kind, d)
	if equality.Semantic.DeepEqual(d.stored, d.next) {
		return nil
	}
	return c.client.Status().Patch(ctx, d.next, client.MergeFromWithOptions(d.stored, client.MergeFromWithOptimisticLock{}))
}

// inspect finds what keeps a policy from being in force, as far as that is the same for all kinds.
func (c *controller) inspect(ctx context.Context, r *run, d *draft) error {
	p := d.compiled
	p.Errors = p.ErrorsIn(r.view.Set.Kinds())
	if d.found.addError(reasonInvalid, p.Errors.ToAggregate()); len(p.Errors) > 0 {
		return nil
	}
	for _, kind := range p.Named {
		_, err := r.view.Served(kind)
		if slices.Contains(p.Watched, kind) {
			err = r.view.Problem(kind)
		}
		d.found.addKind(kind, err)
	}
	d.found.addKind(object.KindNamespace, r.view.Problem(object.KindNamespace))
	// A policy in Audit mode may have a webhook too, which warns.
	if d.found.addError(reasonNotRegistered, r.unregistered); p.Audit {
		return nil
	}
	d.problems = append(c.mutating.problems(), c.validating.problems()...)
	return c.require(ctx, d, p.Rights...)
}

// require notes those of the rights that Belay lacks.
func (c *controller) require(ctx context.Context, d *draft, needed ...object.Right) error {
	for _, right := range needed {
		allowed, err := c.rights.has(ctx, right)
		if err != nil {
			return err
		}
		if !allowed {
			d.missing = append(d.missing, right)
		}
	}
	return nil
}

// conclude turns the findings into the conditions that all kinds share, and into their metrics.
func (c *controller) conclude(r *run, kind *policykind.Kind, d *draft) {
	name, generation := d.stored.GetName(), d.stored.GetGeneration()
	observed, conditions := kind.Status(d.next)
	*observed = generation
	d.found.setReady(conditions, generation, d.compiled != nil && d.compiled.Audit)
	r.comeBack(d.tracked.poll(d.waiting || !d.found.settled(), c.clock.Now()))

	problems := append(c.store.Problems(kind, name), d.problems...)
	inherited := !d.tracked.ownsDegraded && meta.IsStatusConditionTrue(*conditions, v1alpha1.ConditionDegraded)
	if wait := c.catchUp.untilRetried(); inherited && len(problems) == 0 && wait > 0 {
		r.comeBack(wait)
	} else {
		d.tracked.ownsDegraded = true
		meta.SetStatusCondition(conditions, degraded(problems, generation))
	}
	if len(problems) > 0 {
		r.comeBack(recheckProblems)
	}
	metrics.PolicyReady.WithLabelValues(kind.Name, name).Set(oneIfTrue(*conditions, v1alpha1.ConditionReady))
	metrics.PolicyDegraded.WithLabelValues(kind.Name, name).Set(oneIfTrue(*conditions, v1alpha1.ConditionDegraded))
}
