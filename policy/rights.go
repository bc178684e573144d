package policy

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Right is a permission that Belay needs for a policy, beside reading.
type Right struct {
	Resource schema.GroupResource
	Verb     string
}

// Rights lists what to grant for the set's policies: what they need in order to be enforced,
// and update wherever they patch, which makes the removal of a last finalizer safe.
// The name of a resource is guessed where its kind is not served.
func (s *Set) Rights() []Right {
	var rights []Right
	for _, p := range s.Ownership {
		for _, kind := range p.Kinds() {
			rights = append(rights, s.OwnershipRights(p, kind)...)
		}
	}
	for _, right := range rights {
		if right.Verb == "patch" {
			rights = append(rights, Right{right.Resource, "update"})
		}
	}
	for _, p := range s.Teardowns {
		rights = append(rights, s.TeardownRights(p)...)
	}
	slices.SortFunc(rights, func(a, b Right) int {
		return cmp.Or(cmp.Compare(a.Resource.Group, b.Resource.Group), cmp.Compare(a.Resource.Resource, b.Resource.Resource), cmp.Compare(a.Verb, b.Verb))
	})
	return slices.Compact(rights)
}

// OwnershipRights lists what a policy needs on one of its kinds.
func (s *Set) OwnershipRights(p *Ownership, kind schema.GroupKind) []Right {
	resource := s.kinds.resource(kind)
	if !slices.Contains(p.ChildKinds, kind) {
		if grantsAccess(kind) || kind == kindPod {
			return nil
		}
		return []Right{{resource, "patch"}}
	}
	rights := []Right{{resource, "patch"}, {resource, "delete"}}
	if kind.Group != rbacGroup {
		return rights
	}
	// Kubernetes takes a change to the labels of RBAC objects for a possible escalation.
	roles, clusterRoles := schema.GroupResource{Group: rbacGroup, Resource: "roles"}, schema.GroupResource{Group: rbacGroup, Resource: "clusterroles"}
	switch kind.Kind {
	case "RoleBinding":
		return append(rights, Right{roles, "bind"}, Right{clusterRoles, "bind"})
	case "ClusterRoleBinding":
		return append(rights, Right{clusterRoles, "bind"})
	}
	return append(rights, Right{resource, "escalate"})
}

// TeardownRights lists what a policy needs to delete the unheld objects of the kinds that it holds.
func (s *Set) TeardownRights(p *TeardownPolicy) []Right {
	var rights []Right
	for _, kind := range p.sweeps() {
		rights = append(rights, Right{s.kinds.resource(kind), "delete"})
	}
	return rights
}
