package delete

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"belay.dev/belay/internal/cli/plan"
	"belay.dev/belay/policy/graph"
)

// steps turns a forecast into this command's stages. Of a Helm release it deletes only the dependents.
func steps(forecast *plan.Forecast, release bool) []*Step {
	order := forecast.Order
	position := map[*graph.Taken]int{}
	for i, t := range slices.Concat(order.Stages...) {
		position[t] = i + 1
	}

	var going, staying []*Step
	for _, planned := range forecast.Steps {
		s, t := &Step{Action: Action(planned.Action), Object: planned.Object, Reason: planned.Reason, Finalizers: planned.Finalizers}, planned.Taken
		if t == nil {
			s.UID, staying = planned.Stays.UID, append(staying, s)
			continue
		}
		s.UID, s.object, s.Stage, s.position = t.UID, t.Object, order.StageOf[t]+1, position[t]
		s.named, s.early = t.Relation == graph.Asked && !forecast.Outside[t], order.Early[t]
		switch {
		case release && !s.early:
			s.Action, s.object, s.named = actionLeave, nil, false
			staying = append(staying, s)
			continue
		case s.position > 0 && !forecast.Outside[t]:
			s.Action, s.owners = actionDelete, ownersOf(t)
		default:
			s.Action = actionFollow
		}
		going = append(going, s)
	}

	slices.SortStableFunc(going, func(a, b *Step) int {
		return cmp.Or(cmp.Compare(a.Stage, b.Stage), cmp.Compare(a.Action, b.Action), cmp.Compare(a.position, b.position))
	})
	// The stages that are left to Helm leave gaps.
	stage, previous := 0, 0
	for _, s := range going {
		if s.Stage != previous {
			stage, previous = stage+1, s.Stage
		}
		s.Stage = stage
	}
	for _, s := range staying {
		s.Stage = max(stage, 1)
		if s.Action == actionLeave {
			s.Stage = stage + 1
		}
	}
	return append(going, staying...)
}

func ownersOf(t *graph.Taken) (owners []types.UID) {
	for _, reference := range t.OwnerReferences {
		owners = append(owners, reference.UID)
	}
	if t.Cascade != nil {
		owners = append(owners, t.Cascade.Owner.UID)
	}
	return owners
}
