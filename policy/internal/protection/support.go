package protection

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"belay.dev/belay/policy/internal/object"
)

var (
	kindConfigMap          = schema.GroupKind{Kind: "ConfigMap"}
	kindClaim              = schema.GroupKind{Kind: "PersistentVolumeClaim"}
	kindService            = schema.GroupKind{Kind: "Service"}
	kindReplicaSet         = schema.GroupKind{Group: "apps", Kind: "ReplicaSet"}
	kindClusterRole        = schema.GroupKind{Group: object.RBACGroup, Kind: "ClusterRole"}
	kindClusterRoleBinding = schema.GroupKind{Group: object.RBACGroup, Kind: "ClusterRoleBinding"}

	// supportKinds are those of what a workload runs on.
	supportKinds = []schema.GroupKind{
		object.KindServiceAccount, object.KindSecret, kindConfigMap, kindClaim, kindService,
		object.KindRole, object.KindRoleBinding, kindClusterRole, kindClusterRoleBinding,
	}
	// runningKinds are held with a workload in a terminating namespace, where it can't replace a Pod. Anywhere else they come and go.
	runningKinds = []schema.GroupKind{object.KindPod, kindReplicaSet, object.KindNetworkPolicy}
)

// podTemplates says where each kind of workload has the metadata and the spec of its Pods.
var podTemplates = map[schema.GroupKind]string{
	object.KindPod:                       "",
	kindReplicaSet:                       "spec.template.",
	{Group: "apps", Kind: "Deployment"}:  "spec.template.",
	{Group: "apps", Kind: "StatefulSet"}: "spec.template.",
	{Group: "apps", Kind: "DaemonSet"}:   "spec.template.",
	{Group: "batch", Kind: "Job"}:        "spec.template.",
	{Group: "batch", Kind: "CronJob"}:    "spec.jobTemplate.spec.template.",
}

const (
	podLabels       = "metadata.labels{}"
	podAccount      = "spec.serviceAccountName"
	serviceSelector = "spec.selector{}"
	bindingSubjects = "subjects[]{}"
	bindingRoleKind = "roleRef.kind"
	bindingRoleName = "roleRef.name"
)

// podReferences has the paths at which a Pod names objects of each kind.
var podReferences = map[schema.GroupKind][]string{
	object.KindSecret: append(inContainers("env[].valueFrom.secretKeyRef.name", "envFrom[].secretRef.name"),
		"spec.imagePullSecrets[].name", "spec.volumes[].secret.secretName", "spec.volumes[].projected.sources[].secret.name", "spec.volumes[].csi.nodePublishSecretRef.name"),
	kindConfigMap: append(inContainers("env[].valueFrom.configMapKeyRef.name", "envFrom[].configMapRef.name"),
		"spec.volumes[].configMap.name", "spec.volumes[].projected.sources[].configMap.name"),
	kindClaim: {"spec.volumes[].persistentVolumeClaim.claimName"},
}

func inContainers(fields ...string) (paths []string) {
	for _, field := range fields {
		paths = append(paths, "spec.containers[]."+field, "spec.initContainers[]."+field)
	}
	return paths
}

// supportPaths lists what has to be read from objects of a kind in order to tell a workload's support.
func supportPaths(kind schema.GroupKind) (paths []string) {
	switch kind {
	case kindService:
		return []string{serviceSelector}
	case object.KindRoleBinding, kindClusterRoleBinding:
		return []string{bindingSubjects, bindingRoleKind, bindingRoleName}
	}
	if prefix, workload := podTemplates[kind]; workload {
		for _, path := range slices.Concat([]string{podLabels, podAccount}, podReferences[object.KindSecret], podReferences[kindConfigMap], podReferences[kindClaim]) {
			paths = append(paths, prefix+path)
		}
	}
	return paths
}

// supports says whether a workload runs on an object.
func (e *evaluation) supports(o, workload *object.Object) (bool, error) {
	if o.Kind.Group != object.RBACGroup && o.Namespace != workload.Namespace {
		return false, nil
	}
	all, err := e.world.Fields([]*object.Object{workload})
	if err != nil {
		return false, err
	}
	pod := func(path string) []string { return all[workload.UID][podTemplates[workload.Kind]+path] }
	account := cmp.Or(cmp.Or(pod(podAccount)...), "default")
	switch o.Kind {
	case object.KindServiceAccount:
		return o.Name == account, nil
	case object.KindNetworkPolicy:
		return true, nil
	case object.KindPod, kindReplicaSet:
		return e.ownedBy(o, map[types.UID]bool{workload.UID: true}, map[types.UID]bool{})
	case kindService:
		service, err := e.world.Fields([]*object.Object{o})
		selector, _ := labels.ConvertSelectorToLabelsMap(cmp.Or(service[o.UID][serviceSelector]...))
		template, _ := labels.ConvertSelectorToLabelsMap(cmp.Or(pod(podLabels)...))
		return len(selector) > 0 && selector.AsSelector().Matches(template), err
	case object.KindRoleBinding, kindClusterRoleBinding:
		binding, err := e.world.Fields([]*object.Object{o})
		return binds(o, binding[o.UID], workload.Namespace, account), err
	case object.KindRole, kindClusterRole:
		roles, err := e.rolesOf(workload.Namespace, account)
		return roles[o.Ref], err
	}
	return slices.ContainsFunc(podReferences[o.Kind], func(path string) bool { return slices.Contains(pod(path), o.Name) }), nil
}

// binds says whether a binding names a ServiceAccount among its subjects.
func binds(binding *object.Object, fields Fields, namespace, account string) bool {
	subject := labels.Set{"kind": "ServiceAccount", "name": account}
	if binding.Namespace == namespace && slices.Contains(fields[bindingSubjects], subject.String()) {
		return true
	}
	subject["namespace"] = namespace
	return slices.Contains(fields[bindingSubjects], subject.String())
}

// rolesOf finds the Roles and ClusterRoles that a ServiceAccount is bound to.
func (e *evaluation) rolesOf(namespace, account string) (map[object.Ref]bool, error) {
	return e.roles.get(object.Ref{Namespace: namespace, Name: account}, func() (map[object.Ref]bool, error) {
		roles := map[object.Ref]bool{}
		for _, kind := range []schema.GroupKind{object.KindRoleBinding, kindClusterRoleBinding} {
			bindings, err := e.list(kind, "")
			if err != nil {
				return nil, err
			}
			fields, err := e.world.Fields(bindings)
			if err != nil {
				return nil, err
			}
			for _, binding := range bindings {
				if f := fields[binding.UID]; binds(binding, f, namespace, account) {
					role := object.Ref{Kind: kindClusterRole, Name: cmp.Or(f[bindingRoleName]...)}
					if cmp.Or(f[bindingRoleKind]...) == object.KindRole.Kind {
						role.Kind, role.Namespace = object.KindRole, binding.Namespace
					}
					roles[role] = true
				}
			}
		}
		return roles, nil
	})
}
