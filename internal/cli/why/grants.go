package why

import (
	"cmp"
	"context"
	"slices"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"belay.dev/belay/internal/kube"
)

// grants holds the cluster's ServiceAccounts and the rules bound to each. It
// only feeds a guess, so what can't be read is left out without a note.
type grants struct {
	accounts []account
	rules    map[account][]rbacv1.PolicyRule
}

// names says that a role was written for this kind, not merely that it covers it.
func (g *grants) names(a account, kind kube.Kind) bool {
	return slices.ContainsFunc(g.rules[a], func(r rbacv1.PolicyRule) bool {
		return slices.Contains(r.APIGroups, kind.Group) && covers(r.Resources, kind.Plural) && (covers(r.Verbs, "update") || covers(r.Verbs, "patch"))
	})
}

func (q *inquiry) readGrants(ctx context.Context) *grants {
	return q.grants.get(struct{}{}, func() *grants {
		g := &grants{rules: map[account][]rbacv1.PolicyRule{}}
		if list, err := q.client.Typed.CoreV1().ServiceAccounts("").List(ctx, metav1.ListOptions{}); err == nil {
			for _, a := range list.Items {
				if a.Name != "default" {
					g.accounts = append(g.accounts, account{a.Namespace, a.Name})
				}
			}
		}
		rbac, roles := q.client.Typed.RbacV1(), map[kube.Ref][]rbacv1.PolicyRule{}
		if list, err := rbac.ClusterRoles().List(ctx, metav1.ListOptions{}); err == nil {
			for _, r := range list.Items {
				// admin and edit gather the rules of every operator.
				if r.AggregationRule == nil {
					roles[kube.Ref{Name: r.Name}] = r.Rules
				}
			}
		}
		if list, err := rbac.Roles("").List(ctx, metav1.ListOptions{}); err == nil {
			for _, r := range list.Items {
				roles[kube.Ref{Namespace: r.Namespace, Name: r.Name}] = r.Rules
			}
		}
		bind := func(namespace string, ref rbacv1.RoleRef, subjects []rbacv1.Subject) {
			role := kube.Ref{Name: ref.Name}
			if ref.Kind == "Role" {
				role.Namespace = namespace
			}
			for _, s := range subjects {
				if s.Kind == rbacv1.ServiceAccountKind {
					a := account{cmp.Or(s.Namespace, namespace), s.Name}
					g.rules[a] = append(g.rules[a], roles[role]...)
				}
			}
		}
		if list, err := rbac.ClusterRoleBindings().List(ctx, metav1.ListOptions{}); err == nil {
			for _, b := range list.Items {
				bind("", b.RoleRef, b.Subjects)
			}
		}
		if list, err := rbac.RoleBindings("").List(ctx, metav1.ListOptions{}); err == nil {
			for _, b := range list.Items {
				bind(b.Namespace, b.RoleRef, b.Subjects)
			}
		}
		return g
	})
}
