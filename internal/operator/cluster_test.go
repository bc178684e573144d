package operator

import (
	"context"
	"errors"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"belay.dev/belay/policy/object"
)

// inMemory is a Source of the given objects. Whatever a Pod names exists, unless its name is "absent".
type inMemory struct {
	records  []*Record
	manager  string
	rbacErr  error
	observed Observations
}

func clusterOf(parts ...[]runtime.Object) *inMemory {
	c := &inMemory{}
	for _, objects := range parts {
		for _, o := range objects {
			r := NewRecord(o)
			r.UID = types.UID(r.String())
			c.records = append(c.records, r)
		}
	}
	return c
}

func (c *inMemory) ofKinds(kinds ...schema.GroupKind) (records []*Record) {
	for _, kind := range kinds {
		records = append(records, filter(c.records, func(r *Record) bool { return r.Kind == kind })...)
	}
	return records
}

func (c *inMemory) Resource(kind schema.GroupKind) schema.GroupResource {
	return object.Resource(nil, kind)
}

func (c *inMemory) Workloads(context.Context) ([]*Record, error) {
	return c.ofKinds(workloadKinds...), nil
}

func (c *inMemory) Nearby(context.Context, string) []*Record    { return nil }
func (c *inMemory) Accounts(context.Context) ([]Account, error) { return nil, nil }

func (c *inMemory) Pods(_ context.Context, a Account) ([]*Record, error) {
	return filter(c.ofKinds(object.KindPod), func(r *Record) bool { return r.Template.Account == a }), nil
}

func (c *inMemory) RBAC(context.Context) (*RBAC, error) {
	if c.rbacErr != nil {
		return NewRBAC(nil), c.rbacErr
	}
	return NewRBAC(c.ofKinds(rbacKinds...)), nil
}

func (c *inMemory) Allowed(context.Context, Account, Request) (bool, error) {
	return false, errors.ErrUnsupported
}

func (c *inMemory) FieldManager(context.Context, *object.Object, string) (string, error) {
	return c.manager, nil
}

func (c *inMemory) Workload(_ context.Context, o *object.Object) (*Record, error) {
	return filter(c.records, func(r *Record) bool { return r.Ref == o.Ref })[0], nil
}

func (c *inMemory) List(_ context.Context, kind schema.GroupKind, namespace string) ([]*Record, error) {
	return filter(c.ofKinds(kind), func(r *Record) bool { return r.Namespace == namespace }), nil
}

func (c *inMemory) Find(_ context.Context, ref object.Ref) (*object.Object, error) {
	if ref.Name == "absent" {
		return nil, nil
	}
	return &object.Object{Ref: ref, UID: types.UID(ref.String())}, nil
}

func (c *inMemory) Observations(context.Context) Observations { return c.observed }
func (c *inMemory) Recalled() Source                          { return c }

// named reads [NAMESPACE/]NAME.
func named(text string) metav1.ObjectMeta {
	if namespace, name, namespaced := strings.Cut(text, "/"); namespaced {
		return metav1.ObjectMeta{Namespace: namespace, Name: name}
	}
	return metav1.ObjectMeta{Name: text}
}

// podsOf takes each container as "NAME IMAGE [COMMAND...]".
func podsOf(account string, containers ...string) corev1.PodTemplateSpec {
	spec := corev1.PodSpec{ServiceAccountName: account}
	for _, c := range containers {
		words := strings.Fields(c)
		spec.Containers = append(spec.Containers, corev1.Container{Name: words[0], Image: "registry.invalid:5000/" + words[1] + ":v1", Command: words[2:]})
	}
	return corev1.PodTemplateSpec{Spec: spec}
}

func deployment(name, account string, containers ...string) *appsv1.Deployment {
	return &appsv1.Deployment{ObjectMeta: named(name), Spec: appsv1.DeploymentSpec{Template: podsOf(account, containers...)}}
}

// rule takes comma-separated lists.
func rule(groups, resources, verbs string) rbacv1.PolicyRule {
	return rbacv1.PolicyRule{APIGroups: strings.Split(groups, ","), Resources: strings.Split(resources, ","), Verbs: strings.Split(verbs, ",")}
}

var everything = rule("*", "*", "*")

func accountSubject(account string) rbacv1.Subject {
	m := named(account)
	return rbacv1.Subject{Kind: rbacv1.ServiceAccountKind, Namespace: m.Namespace, Name: m.Name}
}

// bind binds a ClusterRole, in the binding's namespace if it has one.
func bind(name, role string, subjects ...rbacv1.Subject) runtime.Object {
	ref := rbacv1.RoleRef{Kind: "ClusterRole", Name: role}
	if m := named(name); m.Namespace != "" {
		return &rbacv1.RoleBinding{ObjectMeta: m, RoleRef: ref, Subjects: subjects}
	}
	return &rbacv1.ClusterRoleBinding{ObjectMeta: named(name), RoleRef: ref, Subjects: subjects}
}

// granted gives a subject rules in one namespace, or in all.
func granted(s rbacv1.Subject, namespace string, rules ...rbacv1.PolicyRule) []runtime.Object {
	name := s.Namespace + "." + s.Name + "." + namespace
	return []runtime.Object{
		&rbacv1.ClusterRole{ObjectMeta: named(name), Rules: rules},
		bind(strings.TrimPrefix(namespace+"/"+name, "/"), name, s),
	}
}

// installed is a Deployment with an account of its own name, which has the rules in a namespace or in all.
func installed(name, container, namespace string, rules ...rbacv1.PolicyRule) []runtime.Object {
	return append(granted(accountSubject(name), namespace, rules...), deployment(name, named(name).Name, strings.Split(container, ";")...))
}

func labelled(key, value string, all []runtime.Object) []runtime.Object {
	for _, o := range all {
		o.(metav1.Object).SetLabels(map[string]string{key: value})
	}
	return all
}

func objects(all ...runtime.Object) []runtime.Object { return all }
