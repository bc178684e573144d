package policy

import (
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"belay.dev/belay/policy/internal/ownership"
	"belay.dev/belay/policy/v1alpha1"
)

// Ownership is a compiled OwnershipPolicy.
type Ownership = ownership.Policy

// ValidateOwnership lists what is wrong with a policy, by field. It needs no
// cluster, and reads an unset field as its default.
func ValidateOwnership(p *v1alpha1.OwnershipPolicy) field.ErrorList {
	return ownership.Compile(p).Errors
}

// Policy returns the OwnershipPolicy of that name, or nil.
func (s *Set) Policy(name string) *Ownership { return s.ownership.Policy(name) }

// ChildKinds lists the kinds of every policy's children.
func (s *Set) ChildKinds() []schema.GroupKind { return s.ownership.ChildKinds() }

// AsChild lists the policies that name the kind among their children.
func (s *Set) AsChild(kind schema.GroupKind) []*Ownership { return s.ownership.AsChild(kind) }

// AsOwner lists the policies that name the kind as their owner.
func (s *Set) AsOwner(kind schema.GroupKind) []*Ownership { return s.ownership.AsOwner(kind) }

// InForce says whether objects of the kind may be stamped and deleted: a
// policy's status records it, so Belay may write it and will find the stamps again.
func (s *Set) InForce(kind schema.GroupKind) bool { return s.ownership.InForce(kind) }

// OwnershipRights lists what a policy needs on one of its kinds.
func (s *Set) OwnershipRights(p *Ownership, kind schema.GroupKind) []Right {
	return s.ownership.Rights(p, kind)
}
