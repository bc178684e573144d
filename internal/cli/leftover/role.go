package leftover

import (
	"context"
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"

	"belay.dev/belay/internal/kube"
	"belay.dev/belay/policy/object"
)

// roleList is the cluster's ClusterRoles, with the bindings that refer to each.
type roleList struct {
	roles    []rbacv1.ClusterRole
	bindings map[string][]binding
	complete bool
}

func (f *Finder) clusterRoles(ctx context.Context) roleList {
	return f.roles.get(struct{}{}, func() roleList {
		kind, _ := f.client.Kind(object.KindClusterRole)
		roles, err := kube.ListJSON[rbacv1.ClusterRole](ctx, f.client, kind, "")
		if err != nil {
			f.note(object.KindClusterRole, err)
		}
		list := roleList{roles: roles, bindings: map[string][]binding{}, complete: err == nil}
		for _, kind := range []schema.GroupKind{object.KindClusterRoleBinding, object.KindRoleBinding} {
			bindings := f.bindingsOf(ctx, kind, "")
			list.complete = list.complete && bindings.err == nil
			for _, b := range bindings.byName {
				if b.RoleRef.Kind == object.KindClusterRole.Kind {
					list.bindings[b.RoleRef.Name] = append(list.bindings[b.RoleRef.Name], b)
				}
			}
		}
		return list
	})
}

// ofOperator finds a ClusterRole that was written for an operator, and that nobody holds any more.
// A role that was only never bound, such as the viewer and editor roles that operators ship for people, is no leftover.
func (f *Finder) ofOperator(ctx context.Context, o *kube.Object) *Leftover {
	if o.Kind.GroupKind != object.KindClusterRole || builtIn(o) {
		return nil
	}
	all := f.clusterRoles(ctx)
	i := slices.IndexFunc(all.roles, func(role rbacv1.ClusterRole) bool { return role.Name == o.Name })
	if !all.complete || i < 0 || all.gathers(o.Labels) {
		return nil
	}
	formerHolders, held := f.holders(ctx, all.bindings[o.Name])
	if held {
		return nil
	}
	l := &Leftover{Cause: RoleUnused, Cost: "A binding that is created later grants nothing."}
	if len(formerHolders) > 0 {
		l.Source = slices.MinFunc(formerHolders, kube.Ref.Compare)
		l.Summary, l.Evidence = l.Source.String()+" has gone", []string{"the role is bound to nobody else, and no other role gathers it"}
		return l
	}
	groups := reconciledGroups(all.roles[i].Rules)
	// An operator may ship a role that it binds itself when it starts a part, so that one counts while the operator lives.
	operatorLives := slices.ContainsFunc(all.roles, func(other rbacv1.ClusterRole) bool {
		if !slices.ContainsFunc(reconciledGroups(other.Rules), func(group string) bool { return slices.Contains(groups, group) }) {
			return false
		}
		_, held := f.holders(ctx, all.bindings[other.Name])
		return held
	})
	if len(groups) == 0 || operatorLives {
		return nil
	}
	l.Summary = "the operator of " + groups[0] + " has gone"
	l.Evidence = []string{"the role may write the status or the finalizers of that group's kinds, as an operator does", "nobody holds it, or another ClusterRole that may"}
	return l
}

// holders lists the subjects of some bindings that have gone. Held says that another may remain.
func (f *Finder) holders(ctx context.Context, bindings []binding) (gone []kube.Ref, held bool) {
	for _, b := range bindings {
		for _, s := range b.Subjects {
			account, isAccount := s.account(b.Metadata.Namespace)
			if !isAccount || !f.gone(ctx, account) {
				return nil, true
			}
			gone = append(gone, kube.RefTo(account))
		}
	}
	return gone, false
}

// gathers says whether an aggregated role takes in the rules of a role with these labels.
func (l roleList) gathers(set labels.Set) bool {
	return slices.ContainsFunc(l.roles, func(role rbacv1.ClusterRole) bool {
		return role.AggregationRule != nil && slices.ContainsFunc(role.AggregationRule.ClusterRoleSelectors, func(s metav1.LabelSelector) bool {
			selector, err := metav1.LabelSelectorAsSelector(&s)
			return err != nil || selector.Matches(set)
		})
	})
}

// reconciledGroups lists the custom API groups in which the rules allow what only a controller does.
func reconciledGroups(rules []rbacv1.PolicyRule) []string {
	var groups []string
	for _, rule := range rules {
		writes := slices.ContainsFunc(rule.Verbs, func(verb string) bool { return verb == "update" || verb == "patch" || verb == "*" })
		reconciles := slices.ContainsFunc(rule.Resources, func(r string) bool { return strings.HasSuffix(r, "/status") || strings.HasSuffix(r, "/finalizers") })
		for _, group := range rule.APIGroups {
			if writes && reconciles && strings.Contains(group, ".") && !scheme.Scheme.IsGroupRegistered(group) {
				groups = append(groups, group)
			}
		}
	}
	return groups
}
