package policy

import "belay.dev/belay/policy/internal/ownership"

// What Belay stores on a child.
type (
	// Binding is the content of the belay.dev/bindings annotation.
	Binding = ownership.Binding
	// Claim is what ties a child to one owner.
	Claim = ownership.Claim
	// State is the state of a claim.
	State = ownership.State
)

// The states of a claim.
const (
	// Bound: tied by UID to an owner that Belay has seen.
	Bound = ownership.Bound
	// Scheduled: the owner's deletion is confirmed, and the child goes after the owner has.
	Scheduled = ownership.Scheduled
	// Pending: the owner has not been seen.
	Pending = ownership.Pending
	// Copied: the claim arrived inside another object's binding.
	Copied = ownership.Copied
	// Ended: the owner was deleted, and something else kept the child.
	Ended = ownership.Ended
	// Kept: the owner was deleted, and asked that its children stay.
	Kept = ownership.Kept
	// Orphaned: the owner vanished unseen, or went with its CRD.
	Orphaned = ownership.Orphaned
	// Pruned: keepWhile turned false, and something else kept the child.
	Pruned = ownership.Pruned
	// Contested: the child was created again after a prune.
	Contested = ownership.Contested
	// Unreadable is the state of a child with a mark, a binding or an expression that can't be evaluated.
	Unreadable = ownership.Unreadable
)

// MaxOwners is how many owners one child may name.
const MaxOwners = ownership.MaxOwners

// ReadBinding returns an object's binding, which is empty if it has none or it can't be read.
func ReadBinding(o *Object) (Binding, error) { return ownership.ReadBinding(o) }

// CarriesCopy says whether the object has a binding that was issued for another object.
func CarriesCopy(o *Object) bool { return ownership.CarriesCopy(o) }

// HasOwnStamps says whether the object has stamps that are Belay's to remove, and not merely copies of another's.
func HasOwnStamps(o *Object) bool { return ownership.HasOwnStamps(o) }

// Unstamped returns the object without a child's stamps. If they were all that
// kept it from a later cascade, it gets the keep annotation.
func Unstamped(o *Object) *Object { return ownership.Unstamped(o) }

// Marks lists every owner that a child names or is bound to, without asking
// whether a policy selects the two. It is what an index of children needs.
func (s *Set) Marks(child *Object) []Mark { return s.ownership.Marks(child) }

// Concerns says whether an object has a stamp or may have a mark, readable or
// not. [Set.Decide] leaves any other object as it is.
func (s *Set) Concerns(o *Object) bool { return s.ownership.Concerns(o) }

// Finalizable says whether the object may carry a finalizer of Belay's.
func (s *Set) Finalizable(o *Object) bool { return s.ownership.Finalizable(o) }

// Admit returns a child as it should be stored, and warnings for whoever wrote
// it. Old is nil on a create. It binds and drops claims but never ends one,
// and what it can't find out it leaves to [Set.Decide].
func (s *Set) Admit(old, child *Object, c Cluster) (*Object, []string) {
	return s.ownership.Admit(old, child, c)
}
