package protection

import (
	"fmt"
	"slices"
	"strings"

	"belay.dev/belay/policy/graph"
	"belay.dev/belay/policy/object"
)

// finalizersLeft ends the reason of a Need that is an operator's. It is empty for any other, and for a reader who may not see the operator.
func (n *Need) finalizersLeft(visible func(*object.Object) bool) string {
	if n.Operator == nil || !visible(n.Operator) {
		return ""
	}
	which := "finalizer " + n.Finalizers[0]
	if len(n.Finalizers) > 1 {
		which = "finalizers " + strings.Join(n.Finalizers[:min(namedDependents, len(n.Finalizers))], ", ")
	}
	return fmt.Sprintf(", whose %s only %s removes", which, n.Operator.Ref)
}

// wayOn is the first of the two ways past a refusal that dependents cause. The second is the override.
func (n *Need) wayOn() string {
	switch {
	case n.Operator == nil:
	case !slices.ContainsFunc(n.Dependents, func(o *object.Object) bool { return !o.Terminating() }):
		return "try again once what needs it has finished being deleted, or"
	case slices.ContainsFunc(n.Dependents, graph.MayPrune):
		return "deleting what needs it would also delete everything that those objects manage; leave it in place, or"
	}
	return "delete what needs it first, or"
}
