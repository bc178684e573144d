package plan

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"belay.dev/belay/internal/diagnose"
	"belay.dev/belay/policy/graph"
	"belay.dev/belay/policy/object"
	"belay.dev/belay/policy/protection"
)

// refusals finds what would refuse the delete requests themselves.
func (f *Forecast) refusals(ctx context.Context) (findings []*diagnose.Finding) {
	if f.ordered() || f.request.Release != nil {
		return f.protectionOfAll(ctx)
	}
	for _, target := range f.request.Targets {
		if target.Terminating() {
			continue
		}
		asked := *target
		asked.Orphaning = f.request.Propagation == metav1.DeletePropagationOrphan
		if refusal := f.examiner.Refusal(ctx, &asked); refusal != nil {
			findings = append(findings, refusal)
		}
	}
	return findings
}

// protectionOfAll asks protection about the targets together. One by one, a dry run would refuse
// what an earlier delete frees, and allow what only several deletes take.
func (f *Forecast) protectionOfAll(ctx context.Context) []*diagnose.Finding {
	var targets []*object.Object
	for _, t := range f.Deletion.All() {
		if t.Relation == graph.Asked {
			targets = append(targets, t.Object)
		}
	}
	if len(targets) == 0 {
		return nil
	}
	r, refused := f.World.RefusalOf(protection.Request{Object: targets[0], With: targets[1:], Ordered: f.ordered(), Propagation: f.request.Propagation})
	if !refused {
		return nil
	}
	return []*diagnose.Finding{f.examiner.Protected(ctx, f.World.Detailed(ctx, r.Target), r)}
}
