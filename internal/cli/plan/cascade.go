package plan

import (
	"context"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"belay.dev/belay/internal/cli/graph"
	"belay.dev/belay/internal/kube"
	"belay.dev/belay/policy"
)

// afterAnyDelay moves the clock past any delay that a policy puts between an owner's deletion and its children's.
const afterAnyDelay = 10 * 365 * 24 * time.Hour

// cascade plays Belay's cleanup controller: it carries out one wave of children, and then asks for the next.
func (d *deletion) cascade(ctx context.Context, stage int, owner *policy.Object, handled map[types.UID]bool) int {
	children := graph.Sorted(d.graph.Children(owner))
	last := stage - 1
	for len(children) > 0 {
		c := d.graph.Set.Cascade(owner, d.ofAll(children), d.future, d.now.Add(afterAnyDelay))
		wave := nextWave(c, func(step policy.Step) bool {
			return d.begun[step.Child.UID] || handled[step.Child.UID] && step.Decision.Action == policy.Stay
		})
		if len(wave) == 0 {
			if c.Err != nil {
				d.client.Note("some children of "+kube.RefTo(owner.Ref).String(), c.Err)
			}
			break
		}
		var batch []doomed
		for _, step := range wave {
			if step.Decision.Action != policy.Stay {
				batch = append(batch, doomed{step.Child, actionDelete, step.Decision.Reason})
				continue
			}
			d.changed[step.Child.UID] = step.Decision.Want
			// A child whose claim ends only after the owner has gone must be decided again then.
			handled[step.Child.UID] = !slices.Contains(step.Decision.Deferred, owner.UID)
			d.spare(last+1, step.Child, whySpared(owner, step.Decision), step.Decision.Keys)
		}
		last = max(last+1, d.remove(ctx, last+1, owner, batch))
	}
	return last
}

// nextWave skips the waiting: whatever the cascade awaits is taken to finish.
func nextWave(c policy.Cascade, done func(policy.Step) bool) []policy.Step {
	for _, steps := range [][]policy.Step{c.Now, c.Later, c.Awaited} {
		if steps = slices.DeleteFunc(steps, done); len(steps) > 0 {
			first := steps[0].Wave
			return slices.DeleteFunc(steps, func(step policy.Step) bool { return step.Wave != first })
		}
	}
	return nil
}

// passedOver explains a child that names the owner and that the cascade doesn't touch.
func (d *deletion) passedOver(stage int, owner, child *policy.Object) {
	when := policy.Circumstances{Now: d.now}
	decision, _ := d.graph.Set.Decide(child, d.future, when)
	if _, claimed := graph.ClaimBy(owner, decision.Claims); claimed || len(decision.Problems) > 0 {
		d.spare(stage, child, whySpared(owner, decision), nil)
	} else if audited, _ := d.graph.Set.Rehearsal().Decide(child, d.future, when); slices.Contains(audited.Departing, owner.UID) {
		d.spare(stage, child, "its policy is in Audit mode, or not in force", nil)
	}
}

func whySpared(owner *policy.Object, d policy.Decision) string {
	claim, _ := graph.ClaimBy(owner, d.Claims)
	switch {
	case d.Reason != "":
		return d.Reason
	case len(d.Problems) > 0:
		return d.Problems[0]
	case claim.Undefined:
		return "its owner goes with its CRD, so it is orphaned until a prune is approved"
	case claim.State == "":
		return "its claim is dropped"
	}
	return fmt.Sprintf("its claim is %s", claim.State)
}
