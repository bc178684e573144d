package why

import (
	"context"

	"belay.dev/belay/internal/cli/leftover"
	"belay.dev/belay/internal/kube"
)

// live explains an object whose deletion has not begun: what has put that off, what would refuse it, or what left the object behind.
func (x *Examiner) live(ctx context.Context, o *kube.Object) []*Finding {
	if x.inTerminatingNamespace(ctx, o) {
		return x.explainEach(ctx, []*kube.Object{x.lookUp(ctx, namespaceRef(o.Namespace))})
	}
	if deferred := x.deferred(ctx, o); deferred != nil {
		return found(deferred)
	}
	if left := x.leftover(ctx, o); left != nil {
		return found(left)
	}
	return found(x.awaitsBelay(ctx, o), x.Refusal(ctx, o))
}

func (x *Examiner) leftover(ctx context.Context, o *kube.Object) *Finding {
	l := leftover.New(x.cluster).Of(ctx, o)
	if l == nil {
		return nil
	}
	f := &Finding{Cause: Cause(l.Cause), Confirmed: l.Confirmed, Summary: "it was left behind: " + l.Summary}
	for _, line := range l.Evidence {
		f.because(confirmed(f.Cause, "%s", line).aside())
	}
	return x.offerDelete(ctx, f, []*kube.Object{o}, Fix{Risk: RiskTradeoff, Summary: "If nothing needs it, delete it.", Cost: l.Cost})
}
