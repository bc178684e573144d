package ownership

import (
	"fmt"
	"slices"

	"belay.dev/belay/policy/object"
)

// recall applies a binding that was found on an object. Its own binding gives the claims their
// states. Another object's binding shows which of its marks were copied along with it.
func (cc *childClaims) recall(stored Binding, on *object.Object) {
	if stored.issuedFor(on) {
		cc.recallOwn(stored)
	} else {
		cc.markCopies(stored)
	}
}

// naming returns the claims whose marks name a stored claim's owner.
func (cc *childClaims) naming(claim Claim) (states []*claimState) {
	if cs := cc.byMark[object.Mark{Ref: object.Ref{Kind: claim.Owner.Kind}, UID: claim.UID}]; cs != nil && claim.UID != "" {
		states = append(states, cs)
	}
	cs := cc.byMark[object.Mark{Ref: claim.Owner}]
	if _, served := cc.set.kinds[claim.Owner.Kind]; cs == nil && !served && claim.Owner.Namespace == "" {
		// Without its CRD, nothing says that the kind was cluster-scoped.
		cs = cc.byMark[object.Mark{Ref: object.Ref{Kind: claim.Owner.Kind, Namespace: cc.child.Namespace, Name: claim.Owner.Name}}]
	}
	if cs != nil {
		states = append(states, cs)
	}
	return states
}

// recallOwn gives the claims the states that the child's own binding records. Where
// two marks name one owner, each has its own claim: a mark by name may have
// moved on to a successor. A new mark for a known owner shares the other's state.
func (cc *childClaims) recallOwn(stored Binding) {
	take := func(claim Claim, fits func(*claimState) bool) bool {
		for _, cs := range cc.naming(claim) {
			if fits(cs) {
				cs.Claim, cs.stored = claim, true
				return true
			}
		}
		return false
	}
	vacant := func(cs *claimState) bool { return !cs.stored }
	left := slices.DeleteFunc(slices.Clone(stored.Claims), func(claim Claim) bool {
		return take(claim, func(cs *claimState) bool { return vacant(cs) && slices.Equal(cc.policyNames(cs), claim.Policies) })
	})
	for _, claim := range left {
		if len(cc.naming(claim)) == 0 {
			cc.recallUnmarked(claim)
		} else if !take(claim, vacant) && claim.State.permanent() {
			take(claim, func(*claimState) bool { return true })
		}
	}
	for _, claim := range stored.Claims {
		if claim.State != Pending {
			take(claim, vacant)
		}
	}
}

// markCopies leaves unbound every new claim that another object's binding has.
func (cc *childClaims) markCopies(foreign Binding) {
	copied := copiedMarks(foreign)
	for _, cs := range cc.states {
		if !cs.stored && cs.State == Pending && copied.has(cs.mark) {
			cs.on(foundInCopy)
		}
	}
}

// ownerSet has owners by UID, and by kind and name. Namespaces are left out,
// since a mark without one means another owner in each namespace that it is copied to.
type ownerSet map[object.Mark]bool

func copiedMarks(foreign Binding) ownerSet {
	owners := ownerSet{}
	for _, claim := range foreign.Claims {
		owners[object.Mark{Ref: object.Ref{Kind: claim.Owner.Kind, Name: claim.Owner.Name}}] = true
		owners[object.Mark{UID: claim.UID}] = claim.UID != ""
	}
	return owners
}

func (s ownerSet) has(mark object.Mark) bool {
	if mark.UID != "" {
		return s[object.Mark{UID: mark.UID}]
	}
	return s[object.Mark{Ref: object.Ref{Kind: mark.Kind, Name: mark.Name}}]
}

// recallUnmarked keeps a stored claim for which no policy finds a mark, unless someone has removed the mark on purpose.
func (cc *childClaims) recallUnmarked(claim Claim) {
	cs := &claimState{Claim: claim, mark: object.Mark{Ref: claim.Owner, UID: claim.UID}, stored: true}
	uncovered := false
	for _, name := range claim.Policies {
		switch p := cc.set.Policy(name); {
		case !cc.set.hasChildKind(name, cc.child.Kind):
			uncovered = true
		case p.broken():
			// An invalid policy can't say what its marks are.
			cs.policies, cs.origin, cs.doubt = append(cs.policies, p), writtenMark, fmt.Errorf("policy %s is invalid", p.Name)
		case p.references && cc.selected && p.OwnerKind == claim.Owner.Kind && (claim.State.Binds() || claim.State == Kept):
			// The collector strips references to an owner that is being deleted.
			cs.policies = append(cs.policies, p)
		case claim.State.permanent() && cc.stillNames(p, claim):
			uncovered = true
		}
	}
	// The policy has gone or been narrowed, and may cover the mark again one day.
	if len(cs.policies) == 0 && uncovered && claim.State.permanent() {
		cs.origin = writtenMark
	}
	if len(cs.policies) > 0 || cs.marked() {
		cc.states = append(cc.states, cs)
	}
}

// stillNames says whether the child has the policy's mark, or the default one, for a claim's owner, selected or not.
func (cc *childClaims) stillNames(p *Policy, claim Claim) bool {
	defaults, _ := cc.set.defaultMarks(cc.child)
	marks, _ := cc.set.marksUnder(p, cc.child, defaults)
	return slices.ContainsFunc(slices.Concat(marks, defaults), func(mark object.Mark) bool {
		return mark.Ref == claim.Owner || mark.UID != "" && mark.UID == claim.UID
	})
}
