package service

import (
	"context"
	"io/fs"
	"os"
	"path/filepath"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	flowcontrolv1 "k8s.io/api/flowcontrol/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"belay.dev/belay/config/crd"
	"belay.dev/belay/e2e/internal/cluster"
	"belay.dev/belay/e2e/internal/programs"
)

// retainedRole is the ClusterRole in which Belay keeps the rights that it needs to remove its stamps.
const retainedRole = "belay-retained"

// CRDs returns Belay's CustomResourceDefinitions.
func CRDs() ([]*apiextensionsv1.CustomResourceDefinition, error) { return ReadCRDs(crd.Files) }

// ReadCRDs reads the definitions in a folder such as config/crd.
func ReadCRDs(folder fs.FS) ([]*apiextensionsv1.CustomResourceDefinition, error) {
	names, err := fs.Glob(folder, "*.yaml")
	if err != nil {
		return nil, err
	}
	crds := make([]*apiextensionsv1.CustomResourceDefinition, len(names))
	for i, name := range names {
		manifest, err := fs.ReadFile(folder, name)
		if err != nil {
			return nil, err
		}
		if err := yaml.Unmarshal(manifest, &crds[i]); err != nil {
			return nil, err
		}
	}
	return crds, nil
}

// Install does what the chart does, short of running anything: the CRDs, the
// namespace, the ServiceAccount, its rights and its priority level. With local it
// leaves the CRDs to Belay. It can be repeated, and returns a connection as Belay.
func Install(ctx context.Context, admin *cluster.Cluster, local bool) (*cluster.Cluster, error) {
	crds, err := CRDs()
	if err != nil {
		return nil, err
	}
	rules := baseRules(crds)
	if local {
		own := cluster.Rule(apiextensionsv1.GroupName, "customresourcedefinitions", "create", "patch")
		for _, crd := range crds {
			own.ResourceNames = append(own.ResourceNames, crd.Name)
		}
		rules = append(rules, own)
	} else if err := admin.InstallCRDs(ctx, crds...); err != nil {
		return nil, err
	}

	if err := installPriorityLevel(ctx, admin); err != nil {
		return nil, err
	}
	account := cluster.BelayAccount
	aggregated := metav1.ObjectMeta{Name: "belay-policies"}
	for _, obj := range []client.Object{
		&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: account.Namespace}},
		&rbacv1.ClusterRole{ObjectMeta: aggregated, AggregationRule: &rbacv1.AggregationRule{
			ClusterRoleSelectors: []metav1.LabelSelector{{MatchLabels: map[string]string{cluster.AggregateLabel: "true"}}},
		}},
		&rbacv1.ClusterRole{ObjectMeta: metav1.ObjectMeta{Name: retainedRole, Labels: map[string]string{cluster.AggregateLabel: "true"}}},
		&rbacv1.ClusterRoleBinding{
			ObjectMeta: aggregated,
			RoleRef:    rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "ClusterRole", Name: aggregated.Name},
			Subjects:   []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: account.Namespace, Name: account.Name}},
		},
	} {
		if err := client.IgnoreAlreadyExists(admin.Client.Create(ctx, obj)); err != nil {
			return nil, err
		}
	}
	if _, _, err := admin.Bind(ctx, account, "", "belay", rules...); client.IgnoreAlreadyExists(err) != nil {
		return nil, err
	}
	if _, _, err := admin.Bind(ctx, account, account.Namespace, "belay",
		cluster.Rule("coordination.k8s.io", "leases", "create"),
		named(cluster.Rule("coordination.k8s.io", "leases", "update"), "belay"),
		cluster.Rule("", "events", "create", "patch"),
	); client.IgnoreAlreadyExists(err) != nil {
		return nil, err
	}
	return admin.AsServiceAccount(ctx, account)
}

// installPriorityLevel takes the chart's own objects from the rendered manifests.
func installPriorityLevel(ctx context.Context, admin *cluster.Cluster) error {
	root, err := programs.Root()
	if err != nil {
		return err
	}
	manifest, err := os.ReadFile(filepath.Join(root, "config", "manifests", "belay.yaml"))
	if err != nil {
		return err
	}
	objs, err := cluster.Decode(manifest)
	if err != nil {
		return err
	}
	for _, obj := range objs {
		if obj.GetObjectKind().GroupVersionKind().Group != flowcontrolv1.GroupName {
			continue
		}
		if err := client.IgnoreAlreadyExists(admin.Client.Create(ctx, obj)); err != nil {
			return err
		}
	}
	return nil
}

func baseRules(crds []*apiextensionsv1.CustomResourceDefinition) []rbacv1.PolicyRule {
	policies := rbacv1.PolicyRule{APIGroups: []string{"belay.dev"}, Verbs: []string{"patch"}}
	for _, crd := range crds {
		policies.Resources = append(policies.Resources, crd.Spec.Names.Plural, crd.Spec.Names.Plural+"/status")
	}
	configurations := func(verb string) rbacv1.PolicyRule {
		return rbacv1.PolicyRule{
			APIGroups: []string{admissionregistrationv1.GroupName},
			Resources: []string{"mutatingwebhookconfigurations", "validatingwebhookconfigurations"},
			Verbs:     []string{verb},
		}
	}
	return []rbacv1.PolicyRule{
		cluster.Rule("*", "*", "get", "list", "watch"),
		configurations("create"),
		named(configurations("update"), "belay"),
		named(cluster.Rule(rbacv1.GroupName, "clusterroles", "get", "update"), retainedRole),
		policies,
		cluster.Rule("belay.dev", "ownershippolicies", "update"),
		cluster.Rule("", "namespaces", "patch"),
		cluster.Rule("", "namespaces/status", "patch"),
		cluster.Rule("events.k8s.io", "events", "create", "patch"),
		cluster.Rule("authentication.k8s.io", "tokenreviews", "create"),
		cluster.Rule("authorization.k8s.io", "subjectaccessreviews", "create"),
	}
}

func named(rule rbacv1.PolicyRule, name string) rbacv1.PolicyRule {
	rule.ResourceNames = []string{name}
	return rule
}
