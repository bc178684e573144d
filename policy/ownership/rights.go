package ownership

import (
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"belay.dev/belay/policy/object"
)

// Rights lists what a policy needs on one of its kinds.
func (s *Set) Rights(p *Policy, kind schema.GroupKind) []object.Right {
	resource := object.Resource(s.kinds, kind)
	if !slices.Contains(p.ChildKinds, kind) {
		if object.GrantsAccess(kind) || kind == object.KindPod {
			return nil
		}
		return []object.Right{{Resource: resource, Verb: "patch"}}
	}
	rights := []object.Right{{Resource: resource, Verb: "patch"}, {Resource: resource, Verb: "delete"}}
	if kind.Group != object.RBACGroup {
		return rights
	}
	// Kubernetes takes a change to the labels of RBAC objects for a possible escalation.
	roles, clusterRoles := schema.GroupResource{Group: object.RBACGroup, Resource: "roles"}, schema.GroupResource{Group: object.RBACGroup, Resource: "clusterroles"}
	switch kind.Kind {
	case "RoleBinding":
		return append(rights, object.Right{Resource: roles, Verb: "bind"}, object.Right{Resource: clusterRoles, Verb: "bind"})
	case "ClusterRoleBinding":
		return append(rights, object.Right{Resource: clusterRoles, Verb: "bind"})
	}
	return append(rights, object.Right{Resource: resource, Verb: "escalate"})
}
