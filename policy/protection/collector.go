package protection

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"belay.dev/belay/policy/graph"
	"belay.dev/belay/policy/object"
)

// objectionToCollector weighs the garbage collector's delete of an object, which would take a protected one. The owner's
// delete may have been one that can't be refused, such as a Pod's in a scale-down, or one that Belay wasn't asked about.
func (e *evaluation) objectionToCollector(p *Policy, r Request, n *Need) (*Refusal, error) {
	overridden, err := e.ownerOverridden(r.Object, map[types.UID]bool{})
	if overridden {
		return nil, nil
	}
	refusal := &Refusal{Need: *n, ByCollector: true}
	if n.Always() {
		return refusal, err
	}

	refusal.Dependents = slices.DeleteFunc(slices.Clone(n.Dependents), waitsOnlyForCollector)
	if !refusal.needed() {
		return nil, nil
	}
	owner, failed := e.waitingOwner(r.Object)
	if owner != nil {
		refusal.Until = owner.Deleted.Add(p.timeout)
		if !r.Now.Before(refusal.Until) {
			return nil, nil
		}
	}
	return refusal, cmp.Or(err, failed)
}

// waitsOnlyForCollector says that a dependent's operators have finished, and that it stays only until what it owns has gone.
func waitsOnlyForCollector(dependent *object.Object) bool {
	return graph.InForeground(dependent) && len(dependent.OtherFinalizers()) == 0
}

// waitingOwner finds an owner that is being deleted in the foreground, or is nil.
func (e *evaluation) waitingOwner(o *object.Object) (_ *object.Object, err error) {
	for _, reference := range o.OwnerReferences {
		owner, failed := e.graph.Find(e.graph.NativeOwner(o, reference))
		if graph.InForeground(owner) {
			return owner, nil
		}
		err = cmp.Or(err, failed)
	}
	return nil, err
}

// ownerOverridden says whether the collector deletes an object because of a delete that passed by an override.
func (e *evaluation) ownerOverridden(o *object.Object, visited map[types.UID]bool) (_ bool, err error) {
	for _, reference := range o.OwnerReferences {
		if visited[reference.UID] {
			continue
		}
		visited[reference.UID] = true
		recorded, unread := e.world.Overridden(reference.UID)
		owner, failed := e.graph.Find(e.graph.NativeOwner(o, reference))
		err = cmp.Or(err, unread, failed)
		if recorded {
			return true, nil
		}
		if !owner.Terminating() {
			continue
		}
		// An owner that is still there needs no record, so its delete may have been made while Belay was down.
		above, failed := e.ownerOverridden(owner, visited)
		if Lifted(owner) || above {
			return true, nil
		}
		err = cmp.Or(err, failed)
	}
	return false, err
}

// collectedSideBySide says that the collector deletes a needed object, and that a dependent's own deletion
// doesn't wait for that. Refusing the collector meanwhile then makes the needed object go last.
func collectedSideBySide(needed, dependent *graph.Taken) bool {
	if needed.Relation != graph.NativeOwner {
		return false
	}
	for t := dependent; t.Cause != nil; t = t.Cause {
		if t.Relation != graph.NativeOwner || t.Cause == needed {
			return false
		}
	}
	return true
}
