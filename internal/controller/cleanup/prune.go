package cleanup

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/internal/policykind"
	"belay.dev/belay/internal/report"
	"belay.dev/belay/policy/ownership"
	"belay.dev/belay/policy/v1alpha1"
)

// Paused prunes are weighed again this often, since the count of the last hour's prunes falls with time alone.
const recheckBrake = time.Minute

// reconcilePrunes lets the prunes that are due go, as far as their policies' brakes allow.
func (c *controller) reconcilePrunes(ctx context.Context, _ struct{}) (time.Duration, error) {
	set, now := c.inv.Set(), c.clock.Now()
	if set == nil {
		return 0, nil
	}
	if !c.roundsDue.caughtUp() {
		// A brake must see all that a change of policy gives it to prune, not only the first few.
		return weighingDelay, nil
	}
	waiting := c.candidates.waiting()
	next := untilNextPrune(waiting, now)
	reports, stored := map[string]report.Prunes{}, map[string]*v1alpha1.OwnershipPolicy{}
	// allowedBy counts the policies that let each prune go. It takes all of its policies.
	allowedBy := map[*pruneCandidate]int{}
	for name, batch := range batchesByPolicy(waiting, now.Add(c.inv.Timers.PruneDelay)) {
		p, current := set.Ownership.Policy(name), &v1alpha1.OwnershipPolicy{}
		if err := c.client.Get(ctx, client.ObjectKey{Name: name}, current); client.IgnoreNotFound(err) != nil {
			return 0, err
		}
		if p == nil || p.UID != current.UID || p.Generation != current.Generation {
			// The policy has just changed, which brings a resync.
			continue
		}
		allowed, outcome := weighPrunes(p, current, batch, now)
		c.announcePrunes(p, outcome, batch, now)
		stored[name], reports[name] = current, outcome
		for _, prune := range allowed {
			allowedBy[prune]++
		}
		if outcome.Brake.Token != "" {
			next = sooner(next, recheckBrake)
		}
	}
	c.status.SetPrunes(reports)
	if next > 0 {
		// Prunes that fall due one after another still go as one batch.
		next += weighingDelay
	}
	allowed := slices.DeleteFunc(waiting, func(prune *pruneCandidate) bool { return allowedBy[prune] < len(prune.policies) })
	return next, c.grantPrunes(ctx, allowed, stored, now)
}

// untilNextPrune is the wait until the next prune falls due, or zero if all are due.
func untilNextPrune(prunes []*pruneCandidate, now time.Time) time.Duration {
	var next time.Duration
	for _, prune := range prunes {
		if prune.Due.After(now) {
			next = sooner(next, prune.Due.Sub(now))
		}
	}
	return next
}

// batchesByPolicy groups the prunes that will be due by a time.
func batchesByPolicy(prunes []*pruneCandidate, by time.Time) map[string][]*pruneCandidate {
	batches := map[string][]*pruneCandidate{}
	for _, prune := range dueBy(prunes, by) {
		for _, name := range prune.policies {
			batches[name] = append(batches[name], prune)
		}
	}
	return batches
}

func dueBy(prunes []*pruneCandidate, by time.Time) []*pruneCandidate {
	return slices.DeleteFunc(slices.Clone(prunes), func(prune *pruneCandidate) bool { return prune.Due.After(by) })
}

// weighPrunes weighs one policy's batch. It returns the prunes that the policy lets go now, and what its status should say.
func weighPrunes(p *ownership.Policy, stored *v1alpha1.OwnershipPolicy, batch []*pruneCandidate, now time.Time) ([]*pruneCandidate, report.Prunes) {
	outcome := report.Prunes{Count: len(dueBy(batch, now))}
	if p.Audit() {
		return nil, outcome
	}
	approval := stored.Annotations[v1alpha1.AnnotationApprovePrune]
	var allowed, unapproved []*pruneCandidate
	for _, prune := range batch {
		if prune.tokens.approvedBy(p.Name, approval) {
			allowed = append(allowed, prune)
		} else {
			unapproved = append(unapproved, prune)
		}
	}
	// What is left of unapproved cascades is weighed apart, so that it doesn't hold up the policy's ordinary prunes.
	var ordinary, ofCascades []*pruneCandidate
	needsApproval := p.UnapprovedCascadePrunes(prunesOf(batch))
	for _, prune := range unapproved {
		if needsApproval(prune.Prune) {
			ofCascades = append(ofCascades, prune)
		} else {
			ordinary = append(ordinary, prune)
		}
	}
	weigh := func(group []*pruneCandidate, brake ownership.Brake) {
		if brake.Token == "" {
			allowed = append(allowed, group...)
			return
		}
		for _, prune := range group {
			prune.tokens.add(p.Name, brake.Token)
		}
		if brake.Token == approval {
			// An earlier leader issued the token, for the same prunes.
			allowed = append(allowed, group...)
		} else if outcome.Brake.Token == "" {
			// The status has room for one approval.
			outcome = report.Prunes{Count: len(group), Brake: brake}
		}
	}
	weigh(ordinary, p.Brake(prunesOf(ordinary), stored.Status.RecentPrunes, now))
	weigh(ofCascades, p.UnapprovedCascadeBrake(prunesOf(ofCascades), now))
	return dueBy(allowed, now), outcome
}

func prunesOf(candidates []*pruneCandidate) []ownership.Prune {
	prunes := make([]ownership.Prune, len(candidates))
	for i, candidate := range candidates {
		prunes[i] = candidate.Prune
	}
	return prunes
}

// announcePrunes records an event when a policy's prunes pause, or when one in Audit mode would prune more than before.
func (c *controller) announcePrunes(p *ownership.Policy, is report.Prunes, batch []*pruneCandidate, now time.Time) {
	was := c.status.Prunes(p.Name)
	switch {
	case p.Audit() && is.Count > was.Count:
		note := fmt.Sprintf("would prune %s, such as %s", countChildren(is.Count), dueBy(batch, now)[0].child)
		c.events.OnPolicy(policykind.Ownership, p, "", report.WouldPrune, note)
	case is.Brake.Token != "" && was.Brake.Token == "":
		c.events.OnPolicy(policykind.Ownership, p, "", report.PrunePaused, is.Brake.Message)
	}
}

// grantPrunes counts prunes in their policies' status before it queues any, so that a restart can't lose the count.
func (c *controller) grantPrunes(ctx context.Context, prunes []*pruneCandidate, stored map[string]*v1alpha1.OwnershipPolicy, now time.Time) error {
	slices.SortFunc(prunes, func(a, b *pruneCandidate) int {
		return cmp.Compare(ownership.Wave(a.child.Kind), ownership.Wave(b.child.Kind))
	})
	for name, batch := range batchesByPolicy(prunes, now) {
		p, example := stored[name], batch[0].child
		patch := client.MergeFromWithOptions(p.DeepCopy(), client.MergeFromWithOptimisticLock{})
		p.Status.RecentPrunes = ownership.RecordPrunes(p.Status.RecentPrunes, len(batch), now)
		if err := c.client.Status().Patch(ctx, p, patch); err != nil {
			return fmt.Errorf("counting the prunes of policy %s: %w", name, err)
		}
		c.events.OnPolicy(policykind.Ownership, p, example.String(), report.Pruned, fmt.Sprintf("pruning %s, such as %s", countChildren(len(batch)), example))
	}
	c.candidates.grant(prunes)
	for _, prune := range prunes {
		c.children.Add(prune.child)
	}
	return nil
}
