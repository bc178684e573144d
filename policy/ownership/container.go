package ownership

import (
	"fmt"
	"slices"

	"belay.dev/belay/policy/object"
)

// keepReasonInside says what, inside a Namespace or a CRD, must not go with it.
func (e *evaluation) keepReasonInside() (string, error) {
	if !object.IsContainer(e.child.Kind) || e.child.Terminating() {
		return "", nil
	}
	inside, err := e.cluster.Inside(e.child)
	if err != nil {
		return "", err
	}
	for _, o := range inside {
		if o.Terminating() {
			continue
		}
		reason, err := e.keepReasonOf(o)
		if err != nil {
			return "", err
		}
		if reason != "" {
			return fmt.Sprintf("deleting it would take %s, but %s", o.Ref, reason), nil
		}
	}
	return "", nil
}

// keepReasonOf says what would keep an object inside the child, leaving out the owners that go along.
func (e *evaluation) keepReasonOf(o *object.Object) (string, error) {
	cc, err := e.set.gather(o, e.cluster)
	if err != nil {
		return "", err
	}
	stored, storedErr := ReadBinding(o)
	if storedErr != nil {
		return storedErr.Error(), nil
	}
	cc.recall(stored, o)
	if !cc.selected && len(cc.states) == 0 {
		return "", nil
	}
	inner := &evaluation{childClaims: cc, Circumstances: Circumstances{Now: e.Now, Asked: e.Asked}}
	for _, cs := range cc.states {
		if err := inner.observe(cs, true); err != nil {
			return "", err
		}
	}
	cc.states = slices.DeleteFunc(cc.states, func(cs *claimState) bool { return cs.State != Kept && cs.doubt == nil && e.goesAlong(cs, inner) })
	return inner.keepReason(), nil
}

// goesAlong says whether a claim of an object inside the child is by an owner that goes too, or has given the object up.
func (e *evaluation) goesAlong(cs *claimState, inner *evaluation) bool {
	owner := cs.Owner
	if cs.origin == ownerReference && owner.Namespace == "" && e.set.kinds[owner.Kind].Namespaced {
		owner.Namespace = inner.child.Namespace
	}
	if cs.State == Copied || owner == e.child.Ref || e.set.contains(e.child.Ref, owner) {
		return true
	}
	// An owner that lives on gives up the container, but not what it still wants inside.
	wanted := cs.owner != nil && !cs.ownerDeleted() && !slices.ContainsFunc(inner.candidates, func(l PruneCandidate) bool { return l.UID == cs.UID })
	return !wanted && slices.ContainsFunc(e.states, func(own *claimState) bool { return own.ending() && own.Owner == owner })
}

// contains says whether deleting a Namespace or a CRD deletes the object.
func (s *Set) contains(container, o object.Ref) bool {
	return container == object.NamespaceRef(o.Namespace) || container == object.DefinitionOf(s.kinds, o.Kind)
}
