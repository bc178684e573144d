package object

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// RBACGroup is the API group of roles and their bindings.
const RBACGroup = "rbac.authorization.k8s.io"

// Kinds whose deletion takes other objects with it.
var (
	KindNamespace  = schema.GroupKind{Kind: "Namespace"}
	KindDefinition = schema.GroupKind{Group: "apiextensions.k8s.io", Kind: "CustomResourceDefinition"}
)

// Kinds that decisions treat specially.
var (
	KindPod                = schema.GroupKind{Kind: "Pod"}
	KindSecret             = schema.GroupKind{Kind: "Secret"}
	KindServiceAccount     = schema.GroupKind{Kind: "ServiceAccount"}
	KindRole               = schema.GroupKind{Group: RBACGroup, Kind: "Role"}
	KindRoleBinding        = schema.GroupKind{Group: RBACGroup, Kind: "RoleBinding"}
	KindClusterRole        = schema.GroupKind{Group: RBACGroup, Kind: "ClusterRole"}
	KindClusterRoleBinding = schema.GroupKind{Group: RBACGroup, Kind: "ClusterRoleBinding"}
	KindConfigMap          = schema.GroupKind{Kind: "ConfigMap"}
	KindService            = schema.GroupKind{Kind: "Service"}
	KindClaim              = schema.GroupKind{Kind: "PersistentVolumeClaim"}
	KindVolume             = schema.GroupKind{Kind: "PersistentVolume"}
	KindDeployment         = schema.GroupKind{Group: "apps", Kind: "Deployment"}
	KindReplicaSet         = schema.GroupKind{Group: "apps", Kind: "ReplicaSet"}
	KindStatefulSet        = schema.GroupKind{Group: "apps", Kind: "StatefulSet"}
	KindDaemonSet          = schema.GroupKind{Group: "apps", Kind: "DaemonSet"}
	KindNetworkPolicy      = schema.GroupKind{Group: "networking.k8s.io", Kind: "NetworkPolicy"}
)

// Served describes a kind that a cluster serves.
type Served struct {
	Resource   schema.GroupVersionResource
	ShortNames []string
	Namespaced bool
	// Deletable is false for a kind that only reports, such as PodMetrics.
	Deletable bool
	// Unwatchable is true for a kind that lacks the verb watch, which no policy can follow.
	Unwatchable bool
}

// Kinds is what a cluster serves. A kind that is missing is not served.
type Kinds map[schema.GroupKind]Served

// Resource gives a kind's plural name, guessed if the kind is not served.
func Resource(k Kinds, kind schema.GroupKind) schema.GroupResource {
	if served, ok := k[kind]; ok {
		return served.Resource.GroupResource()
	}
	plural, _ := meta.UnsafeGuessKindToResource(kind.WithVersion(""))
	return plural.GroupResource()
}

// Spellings lists, in lower case, the ways in which people write a kind.
func Spellings(k Kinds, kind schema.GroupKind) []string {
	return append([]string{strings.ToLower(kind.Kind), Resource(k, kind).Resource}, k[kind].ShortNames...)
}

// GrantsAccess says whether the kind is one that operators need in order to act.
func GrantsAccess(kind schema.GroupKind) bool {
	return kind.Group == RBACGroup || kind == KindServiceAccount
}

// IsContainer says whether deleting an object of the kind deletes others with it.
func IsContainer(kind schema.GroupKind) bool {
	return kind == KindNamespace || kind == KindDefinition
}

// SortKinds sorts kinds in place, and drops repeats.
func SortKinds(kinds []schema.GroupKind) []schema.GroupKind {
	slices.SortFunc(kinds, func(a, b schema.GroupKind) int { return strings.Compare(a.String(), b.String()) })
	return slices.Compact(kinds)
}

// DefinitionOf names the CustomResourceDefinition that the kind would have.
func DefinitionOf(k Kinds, kind schema.GroupKind) Ref {
	return Ref{Kind: KindDefinition, Name: Resource(k, kind).String()}
}

// DefinedBy finds the kind of a CustomResourceDefinition's objects, if that is served.
func DefinedBy(k Kinds, definition Ref) (_ schema.GroupKind, served bool) {
	defined := schema.ParseGroupResource(definition.Name)
	for kind, as := range k {
		if as.Resource.GroupResource() == defined {
			return kind, true
		}
	}
	return schema.GroupKind{}, false
}
