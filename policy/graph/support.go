package graph

import (
	"k8s.io/apimachinery/pkg/runtime/schema"

	"belay.dev/belay/policy/object"
)

// SupportKinds lists every kind that [Operators.Support] returns. A webhook that protects support is called for these.
var SupportKinds = []schema.GroupKind{
	object.KindServiceAccount, object.KindRole, object.KindRoleBinding, object.KindClusterRole, object.KindClusterRoleBinding,
	object.KindSecret, object.KindConfigMap, object.KindClaim, object.KindService, object.KindNetworkPolicy,
	{Group: "coordination.k8s.io", Kind: "Lease"}, {Group: "scheduling.k8s.io", Kind: "PriorityClass"},
}
