package ownership

import (
	"slices"

	"belay.dev/belay/policy/object"
	"belay.dev/belay/policy/v1alpha1"
)

// holdsChild says whether a child's finalizer must stay: one of its owners is
// going, under childFinalizer: Hold, and has other finalizers left. It holds on
// an error, since the owner's operator may still need to find the child.
func (s *Set) holdsChild(child *object.Object, c object.Cluster) (bool, error) {
	if !slices.ContainsFunc(s.Policies, s.holds) {
		return false, nil
	}
	stored, _ := ReadBinding(child)
	if !stored.issuedFor(child) {
		return false, nil
	}
	for _, claim := range stored.Claims {
		if !claim.State.Binds() || !slices.ContainsFunc(claim.Policies, s.holdsChildren) {
			continue
		}
		if _, served := s.kinds[claim.Owner.Kind]; !served {
			continue
		}
		owner, err := c.Read(object.Mark{Ref: claim.Owner, UID: claim.UID})
		if err != nil {
			return true, err
		}
		if owner == nil || owner.UID != claim.UID || len(owner.OtherFinalizers()) == 0 {
			continue
		}
		if owner.Terminating() {
			return true, nil
		}
		if owner.Namespace == "" {
			continue
		}
		if ns, err := c.Read(object.Mark{Ref: object.NamespaceRef(owner.Namespace)}); err != nil || ns.Terminating() {
			return true, err
		}
	}
	return false, nil
}

func (s *Set) holdsChildren(name string) bool {
	p := s.Policy(name)
	return p != nil && s.holds(p)
}

func (s *Set) holds(p *Policy) bool {
	return p.Spec.ChildFinalizer == v1alpha1.ChildFinalizerHold && s.enforces(p)
}
