package snapshot

import (
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"belay.dev/belay/internal/policykind"
	"belay.dev/belay/policy/object"
)

// fieldsByKind has the fields outside the metadata that the commands read, by Kind.group. They are
// written as for [object.ParseFieldPath]. Code that comes to read another field must add it here.
var fieldsByKind = map[string][]string{
	"Namespace": slices.Concat([]string{"spec.finalizers", "status.phase"}, conditions),
	"Node":      under("status.conditions[]", "type", "status"),
	"Event":     {"type", "reason", "lastTimestamp", "series.lastObservedTime", "involvedObject.uid"},
	// A policy may share the keys of these among owners.
	"Secret":    {"type", "data[]"},
	"ConfigMap": {"data[]", "binaryData[]"},

	"Pod": slices.Concat(under("spec", podSpec...), []string{"spec.nodeName", "status.phase"}, conditions,
		under("status.containerStatuses[].state.waiting", "reason", "message")),
	"Deployment.apps":  workload,
	"ReplicaSet.apps":  workload,
	"StatefulSet.apps": append(slices.Clone(workload), "spec.volumeClaimTemplates[].metadata.name"),
	"DaemonSet.apps":   append(under("spec", podTemplate...), "status.numberReady"),
	"Job.batch":        append(under("spec", podTemplate...), "status.ready"),
	"CronJob.batch":    under("spec.jobTemplate.spec", podTemplate...),

	"Service":                         {"spec.selector", "spec.type"},
	"EndpointSlice.discovery.k8s.io":  under("endpoints[]", "conditions.ready", "nodeName"),
	"NetworkPolicy.networking.k8s.io": {"spec.podSelector"},
	"Lease.coordination.k8s.io":       under("spec", "holderIdentity", "renewTime", "leaseDurationSeconds"),

	"PersistentVolumeClaim": under("spec", "volumeName", "storageClassName"),
	"PersistentVolume": append(under("spec", "claimRef", "persistentVolumeReclaimPolicy", "storageClassName", "capacity", "accessModes", "volumeMode"),
		"status.phase", "status.lastPhaseTransitionTime"),
	"VolumeAttachment.storage.k8s.io": {"spec.nodeName", "spec.source.persistentVolumeName"},

	"Role.rbac.authorization.k8s.io":               {"rules"},
	"ClusterRole.rbac.authorization.k8s.io":        {"rules", "aggregationRule"},
	"RoleBinding.rbac.authorization.k8s.io":        {"roleRef", "subjects"},
	"ClusterRoleBinding.rbac.authorization.k8s.io": {"roleRef", "subjects"},

	"MutatingWebhookConfiguration.admissionregistration.k8s.io":   webhooks,
	"ValidatingWebhookConfiguration.admissionregistration.k8s.io": webhooks,
	"ValidatingAdmissionPolicy.admissionregistration.k8s.io":      {"spec.matchConstraints"},
	"APIService.apiregistration.k8s.io":                           slices.Concat(under("spec.service", "namespace", "name"), conditions),
	"CustomResourceDefinition.apiextensions.k8s.io": slices.Concat(under("spec", "group", "names", "scope", "conversion.strategy"),
		under("spec.versions[]", "name", "served", "storage"), under("spec.conversion.webhook", clientConfig...)),

	"Kustomization.kustomize.toolkit.fluxcd.io": append(under("spec", "prune", "suspend", "deletionPolicy", "kubeConfig?"), "status.inventory.entries[].id"),
	"HelmRelease.helm.toolkit.fluxcd.io":        append(under("spec", "suspend", "kubeConfig?", "storageNamespace"), "status.storageNamespace"),
	"Application.argoproj.io": slices.Concat(under("spec.destination", "server", "name"),
		under("status.resources[]", "group", "kind", "namespace", "name")),
}

var (
	conditions = under("status.conditions[]", "type", "status", "reason", "message")

	// clientConfig leaves out the path, in which Belay and others keep a token. A URL is cut down to its host later.
	clientConfig = under("clientConfig", "url", "service.namespace", "service.name")
	webhooks     = under("webhooks[]", append(slices.Clone(clientConfig), "name", "rules", "failurePolicy", "namespaceSelector", "objectSelector")...)

	mounted = []string{
		"env[].valueFrom.secretKeyRef.name", "env[].valueFrom.configMapKeyRef.name", "envFrom[].secretRef.name", "envFrom[].configMapRef.name",
	}
	podSpec = slices.Concat(
		[]string{"serviceAccountName", "serviceAccount", "priorityClassName", "imagePullSecrets[].name"},
		// The command and the arguments are cut down to the program first.
		under("containers[]", "name", "image", "command", "args"), under("containers[]", mounted...), under("initContainers[]", mounted...),
		under("volumes[]", "name", "ephemeral?", "secret.secretName", "configMap.name", "persistentVolumeClaim.claimName", "csi.nodePublishSecretRef.name",
			"projected.sources[].secret.name", "projected.sources[].configMap.name"),
	)
	podTemplate = append(under("template.spec", podSpec...), "template.metadata.labels")
	workload    = append(under("spec", podTemplate...), "spec.replicas", "status.readyReplicas")
)

func under(parent string, fields ...string) []string {
	paths := make([]string, len(fields))
	for i, field := range fields {
		paths[i] = parent + "." + field
	}
	return paths
}

// builtInFields lists what the commands read of each kind, whatever the policies are.
func builtInFields() map[schema.GroupKind][]object.FieldPath {
	all := map[schema.GroupKind][]object.FieldPath{}
	for kind, fields := range fieldsByKind {
		for _, field := range fields {
			all[schema.ParseGroupKind(kind)] = append(all[schema.ParseGroupKind(kind)], object.ParseFieldPath(field))
		}
	}
	for _, kind := range policykind.All {
		all[kind.GroupKind()] = []object.FieldPath{object.ParseFieldPath("spec"), object.ParseFieldPath("status")}
	}
	return all
}
