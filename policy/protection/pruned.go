package protection

import (
	"cmp"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"belay.dev/belay/policy/graph"
	"belay.dev/belay/policy/object"
)

// This file has what is special about objects that Flux or Argo CD would prune. Their controller
// deletes them one by one, and tries again when it is refused, so each of those deletes is judged anew.

// namedOverrides is how many objects one refusal says to label. With more, the next refusal names the next ones.
const namedOverrides = 10

// ToLabel lists the objects on which the allow-delete label overrides the refusal.
func (r Refusal) ToLabel() []*object.Object {
	if len(r.pruned) > 0 {
		return r.pruned
	}
	return []*object.Object{r.Target}
}

// prunedLosses lists the protected objects of a deletion that involves a prune, and is empty for any other. A label
// on the target would only let that deletion begin: the prune would be refused, and leave the target terminating.
func (e *evaluation) prunedLosses(p *Policy, r Request, refusal *Refusal) (lost []*object.Object) {
	taken, _ := e.deletion.Takes(refusal.Object)
	mayTakeMore := refusal.Object.UID != refusal.Target.UID && graph.MayPrune(refusal.Target)
	if !mayTakeMore && !pruned(taken) {
		return nil
	}
	for n := range e.losses(p, r) {
		if n == nil {
			continue
		}
		// The label on an operator's workload frees all that it runs on.
		if o := cmp.Or(n.Operator, n.Object); !slices.ContainsFunc(lost, sameUID(o)) {
			lost = append(lost, o)
		}
		if len(lost) == namedOverrides {
			break
		}
	}
	return lost
}

func pruned(t *graph.Taken) bool {
	return t != nil && (t.Relation == graph.PrunedBy || pruned(t.Cause))
}

// takesMore says whether a CRD that is pruned has objects that would not go without it.
func (e *evaluation) takesMore(definition *object.Object) (bool, error) {
	kind, served := object.DefinedBy(e.set.kinds, definition.Ref)
	if !served {
		return e.world.InUse(definition)
	}
	objects, err := e.list(kind, "")
	return slices.ContainsFunc(objects, func(o *object.Object) bool {
		taken, _ := e.deletion.Takes(o)
		return taken == nil || (taken.OnlyWithDefinition() && !ownedByItsKind(o))
	}), err
}

// ownedByItsKind says that an object has owners, all of its own kind. It goes if they do.
func ownedByItsKind(o *object.Object) bool {
	another := func(owner metav1.OwnerReference) bool { return object.ReferenceKind(owner) != o.Kind }
	return len(o.OwnerReferences) > 0 && !slices.ContainsFunc(o.OwnerReferences, another)
}
