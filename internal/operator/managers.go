package operator

import (
	"encoding/json"
	"slices"
	"strconv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// FieldManager is who added a finalizer: by default, the name of their program.
func FieldManager(managed []metav1.ManagedFieldsEntry, finalizer string) string {
	for _, entry := range managed {
		var fields struct {
			Metadata struct {
				Finalizers map[string]struct{} `json:"f:finalizers"`
			} `json:"f:metadata"`
		}
		if entry.FieldsV1 == nil || json.Unmarshal(entry.FieldsV1.GetRawBytes(), &fields) != nil {
			continue
		}
		if _, owns := fields.Metadata.Finalizers["v:"+strconv.Quote(finalizer)]; owns {
			return entry.Manager
		}
	}
	return ""
}

// appliers are the field managers of programs that write what a person or a manifest tells them to.
var appliers = []string{
	"argocd-application-controller", "argocd-controller", "before-first-apply", "curl", "fleet-agent", "fleetagent", "hashicorp", "headlamp",
	"helm", "helm-controller", "k9s", "kapp", "kubectl", "kustomize-controller", "mozilla", "oc", "openapi-generator", "terraform", "velero", "velero-server",
}

// isApplier says that a field manager's finalizers came from a manifest or a person.
func isApplier(manager string) bool {
	manager = strings.ToLower(manager)
	return slices.Contains(appliers, manager) ||
		slices.ContainsFunc([]string{"kubectl-", "pulumi-kubernetes", "terraform-provider-"}, func(prefix string) bool { return strings.HasPrefix(manager, prefix) })
}
