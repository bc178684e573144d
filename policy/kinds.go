package policy

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

const rbacGroup = "rbac.authorization.k8s.io"

// Kinds whose deletion takes other objects with it.
var (
	KindNamespace  = schema.GroupKind{Kind: "Namespace"}
	KindDefinition = schema.GroupKind{Group: "apiextensions.k8s.io", Kind: "CustomResourceDefinition"}
)

var (
	kindPod            = schema.GroupKind{Kind: "Pod"}
	kindSecret         = schema.GroupKind{Kind: "Secret"}
	kindServiceAccount = schema.GroupKind{Kind: "ServiceAccount"}
	kindRole           = schema.GroupKind{Group: rbacGroup, Kind: "Role"}
	kindRoleBinding    = schema.GroupKind{Group: rbacGroup, Kind: "RoleBinding"}
	kindNetworkPolicy  = schema.GroupKind{Group: "networking.k8s.io", Kind: "NetworkPolicy"}
)

// Served describes a kind that a cluster serves.
type Served struct {
	Resource   schema.GroupVersionResource
	ShortNames []string
	Namespaced bool
	// Deletable is false for a kind that only reports, such as PodMetrics.
	Deletable bool
}

// Kinds is what a cluster serves. A kind that is missing is not served.
type Kinds map[schema.GroupKind]Served

// resource gives a kind's plural name, guessed if the kind is not served.
func (k Kinds) resource(kind schema.GroupKind) schema.GroupResource {
	if served, ok := k[kind]; ok {
		return served.Resource.GroupResource()
	}
	plural, _ := meta.UnsafeGuessKindToResource(kind.WithVersion(""))
	return plural.GroupResource()
}

// spellings lists, in lower case, the ways in which people write a kind.
func (k Kinds) spellings(kind schema.GroupKind) []string {
	return append([]string{strings.ToLower(kind.Kind), k.resource(kind).Resource}, k[kind].ShortNames...)
}

// grantsAccess says whether the kind is one that operators need in order to act.
func grantsAccess(kind schema.GroupKind) bool {
	return kind.Group == rbacGroup || kind == kindServiceAccount
}

func isContainer(kind schema.GroupKind) bool {
	return kind == KindNamespace || kind == KindDefinition
}

func sortKinds(kinds []schema.GroupKind) []schema.GroupKind {
	slices.SortFunc(kinds, func(a, b schema.GroupKind) int { return strings.Compare(a.String(), b.String()) })
	return slices.Compact(kinds)
}
