package cleanup

import (
	"context"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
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
	var below []types.UID
	if l.needsWeighing() {
		counted, below = l.childrenUnderLimits(ctx)
		if ctx.Err() != nil {
			return ownership.PermitSettling
		}
	}
	wasWaiting := limiter.isWaiting(l.owner.UID)
	permit, pausedBy := limiter.ask(l.owner, counted, below...)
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
// It also lists the owners in those chains, which need not be under any limit themselves.
func (l *look) childrenUnderLimits(ctx context.Context) (counted map[string][]*object.Object, below []types.UID) {
	// A child that can't be decided counts too, so an error changes nothing.
	deletion, _ := l.view.WithContext(ctx).Explore(l.owner, l.now)
	for _, taken := range deletion.All() {
		if isOwnerKind(l.view.Set, taken.Object) {
			below = append(below, taken.UID)
		}
	}
	return deletion.Limited(), below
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
