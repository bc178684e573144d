package cluster

import (
	"context"
	"fmt"

	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Rule is an RBAC rule for one resource.
func Rule(group, resource string, verbs ...string) rbacv1.PolicyRule {
	return rbacv1.PolicyRule{APIGroups: []string{group}, Resources: []string{resource}, Verbs: verbs}
}

// AsServiceAccount connects with a real token of that ServiceAccount, which it creates if need be.
func (c *Cluster) AsServiceAccount(ctx context.Context, account client.ObjectKey) (*Cluster, error) {
	obj := &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: account.Namespace, Name: account.Name}}
	if err := client.IgnoreAlreadyExists(c.Client.Create(ctx, obj)); err != nil {
		return nil, err
	}
	request := &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{ExpirationSeconds: new(int64(30 * 24 * 3600))}}
	if err := c.Client.SubResource("token").Create(ctx, obj, request); err != nil {
		return nil, err
	}
	config := rest.AnonymousClientConfig(c.Config)
	config.BearerToken = request.Status.Token
	return ForConfig(config)
}

// Bind gives a ServiceAccount rules through a Role and RoleBinding of that name
// in namespace, or cluster-wide if namespace is empty. It waits until they are
// in force, and returns the role and the binding.
func (c *Cluster) Bind(ctx context.Context, account client.ObjectKey, namespace, name string, rules ...rbacv1.PolicyRule) (role, binding client.Object, err error) {
	meta := metav1.ObjectMeta{Namespace: namespace, Name: name}
	subjects := []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: account.Namespace, Name: account.Name}}
	if namespace == "" {
		role = &rbacv1.ClusterRole{ObjectMeta: meta, Rules: rules}
		binding = &rbacv1.ClusterRoleBinding{ObjectMeta: meta, Subjects: subjects, RoleRef: rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "ClusterRole", Name: name}}
	} else {
		role = &rbacv1.Role{ObjectMeta: meta, Rules: rules}
		binding = &rbacv1.RoleBinding{ObjectMeta: meta, Subjects: subjects, RoleRef: rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "Role", Name: name}}
	}
	for _, obj := range []client.Object{role, binding} {
		if err := c.Client.Create(ctx, obj); err != nil {
			return nil, nil, err
		}
	}
	return role, binding, c.awaitAllowed(ctx, account, namespace, rules)
}

// awaitAllowed waits for the authorizer, which reads RBAC from a cache. Rules
// arrive there together, so one verb of each stands for the rest.
func (c *Cluster) awaitAllowed(ctx context.Context, account client.ObjectKey, namespace string, rules []rbacv1.PolicyRule) error {
	for _, rule := range rules {
		if len(rule.Resources) == 0 {
			continue
		}
		attributes := authorizationv1.ResourceAttributes{Namespace: namespace, Group: rule.APIGroups[0], Resource: rule.Resources[0], Verb: rule.Verbs[len(rule.Verbs)-1]}
		if len(rule.ResourceNames) > 0 {
			attributes.Name = rule.ResourceNames[0]
		}
		if err := Await(ctx, func(ctx context.Context) error {
			review := &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
				User: "system:serviceaccount:" + account.Namespace + ":" + account.Name, ResourceAttributes: &attributes,
			}}
			if err := c.Client.Create(ctx, review); err != nil || review.Status.Allowed {
				return err
			}
			return fmt.Errorf("%s may not %s %s", account, attributes.Verb, attributes.Resource)
		}); err != nil {
			return err
		}
	}
	return nil
}
