package leftover

import (
	"encoding/json"
	"slices"

	"belay.dev/belay/internal/kube"
)

// managersOf lists the programs that set the field at a path, such as spec, accessModes.
func managersOf(o *kube.Object, path ...string) []string {
	var managers []string
	for _, entry := range o.ManagedFields {
		if entry.FieldsV1 != nil && hasField(entry.FieldsV1.GetRawBytes(), path) {
			managers = append(managers, entry.Manager)
		}
	}
	return managers
}

func hasField(fields json.RawMessage, path []string) bool {
	for _, step := range path {
		var level map[string]json.RawMessage
		if json.Unmarshal(fields, &level) != nil || level["f:"+step] == nil {
			return false
		}
		fields = level["f:"+step]
	}
	return true
}

// appliers are the field managers of tools that apply manifests which someone keeps elsewhere.
var appliers = []string{"kubectl", "kubectl-client-side-apply", "argocd-controller", "argocd-application-controller", "kustomize-controller"}

func applied(o *kube.Object) bool {
	for _, entry := range o.ManagedFields {
		if slices.Contains(appliers, entry.Manager) && entry.Subresource == "" {
			return true
		}
	}
	return false
}

// copyMarks are the labels and annotations that replicators put on a copy.
var copyMarks = []string{
	"generate.kyverno.io/policy-name", "reflector.v1.k8s.emberstack.com/reflects",
	"replicator.v1.mittwald.de/replicated-at", "kubed.appscode.com/origin", "accurate.cybozu.com/from",
}

// copied says that o's other labels and annotations may be those of its original, and so say nothing about o.
func copied(o *kube.Object) bool {
	return slices.ContainsFunc(copyMarks, func(key string) bool { return o.Labels[key] != "" || o.Annotations[key] != "" })
}
