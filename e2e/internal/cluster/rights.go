package cluster

import (
	"context"
	"fmt"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"belay.dev/belay/policy/v1alpha1"
)

// AggregateLabel, set to "true" on a ClusterRole, adds its rules to Belay's rights.
const AggregateLabel = "belay.dev/aggregate-to-belay"

// BelayAccount is the ServiceAccount that Belay runs as.
var BelayAccount = client.ObjectKey{Namespace: "belay-system", Name: "belay"}

// Grant creates or extends a ClusterRole that aggregates into Belay's, and waits until Belay has the rights.
func (c *Cluster) Grant(ctx context.Context, name string, rules ...rbacv1.PolicyRule) (*rbacv1.ClusterRole, error) {
	role := &rbacv1.ClusterRole{ObjectMeta: metav1.ObjectMeta{Name: name}}
	if _, err := controllerutil.CreateOrUpdate(ctx, c.Client, role, func() error {
		role.Labels = map[string]string{AggregateLabel: "true"}
		role.Rules = append(role.Rules, rules...)
		return nil
	}); err != nil {
		return nil, err
	}
	return role, c.awaitAllowed(ctx, BelayAccount, "", rules)
}

// RightsFor lists the rights that the documentation asks an admin to grant for
// a policy. It doesn't ask Belay's own code, so a case fails if Belay needs more.
func (c *Cluster) RightsFor(policy client.Object) ([]rbacv1.PolicyRule, error) {
	var rules []rbacv1.PolicyRule
	switch p := policy.(type) {
	case *v1alpha1.OwnershipPolicy:
		rules = append(rules, c.rule(v1alpha1.Kind{Group: p.Spec.Owner.Group, Kind: p.Spec.Owner.Kind}, "patch", "update"))
		for _, kind := range p.Spec.Children.Kinds {
			rules = append(rules, c.rule(kind, "patch", "update", "delete"))
			if kind.Group == rbacv1.GroupName {
				rules = append(rules, rbacv1.PolicyRule{APIGroups: []string{rbacv1.GroupName}, Resources: rolesBehind[kind.Kind], Verbs: []string{verbFor[kind.Kind]}})
			}
		}
	case *v1alpha1.TeardownPolicy:
		if p.Spec.Scope == v1alpha1.ScopeHelmRelease {
			return impersonation, nil
		}
	case *v1alpha1.RecoveryPolicy:
		rules = append(rules, Rule("", "persistentvolumes", "patch", "create"))
	default:
		if !IsPolicy(policy) {
			return nil, fmt.Errorf("%T is not a policy", policy)
		}
	}
	return rules, nil
}

var impersonation = []rbacv1.PolicyRule{
	Rule("", "users", "impersonate"), Rule("", "groups", "impersonate"), Rule("", "serviceaccounts", "impersonate"), Rule("authentication.k8s.io", "*", "impersonate"),
}

var (
	rolesBehind = map[string][]string{
		"Role": {"roles"}, "ClusterRole": {"clusterroles"},
		"RoleBinding": {"roles", "clusterroles"}, "ClusterRoleBinding": {"clusterroles"},
	}
	verbFor = map[string]string{"Role": "escalate", "ClusterRole": "escalate", "RoleBinding": "bind", "ClusterRoleBinding": "bind"}
)

func (c *Cluster) rule(kind v1alpha1.Kind, verbs ...string) rbacv1.PolicyRule {
	if mapping, err := c.Client.RESTMapper().RESTMapping(kind.GroupKind()); err == nil {
		return Rule(kind.Group, mapping.Resource.Resource, verbs...)
	}
	return Rule(kind.Group, guessResource(kind.GroupKind()), verbs...)
}

func guessResource(kind schema.GroupKind) string {
	plural, _ := meta.UnsafeGuessKindToResource(kind.WithVersion(""))
	return plural.Resource
}
