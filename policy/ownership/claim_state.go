package ownership

import (
	"fmt"
	"time"

	"belay.dev/belay/policy/object"
)

// claimState is a claim while it is being decided.
type claimState struct {
	// Claim is what the binding will record. Only the method on changes its State.
	Claim
	// stored says that the claim was read from the child's binding.
	stored bool
	// mark is how the child names the owner. Once the mark is gone, it is made from the stored claim.
	mark   object.Mark
	origin origin
	// policies are those that cover the claim, in Audit mode too. With none, the claim only keeps the child.
	policies []*Policy

	// owner is the owner's latest known state, or nil.
	owner   *object.Object
	outcome outcome
	// due is when a scheduled claim ends. It is zero while the owner still exists.
	due time.Time
	// doubt is why the claim can't be evaluated, and so can't take its child along.
	doubt error
}

// origin says what names a claim's owner on the child.
type origin int

const (
	// bindingOnly: the mark has gone, and only the stored binding remembers the owner.
	bindingOnly origin = iota
	// writtenMark: an annotation, a label or the child's name.
	writtenMark
	// ownerReference: a native reference, which the garbage collector reads too.
	ownerReference
)

// outcome says what one decision has found out about a claim.
type outcome int

const (
	// unaffected: nobody is deleting the owner, and no prune is due.
	unaffected outcome = iota
	// ownerGoing: the owner's deletion has begun, but doesn't take the child, at least not yet.
	ownerGoing
	// afterOwner: the claim is scheduled, and not yet due.
	afterOwner
	// endsByDeletion: the claim ends now, because its owner was deleted.
	endsByDeletion
	// endsByPrune: the claim ends now, by a prune or at a person's request.
	endsByPrune
)

func pendingClaim(mark object.Mark) Claim {
	return Claim{Owner: mark.Ref, UID: mark.UID, State: Pending}
}

func (cs *claimState) marked() bool { return cs.origin != bindingOnly }

func (cs *claimState) ending() bool { return cs.outcome == endsByDeletion || cs.outcome == endsByPrune }

func (cs *claimState) ownerDeleted() bool {
	return cs.outcome != unaffected && cs.outcome != endsByPrune
}

// on moves the claim as the transitions table says, and clears what only the old state recorded.
// An event that the table doesn't have is a fault in Belay, which must not cost the child.
func (cs *claimState) on(e event) {
	next, ok := transitions[cs.State][e]
	if !ok {
		cs.doubt = fmt.Errorf("the claim by %s is %s, where %q can't happen; this is a fault in Belay", cs.mark, cs.State, e)
		return
	}
	cs.Claim = Claim{Policies: cs.Policies, Owner: cs.Owner, UID: cs.UID, State: next}
}

// bind ties the claim to this very owner.
func (cs *claimState) bind(owner *object.Object) {
	cs.on(ownerFound)
	cs.owner, cs.Owner, cs.UID = owner, owner.Ref, owner.UID
}

// unbind forgets an owner that the child was never there for.
func (cs *claimState) unbind() {
	cs.on(restored)
	cs.owner, cs.Owner, cs.UID = nil, cs.mark.Ref, cs.mark.UID
	if !cs.marked() {
		cs.policies = nil
	}
}

// names says whether the object is one that the claim's mark could mean.
func (cs *claimState) names(o *object.Object) bool {
	return o != nil && (cs.mark.UID == "" || cs.mark.UID == o.UID)
}
