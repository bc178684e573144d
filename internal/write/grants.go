package write

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"belay.dev/belay/internal/kube"
	"belay.dev/belay/internal/write/change"
	"belay.dev/belay/policy/object"
	"belay.dev/belay/policy/v1alpha1"
)

// This file has the operations of [Changes] that give rights and take them away again.

// grant has the fields of a role, or of a binding.
type grant struct {
	Rules    []rbacv1.PolicyRule `json:"rules,omitempty"`
	RoleRef  *rbacv1.RoleRef     `json:"roleRef,omitempty"`
	Subjects []rbacv1.Subject    `json:"subjects,omitempty"`
}

// rbacTarget names a Role or a RoleBinding or, with no namespace, its cluster-wide twin.
func rbacTarget(kind schema.GroupKind, namespace, name string) change.Target {
	if namespace == "" {
		kind.Kind = "Cluster" + kind.Kind
	}
	return change.BuiltIn(kube.RefTo(object.Ref{Kind: kind, Namespace: namespace, Name: name}), "")
}

func (c *Changes) createAccount(ctx context.Context, op change.CreateAccount) error {
	_, err := c.create(ctx, change.BuiltIn(kube.Ref{Kind: rbacv1.ServiceAccountKind, Namespace: op.Namespace, Name: op.Name}, ""), object.Content{})
	if apierrors.IsAlreadyExists(err) {
		return nil
	}
	return err
}

func (c *Changes) createRole(ctx context.Context, op change.CreateRole) error {
	rule := rbacv1.PolicyRule{Verbs: op.Verbs, APIGroups: []string{op.Resource.Group}, Resources: []string{op.Resource.Resource}}
	if op.WithStatus {
		rule.Resources = append(rule.Resources, op.Resource.Resource+"/status")
	}
	return c.createGrant(ctx, rbacTarget(object.KindRole, op.Namespace, op.Name), grant{Rules: []rbacv1.PolicyRule{rule}})
}

func (c *Changes) createBinding(ctx context.Context, op change.CreateBinding) error {
	return c.createGrant(ctx, rbacTarget(object.KindRoleBinding, op.Namespace, op.Name), grant{
		RoleRef:  &rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: rbacTarget(object.KindRole, op.Namespace, op.Name).Kind.Kind, Name: op.Name},
		Subjects: []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: op.Account.Namespace, Name: op.Account.Name}},
	})
}

// createGrant takes over an equal object, which a run that was killed has left. Any other of
// that name is someone else's: binding to it could grant anything, and revoking it could break anything.
func (c *Changes) createGrant(ctx context.Context, t change.Target, wanted grant) error {
	fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(&wanted)
	if err != nil {
		return err
	}
	// The grant makes itself part of an operator's support, and protection must not keep it from being revoked.
	if err := unstructured.SetNestedField(fields, "true", "metadata", "labels", v1alpha1.LabelAllowDelete); err != nil {
		return err
	}
	stored, err := c.create(ctx, t, fields)
	if apierrors.IsAlreadyExists(err) {
		stored, err = c.equalGrant(ctx, t, wanted)
	}
	if err != nil {
		return err
	}
	c.created[t.Ref] = stored.GetUID()
	return nil
}

func (c *Changes) equalGrant(ctx context.Context, t change.Target, wanted grant) (*unstructured.Unstructured, error) {
	stored, err := c.api.GetWhole(ctx, t.Resource, t.Namespace, t.Name)
	if err != nil {
		return nil, err
	}
	var existing grant
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(stored.Object, &existing); err != nil {
		return nil, err
	}
	if !equality.Semantic.DeepEqual(existing, wanted) {
		return nil, fmt.Errorf("%s exists already, and grants something else", t.Ref)
	}
	return stored, nil
}

func (c *Changes) create(ctx context.Context, t change.Target, fields object.Content) (stored *unstructured.Unstructured, err error) {
	o := &unstructured.Unstructured{Object: fields}
	o.SetGroupVersionKind(t.Kind.WithVersion(corev1.SchemeGroupVersion.Version))
	o.SetName(t.Name)
	err = c.request(ctx, func(ctx context.Context) (err error) {
		stored, err = c.api.Dynamic.Resource(t.Resource).Namespace(t.Namespace).Create(ctx, o, metav1.CreateOptions{FieldManager: FieldManager})
		return err
	})
	return stored, err
}

// revoke tries the role even if the binding can't be deleted, since either ends the grant.
func (c *Changes) revoke(ctx context.Context, op change.Revoke) error {
	var failures []error
	for _, kind := range []schema.GroupKind{object.KindRoleBinding, object.KindRole} {
		t := rbacTarget(kind, op.Namespace, op.Name)
		if uid, ours := c.created[t.Ref]; ours {
			failures = append(failures, c.DeleteRequested(ctx, t.Resource, &object.Object{Ref: t.Ref, UID: uid}))
		}
	}
	return errors.Join(failures...)
}
