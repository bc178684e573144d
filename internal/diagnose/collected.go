package diagnose

import (
	"context"

	"belay.dev/belay/internal/kube"
	"belay.dev/belay/internal/write/change"
	"belay.dev/belay/policy/protection"
)

// keptFromCollector is nil unless the garbage collector is after a protected object, as it is once no owner is left that would keep it.
func (x *Examiner) keptFromCollector(ctx context.Context, o *kube.Object, r protection.Refusal) *Finding {
	g := x.graph(ctx)
	if g == nil {
		return nil
	}
	// The world notes a failure as a blind spot.
	if collected, _ := g.Collected(&o.Object); !collected {
		return nil
	}
	owner := o.OwnerReferences[0]
	return confirmed(CauseProtected, "its owner %s/%s was deleted, %s", owner.Kind, owner.Name, x.answerToCollector(ctx, o, r)).fix(Fix{
		Risk: RiskSafe, Summary: "Keep " + o.String() + ", by removing its ownerReferences. Nothing waits for it then.", Assumes: o.String() + " should stay",
		Commands: x.Commands(change.Patch{Target: change.On(o), Merge: true, Body: `{"metadata":{"ownerReferences":null}}`}),
	})
}

// answerToCollector says for how long Belay refuses the garbage collector. R is its refusal of anyone else.
func (x *Examiner) answerToCollector(ctx context.Context, o *kube.Object, r protection.Refusal) string {
	const retry = "the garbage collector deletes it at its next attempt, which may be 17 minutes later"
	w := x.loadWorld(ctx)
	if r.Always() || w == nil {
		return "but with no override, so Belay refuses the garbage collector, and it stays"
	}
	switch held, refused := w.RefusalOf(protection.Request{Object: &o.Object, Caller: protection.Sweeper}); {
	case !refused:
		return "but Belay holds it no longer, so " + retry
	case held.Until.IsZero():
		return "so Belay refuses the garbage collector for as long as it is needed"
	default:
		return "so Belay holds it while it is needed, until " + clock(held.Until) + " at most; then " + retry
	}
}
