package kubetest

import (
	"fmt"
	"strings"
)

// Manifest writes an object in one line, from a name such as "apps/v1 Deployment shop/web". Metadata
// and body are further fields in YAML's flow style, and may be empty.
func Manifest(name, metadata, body string) string {
	words := strings.Fields(name)
	identity := "name: " + words[2]
	if namespace, name, namespaced := strings.Cut(words[2], "/"); namespaced {
		identity = fmt.Sprintf("namespace: %s, name: %s", namespace, name)
	}
	return strings.ReplaceAll(fmt.Sprintf("{apiVersion: %s, kind: %s, metadata: {%s, %s}, %s}", words[0], words[1], identity, metadata, body), "\t", " ")
}

// SetBy is the metadata which says that a field manager set the field at a path, such as metadata, labels, app.
func SetBy(manager string, path ...string) string {
	fields := "{}"
	for i := len(path) - 1; i >= 0; i-- {
		fields = fmt.Sprintf(`{"f:%s": %s}`, path[i], fields)
	}
	return fmt.Sprintf("managedFields: [{manager: %s, operation: Update, fieldsType: FieldsV1, fieldsV1: %s}]", manager, fields)
}

// FinalizedBy is the metadata of an object on which a field manager set a finalizer.
func FinalizedBy(manager, finalizer string) string {
	return fmt.Sprintf(`finalizers: [%[2]s], managedFields: [{manager: %[1]s, operation: Update, fieldsType: FieldsV1, fieldsV1: {"f:metadata": {"f:finalizers": {'v:"%[2]s"': {}}}}}]`,
		manager, finalizer)
}

// Terminating is the metadata of an object that was deleted long ago.
const Terminating = `deletionTimestamp: "2020-01-01T00:00:00Z"`

// Operator writes a Deployment, named as NAMESPACE/NAME, whose account may update a resource such as widgets.example.com everywhere.
func Operator(name, resource string, replicas int) string {
	namespace, short, _ := strings.Cut(name, "/")
	plural, group, _ := strings.Cut(resource, ".")
	return strings.Join([]string{
		Manifest("v1 ServiceAccount "+name, "", ""),
		Manifest("apps/v1 Deployment "+name, "", fmt.Sprintf(`spec: {replicas: %d, selector: {matchLabels: {app: %[2]s}},
			template: {metadata: {labels: {app: %[2]s}}, spec: {serviceAccountName: %[2]s, containers: [{name: main, image: %[2]s}]}}}`, replicas, short)),
		Manifest("rbac.authorization.k8s.io/v1 ClusterRole "+short, "", fmt.Sprintf(`rules: [{apiGroups: [%q], resources: [%s], verbs: [get, list, update, patch]}]`, group, plural)),
		Manifest("rbac.authorization.k8s.io/v1 ClusterRoleBinding "+short, "",
			fmt.Sprintf("roleRef: {kind: ClusterRole, name: %[1]s}, subjects: [{kind: ServiceAccount, namespace: %[2]s, name: %[1]s}]", short, namespace)),
	}, "\n---\n")
}
