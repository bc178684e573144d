package diagnose

import (
	"context"

	"belay.dev/belay/internal/kube"
)

// live explains an object whose deletion has not begun: what has put that off, what would refuse it, or what left the object behind.
func (x *Examiner) live(ctx context.Context, o *kube.Object) []*Finding {
	if x.inTerminatingNamespace(ctx, o) {
		return x.explainEach(ctx, []*kube.Object{x.lookUp(ctx, namespaceRef(o.Namespace))})
	}
	if begun := x.uninstalling(ctx, o); begun != nil {
		return found(begun)
	}
	if left := x.leftover(ctx, o); left != nil {
		return found(left)
	}
	return found(x.awaitsBelay(ctx, o), x.Refusal(ctx, o))
}

func (x *Examiner) leftover(ctx context.Context, o *kube.Object) *Finding {
	l := x.leftovers.Of(ctx, o)
	if l == nil {
		return nil
	}
	f := &Finding{Cause: Cause(l.Cause), Confirmed: l.Confirmed, Summary: "it was left behind: " + l.Summary, leftBehind: true}
	for _, line := range l.Evidence {
		f.because(confirmed(f.Cause, "%s", line).aside())
	}
	refused := x.refusedDelete(ctx, o)
	if !refused.seen {
		f.fix(x.RemoveLeftovers(ctx, l, []*kube.Object{o}))
	}
	return f.because(refused.finding)
}
