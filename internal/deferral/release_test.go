package deferral

import (
	"maps"
	"slices"
	"testing"

	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"belay.dev/belay/policy"
	"belay.dev/belay/policy/v1alpha1"
)

func TestWhatAnUninstallDeletes(t *testing.T) {
	secret, role := schema.GroupKind{Kind: "Secret"}, schema.GroupKind{Group: "rbac.authorization.k8s.io", Kind: "ClusterRole"}
	release := &storedRelease{Manifest: `---
# Source: an empty template
---
{apiVersion: v1, kind: Secret, metadata: {name: plain}}
---
{apiVersion: v1, kind: Secret, metadata: {name: elsewhere, namespace: other}}
---
{apiVersion: v1, kind: Secret, metadata: {name: kept, annotations: {helm.sh/resource-policy: keep}}}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: wide, namespace: ignored}}
---
{apiVersion: example.com/v1, kind: Unserved, metadata: {name: gone}}
---
{apiVersion: v1, kind: List, items: [{apiVersion: v1, kind: Secret, metadata: {name: listed}}]}
`}
	g := NewWithT(t)
	deleted, err := release.deleted("shop", policy.Kinds{secret: {Namespaced: true}, role: {}})
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(slices.Collect(maps.Keys(deleted))).To(ConsistOf(
		policy.Ref{Kind: secret, Namespace: "shop", Name: "plain"}, policy.Ref{Kind: secret, Namespace: "other", Name: "elsewhere"},
		policy.Ref{Kind: secret, Namespace: "shop", Name: "listed"}, policy.Ref{Kind: role, Name: "wide"},
	))
}

func TestWorkloadsGoFirstAndAccessLast(t *testing.T) {
	record := &Record{}
	for _, kind := range []schema.GroupKind{{Kind: "ServiceAccount"}, {Kind: "Namespace"}, {Kind: "Secret"}, {Group: "apps", Kind: "Deployment"}, {Kind: "Secret"}} {
		var d v1alpha1.DeferredDelete
		d.Group, d.Kind, d.Name, d.UID = kind.Group, kind.Kind, "operator", types.UID(kind.Kind)
		record.Spec.Deletes = append(record.Spec.Deletes, d)
	}
	NewWithT(t).Expect(InOrder(record)).To(HaveExactElements(
		HaveField("Kind", "Deployment"), HaveField("Kind", "Secret"), HaveField("Kind", "Namespace"), HaveField("Kind", "ServiceAccount")))
}
