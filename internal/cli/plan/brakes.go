package plan

import (
	"context"
	"slices"

	"belay.dev/belay/internal/cli/display"
	"belay.dev/belay/internal/cli/graph"
	"belay.dev/belay/internal/deferral"
	"belay.dev/belay/policy"
)

// noteBrakes says where Belay itself would put the deletion off.
func (a *assessment) noteBrakes(ctx context.Context) {
	set, limited := a.graph.Set, map[string]int{}
	records := graph.Deferred(ctx, a.client)
	for _, target := range a.request.Targets {
		if r := deferral.Of(records, target.UID); r != nil {
			a.note("Belay has deferred a delete of %s, and makes it by itself: %s", target, r.Status.Message)
		}
		if a.request.Orphan {
			continue
		}
		for name, children := range set.Reach(ctx, &target.Object, a.graph.View, a.graph.View, a.now).Limited {
			limited[name] += len(children)
		}
	}
	for _, p := range set.Ownership {
		if limit := p.Spec.CascadeLimit; limit != nil && limited[p.Name] > int(*limit) {
			a.note("the cascade would pause for approval: it deletes %s, which passes cascadeLimit %d of policy %s", display.Count(limited[p.Name], "child", "children"), *limit, p.Name)
		}
		if p.Spec.Delay != nil && !p.Audit() && slices.ContainsFunc(a.deletes, func(step Step) bool {
			return step.Cause != nil && step.Cause.Kind == p.OwnerKind && slices.ContainsFunc(a.graph.Claims(step.Deleted), func(c policy.Claim) bool { return slices.Contains(c.Policies, p.Name) })
		}) {
			a.note("the children under policy %s go %s after their owner, unless it is put back", p.Name, p.Spec.Delay.Duration)
		}
	}
}
