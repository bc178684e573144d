package ownership

import (
	"iter"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"belay.dev/belay/policy/object"
	"belay.dev/belay/policy/v1alpha1"
)

// ClaimBy finds an owner's claim among a child's.
func ClaimBy(owner *object.Object, claims []Claim) (Claim, bool) {
	for _, claim := range claims {
		pendingByName := claim.UID == "" && claim.Owner == owner.Ref
		if claim.UID == owner.UID || pendingByName {
			return claim, true
		}
	}
	return Claim{}, false
}

// HasLivingOwner says, without reading all its claims, that a shared child stays.
func (s *Set) HasLivingOwner(child *object.Object, c object.Cluster) bool {
	for owner := range s.boundOwners(child, c) {
		if !owner.Terminating() {
			return true
		}
	}
	return false
}

// boundOwners yields the cached owners that a child's labels name.
func (s *Set) boundOwners(child *object.Object, c object.Cluster) iter.Seq[*object.Object] {
	return func(yield func(*object.Object) bool) {
		for key := range child.Labels {
			uid, ok := strings.CutPrefix(key, v1alpha1.LabelOwnerPrefix)
			if !ok {
				continue
			}
			for _, p := range s.byChild[child.Kind] {
				if owner := c.Cached(object.Mark{Ref: object.Ref{Kind: p.OwnerKind}, UID: types.UID(uid)}); owner != nil {
					if !yield(owner) {
						return
					}
					break
				}
			}
		}
	}
}

// HasUnknownChildren says whether an owner of that kind may have children that the index can't list.
func (s *Set) HasUnknownChildren(owner schema.GroupKind, index Index) bool {
	return slices.ContainsFunc(s.byOwner[owner], func(p *Policy) bool {
		return s.guards(p) && slices.ContainsFunc(p.ChildKinds, func(kind schema.GroupKind) bool {
			_, served := s.kinds[kind]
			return served && index.Problem(kind) != nil
		})
	})
}
