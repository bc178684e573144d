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
	"belay.dev/belay/policy"
	"belay.dev/belay/policy/v1alpha1"
)

const (
	gatherCandidates = 250 * time.Millisecond
	// A batch can grow while its token is on the way to an admin, whose approval then covers what it was.
	rememberedTokens = 16
	// The hourly count falls with time alone.
	recheckBrake = time.Minute
)

// reconcilePrunes lets the prunes that are due go, as far as their policies' brakes allow.
func (c *controller) reconcilePrunes(ctx context.Context, _ struct{}) (time.Duration, error) {
	set, now := c.inv.Set(), c.clock.Now()
	if set == nil {
		return 0, nil
	}
	if !c.round.settled() {
		// A brake must see all that a change of policy gives it to prune, not only the first few.
		return gatherCandidates, nil
	}
	waiting := c.candidates.waiting()
	batches, next := map[string][]*pruneCandidate{}, time.Duration(0)
	for _, one := range waiting {
		wait := one.Due.Sub(now)
		if wait > 0 {
			next = min(cmp.Or(next, wait), wait)
		}
		if wait <= policy.LapseDelay {
			for _, name := range one.policies {
				batches[name] = append(batches[name], one)
			}
		}
	}

	reports, stored := map[string]report.Prunes{}, map[string]*v1alpha1.OwnershipPolicy{}
	allowed := map[*pruneCandidate]int{}
	for name, batch := range batches {
		p, current := set.Policy(name), &v1alpha1.OwnershipPolicy{}
		if err := c.client.Get(ctx, client.ObjectKey{Name: name}, current); client.IgnoreNotFound(err) != nil {
			return 0, err
		}
		if p == nil || p.UID != current.UID || p.Generation != current.Generation {
			continue
		}
		stored[name], reports[name] = current, c.meter(p, current, batch, allowed, now)
		if reports[name].Brake.Token != "" {
			next = min(cmp.Or(next, recheckBrake), recheckBrake)
		}
	}
	c.status.SetPrunes(reports)
	due := slices.DeleteFunc(waiting, func(one *pruneCandidate) bool { return allowed[one] < len(one.policies) })
	if next > 0 {
		// Candidates that were found one after another still go as one batch.
		next += gatherCandidates
	}
	return next, c.grant(ctx, due, stored, now)
}

// meter weighs one policy's batch, and counts in allowed each prune that it lets go now.
func (c *controller) meter(p *policy.Ownership, stored *v1alpha1.OwnershipPolicy, batch []*pruneCandidate, allowed map[*pruneCandidate]int, now time.Time) report.Prunes {
	approval := stored.Annotations[v1alpha1.AnnotationApprovePrune]
	approved := func(one *pruneCandidate) bool { return slices.Contains(one.tokens[p.Name], approval) }
	var unapproved []policy.Prune
	var due []*pruneCandidate
	for _, one := range batch {
		if !approved(one) {
			unapproved = append(unapproved, one.Prune)
		}
		if !one.Due.After(now) {
			due = append(due, one)
		}
	}
	was, is := c.status.Prunes(p.Name), report.Prunes{Count: len(due)}
	if p.Audit() {
		if is.Count > was.Count {
			c.events.OnPolicy(policykind.Ownership, p, "", report.WouldPrune, fmt.Sprintf("would prune %s, such as %s", children(len(due)), due[0].child))
		}
		return is
	}
	brake := p.Brake(unapproved, stored.Status.RecentPrunes, now)
	for _, one := range batch {
		if tokens := one.tokens[p.Name]; brake.Token != "" && !approved(one) && !slices.Contains(tokens, brake.Token) {
			one.tokens[p.Name] = append(tokens[max(0, len(tokens)-rememberedTokens):], brake.Token)
		}
	}
	// A new leader meets an approval that it never issued the token for.
	if brake.Token != "" && brake.Token != approval {
		is = report.Prunes{Count: len(unapproved), Brake: brake}
		if was.Brake.Token == "" {
			c.events.OnPolicy(policykind.Ownership, p, "", report.PrunePaused, brake.Message)
		}
	}
	for _, one := range due {
		if brake.Token == "" || approved(one) {
			allowed[one]++
		}
	}
	return is
}

// grant counts prunes in their policies' status before any is carried out, so that a restart can't lose the count.
func (c *controller) grant(ctx context.Context, due []*pruneCandidate, stored map[string]*v1alpha1.OwnershipPolicy, now time.Time) error {
	slices.SortFunc(due, func(a, b *pruneCandidate) int {
		return cmp.Compare(policy.Wave(a.child.Kind), policy.Wave(b.child.Kind))
	})
	for name, p := range stored {
		own := slices.DeleteFunc(slices.Clone(due), func(one *pruneCandidate) bool { return !slices.Contains(one.policies, name) })
		if len(own) == 0 {
			continue
		}
		patch := client.MergeFromWithOptions(p.DeepCopy(), client.MergeFromWithOptimisticLock{})
		p.Status.RecentPrunes = policy.RecordPrunes(p.Status.RecentPrunes, len(own), now)
		if err := c.client.Status().Patch(ctx, p, patch); err != nil {
			return fmt.Errorf("counting the prunes of policy %s: %w", name, err)
		}
		c.events.OnPolicy(policykind.Ownership, p, own[0].child.String(), report.Pruned, fmt.Sprintf("pruning %s, such as %s", children(len(own)), own[0].child))
	}
	c.candidates.grant(due)
	for _, one := range due {
		c.children.Add(one.child)
	}
	return nil
}
