package kubetest

import (
	"encoding/json"
	"fmt"
	"testing"
)

// The following give YAML for an operator and its objects. Metadata has more fields for an object's metadata, and may be empty.

// Database is an object with the finalizer example.com/backup.
func Database(namespace, name, metadata string) string {
	return fmt.Sprintf(`{apiVersion: example.com/v1, kind: Database, metadata: {namespace: %s, name: %s, finalizers: [example.com/backup], %s}}`, namespace, name, metadata)
}

// Deployment is a workload that runs as an account.
func Deployment(namespace, name, account, metadata string) string {
	return fmt.Sprintf(`{apiVersion: apps/v1, kind: Deployment, metadata: {namespace: %s, name: %s, %s},
  spec: {template: {spec: {serviceAccountName: %s, containers: [{name: main, image: program}]}}}}`, namespace, name, metadata, account)
}

// DatabaseOperator is a Deployment that may finalize Databases, with an account, a ClusterRole and a binding of the same name.
func DatabaseOperator(namespace, name, metadata string) string {
	return Deployment(namespace, name, name, metadata) + fmt.Sprintf(`
---
{apiVersion: v1, kind: ServiceAccount, metadata: {namespace: %[1]s, name: %[2]s}}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: %[2]s},
  rules: [{apiGroups: [example.com], resources: [databases, databases/status, databases/finalizers], verbs: [get, list, watch, update, patch]}]}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: %[2]s},
  roleRef: {kind: ClusterRole, name: %[2]s}, subjects: [{kind: ServiceAccount, namespace: %[1]s, name: %[2]s}]}`, namespace, name)
}

// JSON gives a report, or a part of one, as -o json would.
func JSON[T any](t testing.TB, report T) string {
	t.Helper()
	text, err := json.Marshal(report)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}
