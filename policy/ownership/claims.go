package ownership

import (
	"cmp"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/labels"

	"belay.dev/belay/policy/expr"
	"belay.dev/belay/policy/object"
)

// childClaims is a child with its claims.
type childClaims struct {
	set     *Set
	cluster object.Cluster
	child   *object.Object
	states  []*claimState
	byMark  map[object.Mark]*claimState
	// unreadable lists marks that can't be read. Any of them may name a live owner.
	unreadable []string
	warnings   []string
	// selected says that a policy selects the child, so its marks are meant for Belay.
	selected bool
	// borrowed says that the child has no binding of its own, so any stamps on it were copied from another object.
	borrowed bool
}

// gather reads a child's marks under every policy.
func (s *Set) gather(child *object.Object, c object.Cluster) (*childClaims, error) {
	cc := &childClaims{set: s, cluster: c, child: child}
	if len(s.byChild[child.Kind]) == 0 {
		return cc, nil
	}
	defaults, unreadable := s.defaultMarks(child)
	native := false
	for _, p := range s.byChild[child.Kind] {
		if !p.selects(child) {
			continue
		}
		marks, markErr := s.marksUnder(p, child, defaults)
		if len(marks) == 0 && markErr == nil && (!p.readsDefaultMark() || len(unreadable) == 0) {
			continue
		}
		covered, doubt, err := cc.covers(p)
		if err != nil {
			return cc, err
		}
		if !covered {
			continue
		}
		marks, unsure, err := cc.narrow(p, marks)
		if err != nil {
			return cc, err
		}
		doubt = cmp.Or(doubt, unsure)
		cc.selected, native = true, native || p.references
		if markErr != nil {
			cc.unreadable = append(cc.unreadable, markErr.Error())
		}
		for _, mark := range ofKind(marks, p.OwnerKind) {
			if cs := cc.stateFor(mark); cs != nil && !slices.Contains(cs.policies, p) {
				cs.policies, cs.doubt = append(cs.policies, p), cmp.Or(cs.doubt, doubt)
			}
		}
	}
	if !cc.selected {
		return cc, nil
	}
	// An owner that no policy covers is an owner all the same.
	if native {
		defaults = append(defaults, referenceMarks(child)...)
	}
	for _, mark := range defaults {
		cc.stateFor(mark)
	}
	cc.unreadable = append(cc.unreadable, unreadable...)
	if len(cc.states) > MaxOwners {
		cc.unreadable = []string{fmt.Sprintf("it names more than %d owners, which is Belay's limit", MaxOwners)}
	}
	return cc, nil
}

// marksUnder lists the owners that a policy reads on a child, given the child's default marks.
func (s *Set) marksUnder(p *Policy, child *object.Object, defaults []object.Mark) ([]object.Mark, error) {
	switch mark, ok, err := s.sourceMark(p, child); {
	case ok:
		return p.readings(mark), nil
	case p.references:
		return append(ofKind(referenceMarks(child), p.OwnerKind), defaults...), err
	case p.readsDefaultMark():
		return defaults, err
	default:
		return nil, err
	}
}

// covers applies a policy's namespace selector and match to the child.
func (cc *childClaims) covers(p *Policy) (covered bool, doubt, err error) {
	if covered, err = cc.inChildNamespaces(p); !covered || err != nil {
		return false, nil, err
	}
	if p.broken() {
		return true, fmt.Errorf("policy %s is invalid", p.Name), nil
	}
	if p.match == nil {
		return true, nil, nil
	}
	covered, err = p.match.Bool(cc.cluster, expr.Scope{Child: cc.child})
	if expr.Failed(err) {
		return true, fmt.Errorf("policy %s: %w", p.Name, err), nil
	}
	return covered, nil, err
}

func (cc *childClaims) inChildNamespaces(p *Policy) (bool, error) {
	if cc.child.Kind == object.KindNamespace {
		return p.childNamespaces.Matches(labels.Set(cc.child.Labels)), nil
	}
	if cc.child.Namespace == "" || p.childNamespaces.Empty() {
		return true, nil
	}
	ns, err := object.NamespaceOf(cc.cluster, cc.child.Namespace)
	if ns == nil {
		return false, cmp.Or(err, fmt.Errorf("namespace %s is not known", cc.child.Namespace))
	}
	return p.childNamespaces.Matches(labels.Set(ns.Labels)), nil
}

// stateFor returns the one claim of a mark, or nil if the child names itself.
func (cc *childClaims) stateFor(mark object.Mark) *claimState {
	if mark.UID == "" && mark.Ref == cc.child.Ref || mark.UID != "" && mark.UID == cc.child.UID {
		return nil
	}
	key := mark
	if mark.UID != "" {
		key.Name = ""
	}
	cs := cc.byMark[key]
	if cs == nil {
		cs = &claimState{Claim: pendingClaim(mark), mark: mark, origin: writtenMark}
		if cc.byMark == nil {
			cc.byMark = map[object.Mark]*claimState{}
		}
		cc.byMark[key], cc.states = cs, append(cc.states, cs)
	}
	if mark.UID != "" && mark.Name != "" {
		cs.origin = ownerReference
	}
	return cs
}

// admitOwner drops the policies that don't allow the claim's owner. What isn't known about the owner is no reason to.
func (cc *childClaims) admitOwner(cs *claimState) error {
	var failed error
	cs.policies = slices.DeleteFunc(cs.policies, func(p *Policy) bool {
		allowed, err := cc.allows(p, cs)
		failed = cmp.Or(failed, err)
		return !allowed && err == nil
	})
	return failed
}

func (cc *childClaims) allows(p *Policy, cs *claimState) (bool, error) {
	if p.broken() {
		return true, nil
	}
	if cs.owner != nil && !p.owners.Matches(labels.Set(cs.owner.Labels)) {
		return false, nil
	}
	switch {
	case cs.Owner.Namespace == "":
		return true, nil
	case p.Spec.Owner.NamespaceSelector == nil:
		return cs.Owner.Namespace == cc.child.Namespace, nil
	case p.ownerNamespaces.Empty():
		return true, nil
	}
	ns, err := object.NamespaceOf(cc.cluster, cs.Owner.Namespace)
	if ns == nil {
		return !cs.stored || slices.Contains(cs.Policies, p.Name), err
	}
	return p.ownerNamespaces.Matches(labels.Set(ns.Labels)), nil
}

func (cc *childClaims) enforced(cs *claimState) bool {
	return slices.ContainsFunc(cs.policies, cc.set.enforces)
}

// some says whether an enforcing policy of the claim passes the test.
func (cc *childClaims) some(cs *claimState, test func(*Policy) bool) bool {
	return slices.ContainsFunc(cs.policies, func(p *Policy) bool { return cc.set.enforces(p) && test(p) })
}

func (cc *childClaims) policyNames(cs *claimState) []string {
	var names []string
	for _, p := range cs.policies {
		if cc.set.enforces(p) {
			names = append(names, p.Name)
		}
	}
	return names
}
