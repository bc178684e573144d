package cleanup

import (
	"context"
	"slices"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/internal/policykind"
	"belay.dev/belay/internal/report"
	"belay.dev/belay/policy/object"
	"belay.dev/belay/policy/ownership"
	"belay.dev/belay/policy/v1alpha1"
)

// askLimits says whether the cascade's deletes may be made, as far as cascadeLimits go.
func (l *look) askLimits(ctx context.Context) ownership.Permit {
	limiter := l.ctrl.limiter
	var counted map[string][]*object.Object
	if l.needsWeighing() {
		counted = l.childrenUnderLimits(ctx)
		if ctx.Err() != nil {
			return ownership.PermitSettling
		}
	}
	wasWaiting := limiter.isWaiting(l.owner.UID)
	permit, pausedBy := limiter.ask(l.owner, counted)
	if permit == ownership.PermitPaused {
		l.cascade.pausedBy = pausedBy
	}
	// A cascade that no longer waits must also leave its policy's status.
	if wasWaiting || permit != ownership.PermitGranted {
		l.ctrl.limits.AddAfter(weighingDelay, struct{}{})
	}
	return permit
}

func (l *look) needsWeighing() bool {
	switch {
	case !slices.ContainsFunc(l.view.Set.Ownership.Policies, hasCascadeLimit):
		return false
	case l.cascade.progress.State == ownership.CascadeAbandoned, l.ctrl.limiter.isGranted(l.owner.UID):
		return false
	}
	return slices.ContainsFunc(l.plan.Now, deletes) || slices.ContainsFunc(l.plan.Later, deletes)
}

// childrenUnderLimits has, for each policy with a cascadeLimit, the children that count against it, chains included.
func (l *look) childrenUnderLimits(ctx context.Context) map[string][]*object.Object {
	// A child that can't be decided counts too, so an error changes nothing.
	deletion, _ := l.view.WithContext(ctx).Explore(l.owner, l.now)
	return deletion.Limited()
}

func hasCascadeLimit(p *ownership.Policy) bool { return p.Spec.CascadeLimit != nil }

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
	result := c.limiter.weigh(set, approvals)
	for name, paused := range result.paused {
		if c.status.Cascades(name).Brake.Token != paused.Brake.Token {
			c.events.OnPolicy(policykind.Ownership, set.Ownership.Policy(name), paused.Brake.Token, report.CascadePaused, paused.Brake.Message)
		}
	}
	c.status.SetCascades(result.paused)
	c.owners.Add(result.changed...)
	return result.again, nil
}
