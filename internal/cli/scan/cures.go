package scan

import (
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"belay.dev/belay/internal/cli/readymade"
	"belay.dev/belay/internal/helm"
	"belay.dev/belay/internal/kube"
	"belay.dev/belay/policy/object"
	"belay.dev/belay/policy/v1alpha1"
)

// protectionOf refuses the removal of an operator while objects carry its finalizers.
func protectionOf(op *operator) readymade.File {
	needed := &v1alpha1.NeededBy{Finalizers: finalizersOf(op.groups)}
	for _, g := range op.groups {
		kind := v1alpha1.Kind{Group: g.Sample.Kind.Group, Kind: g.Sample.Kind.Kind}
		if !slices.ContainsFunc(needed.Kinds, func(k v1alpha1.DependentKind) bool { return k.Kind == kind }) {
			needed.Kinds = append(needed.Kinds, v1alpha1.DependentKind{Kind: kind})
		}
	}
	return generated("ProtectionPolicy", policyName("protect", op.Workload), v1alpha1.ProtectionPolicySpec{
		Objects: []v1alpha1.Protect{{
			Kind:        v1alpha1.Kind{Group: op.Workload.Group, Kind: op.Workload.Kind},
			Namespace:   &v1alpha1.DependentSource{Value: op.Workload.Namespace},
			Name:        &v1alpha1.DependentSource{Value: op.Workload.Name},
			WithSupport: true,
		}},
		NeededBy: needed,
	})
}

// helmOwnership covers the usual way in which a release leaves objects behind: its namespace is
// deleted in place of an uninstall. It leaves out the kinds whose deletion takes data along.
func (s *scanner) helmOwnership(ctx context.Context, g *leftoverGroup) []readymade.File {
	harmless := []v1alpha1.Kind{
		{Group: admissionregistrationv1.GroupName, Kind: "MutatingWebhookConfiguration"},
		{Group: admissionregistrationv1.GroupName, Kind: "ValidatingWebhookConfiguration"},
		{Group: "apiregistration.k8s.io", Kind: "APIService"},
		{Group: rbacv1.GroupName, Kind: "ClusterRole"},
		{Group: rbacv1.GroupName, Kind: "ClusterRoleBinding"},
	}
	if !slices.ContainsFunc(g.objects, func(o *kube.Object) bool {
		return slices.Contains(harmless, v1alpha1.Kind{Group: o.Kind.Group, Kind: o.Kind.Kind})
	}) {
		return nil
	}
	if _, err := s.client.Find(ctx, kube.Ref{Kind: object.KindNamespace.Kind, Name: g.Source.Namespace}); !kube.Absent(err) {
		return nil
	}
	return []readymade.File{generated("OwnershipPolicy", "helm-release-namespace", v1alpha1.OwnershipPolicySpec{
		Children: v1alpha1.Children{
			Kinds: harmless,
			Selector: &metav1.LabelSelector{
				MatchLabels: map[string]string{"app.kubernetes.io/managed-by": "Helm"},
				// Belay can't finish a cascade that removes Belay.
				MatchExpressions: []metav1.LabelSelectorRequirement{{Key: "app.kubernetes.io/name", Operator: metav1.LabelSelectorOpNotIn, Values: []string{"belay"}}},
			},
			Match: "!child.metadata.?annotations[?'helm.sh/hook'].hasValue()",
		},
		Owner: v1alpha1.Owner{
			Kind: object.KindNamespace.Kind,
			From: &v1alpha1.OwnerFrom{Name: &v1alpha1.Source{Annotation: helm.AnnotationNamespace}},
		},
		ChildFinalizer: v1alpha1.ChildFinalizerNone,
	})}
}

type specs interface {
	v1alpha1.OwnershipPolicySpec | v1alpha1.ProtectionPolicySpec
}

// generated gives a policy the form of a ready-made file, without a role.
func generated[S specs](kind, name string, spec S) readymade.File {
	// An API type always encodes.
	text, _ := yaml.Marshal(struct {
		metav1.TypeMeta `json:",inline"`
		Metadata        metav1.ObjectMeta `json:"metadata"`
		Spec            S                 `json:"spec"`
	}{metav1.TypeMeta{APIVersion: v1alpha1.GroupVersion.String(), Kind: kind}, metav1.ObjectMeta{Name: name}, spec})
	return readymade.File{Name: name, Text: string(text)}
}

// policyName is the same in every scan, and as short as a DNS label. The hash
// tells apart workloads whose names are cut, or are equal once joined by hyphens.
func policyName(verb string, workload kube.Ref) string {
	name := strings.ReplaceAll(verb+"-"+workload.Name, ".", "-")
	hash := sha256.Sum256([]byte(workload.String()))
	return fmt.Sprintf("%s-%x", strings.TrimRight(name[:min(len(name), 45)], "-"), hash[:3])
}
