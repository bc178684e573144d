package why

import (
	"cmp"
	"context"
	"slices"

	rbacv1 "k8s.io/api/rbac/v1"

	"belay.dev/belay/internal/kube"
	"belay.dev/belay/policy/v1alpha1"
)

// grants holds the cluster's ServiceAccounts and the roles that are bound to each.
type grants struct {
	accounts []account
	bound    map[account][]boundRole
	// err is the first failure to read them.
	err error
}

// boundRole is a role's rules, in force in one namespace or with an empty name in all.
type boundRole struct {
	namespace string
	rules     []rbacv1.PolicyRule
}

// naming lists the account's roles that were written for this kind and allow one
// of the verbs. A role that covers every API group says nothing about its holder.
func (g *grants) naming(a account, kind kube.Kind, verbs ...string) []boundRole {
	return filter(g.bound[a], func(role boundRole) bool {
		return slices.ContainsFunc(role.rules, func(r rbacv1.PolicyRule) bool {
			return slices.Contains(r.APIGroups, kind.Group) && covers(r.Resources, kind.Plural) &&
				slices.ContainsFunc(verbs, func(verb string) bool { return covers(r.Verbs, verb) })
		})
	})
}

// isBelay recognises Belay's own account, whose roles name the kinds of other operators.
func (g *grants) isBelay(a account) bool {
	return slices.ContainsFunc(g.bound[a], func(role boundRole) bool {
		return slices.ContainsFunc(role.rules, func(r rbacv1.PolicyRule) bool {
			return slices.Contains(r.APIGroups, v1alpha1.GroupVersion.Group) && slices.Contains(r.Resources, kube.OwnershipPolicies.Resource+"/status")
		})
	})
}

// userRoles gather rules from every operator, for people's use.
var userRoles = []string{"admin", "edit", "view"}

func (x *Examiner) readGrants(ctx context.Context) *grants {
	type rbacObject struct {
		Metadata identity
		Rules    []rbacv1.PolicyRule
		RoleRef  rbacv1.RoleRef
		Subjects []rbacv1.Subject
	}
	return x.grants.get(func() *grants {
		g := &grants{bound: map[account][]boundRole{}}
		list := func(group string, kinds ...string) (all []rbacObject) {
			for _, kind := range kinds {
				objects, err := listWhole[rbacObject](ctx, x, group, kind, "")
				all, g.err = append(all, objects...), cmp.Or(g.err, err)
			}
			return all
		}
		for _, a := range list("", "ServiceAccount") {
			if a.Metadata.Name != "default" {
				g.accounts = append(g.accounts, account{a.Metadata.Namespace, a.Metadata.Name})
			}
		}
		roles := map[identity][]rbacv1.PolicyRule{}
		for _, role := range list(rbacv1.GroupName, "ClusterRole", "Role") {
			if role.Metadata.Namespace != "" || !slices.Contains(userRoles, role.Metadata.Name) {
				roles[role.Metadata] = role.Rules
			}
		}
		for _, binding := range list(rbacv1.GroupName, "ClusterRoleBinding", "RoleBinding") {
			role := identity{Name: binding.RoleRef.Name}
			if binding.RoleRef.Kind == "Role" {
				role.Namespace = binding.Metadata.Namespace
			}
			for _, s := range binding.Subjects {
				if s.Kind == rbacv1.ServiceAccountKind {
					a := account{cmp.Or(s.Namespace, binding.Metadata.Namespace), s.Name}
					g.bound[a] = append(g.bound[a], boundRole{binding.Metadata.Namespace, roles[role]})
				}
			}
		}
		return g
	})
}
