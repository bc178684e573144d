package plan

import (
	"context"
	"fmt"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/duration"

	"belay.dev/belay/internal/kube"
	"belay.dev/belay/policy/graph"
	"belay.dev/belay/policy/object"
)

// findHolds tells the graph what Belay would hold in each namespace that goes.
func (f *Forecast) findHolds(ctx context.Context) {
	f.holds = map[*graph.Taken]string{}
	for _, t := range f.Deletion.All() {
		if t.Kind == object.KindNamespace {
			f.findHoldsIn(ctx, t.Object)
		}
	}
}

func (f *Forecast) findHoldsIn(ctx context.Context, namespace *object.Object) {
	now := f.graph.Now
	verdict := f.World.ForecastHold(namespace, f.World.Survey(ctx, namespace.Name), f.graph.Operators, now)
	for _, held := range verdict.Held {
		t, _ := f.Deletion.Named(held.Object.Ref)
		if t == nil {
			continue
		}
		wait, awaited := held.Wait(), map[types.UID]bool{}
		for _, dependent := range wait.Dependents {
			awaited[dependent.Object.UID] = true
		}
		if wait.Unknown != nil {
			f.client.Note("what is needed in "+kube.RefTo(namespace.Ref).String(), wait.Unknown)
		}
		f.Deletion.Hold(held.Object, awaited)
		f.holds[t] = fmt.Sprintf("deleted last: %s; at most %s", held, duration.HumanDuration(wait.Deadline.Sub(now)))
	}
}
