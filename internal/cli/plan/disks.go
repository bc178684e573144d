package plan

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"belay.dev/belay/internal/kept"
	"belay.dev/belay/internal/kube"
	"belay.dev/belay/internal/world"
	"belay.dev/belay/policy"
	"belay.dev/belay/policy/graph"
	"belay.dev/belay/policy/object"
	"belay.dev/belay/policy/recovery"
	"belay.dev/belay/policy/v1alpha1"
)

// explainKeptDisks says, in the steps of the volumes whose claims go, for how long a RecoveryPolicy keeps each disk.
func (f *Forecast) explainKeptDisks(ctx context.Context) {
	proposed := f.request.Proposal != nil && len(f.request.Proposal.Recovery) > 0
	var sharers kept.Sharers
	for i := range f.Steps {
		step := &f.Steps[i]
		destroyed := step.Taken != nil && step.Taken.Relation == graph.BoundClaim
		mayBeKept := step.Stays != nil || destroyed && proposed
		if step.Object.GroupKind() != object.KindVolume || !mayBeKept {
			continue
		}
		pv, err := kube.Whole[corev1.PersistentVolume](ctx, f.client, step.Object)
		if err != nil {
			f.client.Note(step.Object.String(), err)
			continue
		}
		d, err := kept.Decide(ctx, f.client, &sharers, &f.World.Set.Recovery, pv)
		if err != nil {
			f.client.Note("the claim of "+step.Object.String(), err)
		}
		v := recovery.NewVolume(pv, nil)
		if proposed && d.Reclaim == corev1.PersistentVolumeReclaimDelete {
			step.Action, step.Reason = actionDelete, "its disk is destroyed after its claim, which no RecoveryPolicy would select any more"
		}
		if len(d.Terms.Policies) == 0 || v.Keep {
			continue
		}
		if destroyed {
			step.Stays, step.Taken = step.Taken.Object, nil
		}
		step.Action, step.Finalizers = actionKeep, nil
		step.Reason = fmt.Sprintf("%s; belay restore -n %s pvc/%s brings the claim back", keptFor(d), v.Claim.Namespace, v.Claim.Name)
	}
}

func keptFor(d recovery.Decision) string {
	term := d.Terms.Longest()
	return fmt.Sprintf("RecoveryPolicy %s keeps its disk for %s after the claim has gone", term.Name, recovery.Span(term.KeepFor.Duration))
}

// applyRecovery puts the proposed RecoveryPolicies among the stored ones, enforcing and in force.
func (p *Proposal) applyRecovery(in *policy.Input) {
	for _, proposed := range p.Recovery {
		proposed.Spec.Mode, proposed.DeletionTimestamp, proposed.Finalizers = v1alpha1.ModeEnforce, nil, []string{v1alpha1.FinalizerPolicy}
		proposed.UID = types.UID("proposed " + proposed.Name)
		if i := slices.IndexFunc(in.Recovery, func(stored v1alpha1.RecoveryPolicy) bool { return stored.Name == proposed.Name }); i >= 0 {
			proposed.UID = in.Recovery[i].UID
			in.Recovery = slices.Delete(in.Recovery, i, i+1)
		}
		in.Recovery = append(in.Recovery, proposed)
	}
}

// volumeSteps lists the bound volumes whose disks a RecoveryPolicy would keep, and those that it would give back.
func volumeSteps(ctx context.Context, c *kube.Reader, w *world.World, name string) (steps []Step) {
	kind, _ := c.Kind(object.KindVolume)
	volumes, err := kube.ListJSON[corev1.PersistentVolume](ctx, c, kind, "")
	if err != nil {
		c.Note(kind.Resource(), err)
	}
	named := func(term recovery.Term) bool { return term.Name == name }
	var sharers kept.Sharers
	for i := range volumes {
		pv := &volumes[i]
		step := Step{Stage: 1, Object: kube.RefTo(object.Ref{Kind: object.KindVolume, Name: pv.Name})}
		d, err := kept.Decide(ctx, c, &sharers, &w.Set.Recovery, pv)
		switch {
		case err != nil:
			c.Note("the claim of "+step.Object.String(), err)
			continue
		case d.State == recovery.Bound && slices.ContainsFunc(d.Terms.Policies, named):
			step.Action, step.Reason = actionProtect, fmt.Sprintf("it is at Retain while claim %s/%s has it, and %s", pv.Spec.ClaimRef.Namespace, pv.Spec.ClaimRef.Name, keptFor(d))
		case d.Action == recovery.GiveBack && slices.ContainsFunc(recovery.NewVolume(pv, nil).Record.Policies, named):
			step.Action, step.Reason = actionRelease, fmt.Sprintf("the policy no longer selects it, so its reclaim policy is %s from then on", d.Reclaim)
		default:
			continue
		}
		steps = append(steps, step)
	}
	return steps
}
