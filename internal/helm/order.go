package helm

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
)

// uninstallOrder has the kinds that Helm 3 and 4 both know, in the order in which they delete them.
var uninstallOrder = strings.Fields(`APIService Ingress IngressClass Service CronJob Job StatefulSet HorizontalPodAutoscaler
	Deployment ReplicaSet ReplicationController Pod DaemonSet RoleBinding Role ClusterRoleBinding ClusterRole
	CustomResourceDefinition PersistentVolumeClaim PersistentVolume StorageClass ConfigMap Secret ServiceAccount
	PodDisruptionBudget LimitRange ResourceQuota NetworkPolicy Namespace PriorityClass`)

// DeletesBefore says whether an uninstall deletes the objects of one kind before those of another.
// Helm goes by the kind's name alone, and takes those that it doesn't know last, by the alphabet.
func DeletesBefore(first, then schema.GroupKind) bool {
	place := func(kind schema.GroupKind) int {
		if i := slices.Index(uninstallOrder, kind.Kind); i >= 0 {
			return i
		}
		return len(uninstallOrder)
	}
	if place(first) == place(then) {
		return first.Kind < then.Kind
	}
	return place(first) < place(then)
}
