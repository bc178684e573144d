package cleanup

import (
	"context"
	"slices"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/internal/policykind"
	"belay.dev/belay/internal/report"
	"belay.dev/belay/policy"
	"belay.dev/belay/policy/v1alpha1"
)

// permit says whether the cascade's deletes may be made, as far as cascadeLimits go.
func (p *pass) permit(ctx context.Context) permit {
	deletes := func(step policy.Step) bool { return step.Decision.Action == policy.Delete }
	limited := slices.ContainsFunc(p.view.Set.Ownership, func(p *policy.Ownership) bool { return p.Spec.CascadeLimit != nil })
	waited := p.limiter.waits(p.owner.UID)
	var children map[string][]*policy.Object
	if limited && !p.abandoned && !p.limiter.isGranted(p.owner.UID) && (slices.ContainsFunc(p.plan.Now, deletes) || slices.ContainsFunc(p.plan.Later, deletes)) {
		reach := p.view.Set.Reach(ctx, p.owner, p.view, p.view, p.now)
		if children = reach.Limited; ctx.Err() != nil {
			return settling
		}
	}
	permit := p.limiter.ask(p.owner, children)
	if waited || permit != granted {
		p.limits.AddAfter(gatherCandidates, struct{}{})
	}
	return permit
}

// reconcileLimits lets the waiting cascades go, as far as their policies' limits and approvals allow.
func (c *controller) reconcileLimits(ctx context.Context, _ struct{}) (time.Duration, error) {
	set := c.inv.Set()
	if set == nil {
		return 0, nil
	}
	var stored v1alpha1.OwnershipPolicyList
	if err := c.client.List(ctx, &stored, client.UnsafeDisableDeepCopy); err != nil {
		return 0, err
	}
	approvals := map[string]string{}
	for _, p := range stored.Items {
		approvals[p.Name] = p.Annotations[v1alpha1.AnnotationApprovePrune]
	}
	result := c.limiter.weigh(set, func(name string) string { return approvals[name] })
	for name, paused := range result.paused {
		if c.status.Cascades(name).Brake.Token != paused.Brake.Token {
			c.events.OnPolicy(policykind.Ownership, set.Policy(name), paused.Brake.Token, report.CascadePaused, paused.Brake.Message)
		}
	}
	c.status.SetCascades(result.paused)
	c.owners.Add(result.changed...)
	return result.again, nil
}
