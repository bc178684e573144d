package diagnose

import (
	"fmt"
	"testing"

	. "github.com/onsi/gomega"

	"belay.dev/belay/internal/kube"
	"belay.dev/belay/internal/kube/kubetest"
)

// finalizedBy is a terminating object in the namespace shop, whose finalizer that field manager set.
func finalizedBy(apiVersion, kind, finalizer, manager string) string {
	return fmt.Sprintf(`{apiVersion: %s, kind: %s, metadata: {name: orders, namespace: shop, deletionTimestamp: "2020-01-01T00:00:00Z", finalizers: [%[3]s],
  managedFields: [{manager: %[4]s, fieldsType: FieldsV1, fieldsV1: {"f:metadata": {"f:finalizers": {"v:\"%[3]s\"": {}}}}}]}}`, apiVersion, kind, finalizer, manager)
}

func mayChange(subject, name, group, resource string) string {
	return fmt.Sprintf(`{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: %[2]s},
  rules: [{apiGroups: ["%[3]s"], resources: [%[4]s], verbs: [get, list, watch, patch]}]}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: %[2]s}, roleRef: {kind: ClusterRole, name: %[2]s}, subjects: [{%[1]s, name: %[2]s}]}`,
		subject, name, group, resource)
}

func runningOperator(name, container string, replicas int, group, resource string) string {
	return mayChange("kind: ServiceAccount, namespace: tools", name, group, resource) + fmt.Sprintf(`
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: %[1]s, namespace: tools}}
---
{apiVersion: apps/v1, kind: Deployment, metadata: {name: %[1]s, namespace: tools},
  spec: {replicas: %[3]d, template: {spec: {serviceAccountName: %[1]s, containers: [{name: %[2]s, image: program}]}}}}`, name, container, replicas)
}

func TestWhatIsSaidOfAFinalizersController(t *testing.T) {
	topic := finalizedBy("acme.test/v1", "Topic", "acme.test/drop", "acme-topic-operator")
	clusterOperator := runningOperator("acme-cluster-operator", "main", 1, "acme.test", "topics")
	for name, c := range map[string]struct {
		object string
		files  []string
		state  ControllerState
		says   string
	}{
		"a common field manager on a Service": {"service", []string{
			finalizedBy("v1", "Service", "service.k8s.acme/resources", "controller"), runningOperator("acme-gateway-controller", "main", 1, "", "services"),
		}, ControllerRunning, "its controller is Deployment/tools/acme-gateway-controller"},
		"a UI set the finalizer": {"parcel", []string{
			finalizedBy("ship.test/v1", "Parcel", "ship.test/recall", "ship-ui"),
			runningOperator("ship-ui", "main", 1, "ship.test", "parcels"), runningOperator("ship-parcel-controller", "main", 0, "ship.test", "parcels"),
		}, ControllerUnknown, "it may be Deployment/tools/ship-ui, Deployment/tools/ship-parcel-controller"},
		"a container of another workload": {"topic", []string{topic, clusterOperator, runningOperator("c1-entity-operator", "acme-topic-operator", 1, "acme.test", "topics")},
			ControllerRunning, "its controller is Deployment/tools/c1-entity-operator"},
		"that workload has gone": {"topic", []string{topic, clusterOperator}, ControllerGone, "its controller is gone"},
		"a User has the rights":  {"topic", []string{topic, mayChange("kind: User", "provider", "acme.test", "topics")}, ControllerOutside, "outside the cluster, as User/provider"},
	} {
		t.Run(name, func(t *testing.T) {
			g, r := NewWithT(t), kubetest.Reader(t, c.files...)
			x, o := NewExaminer(r, Options{}), kubetest.Object(t, r, c.object+"/shop/orders")
			controller := x.Controller(t.Context(), o, o.Finalizers[0])
			g.Expect(controller.Finding.Summary).To(ContainSubstring(c.says))
			g.Expect(controller.State).To(Equal(c.state))

			_, leak := x.operatorFinalizer(t.Context(), []*kube.Object{o}, o.Finalizers[0])
			g.Expect(leak == "").To(Equal(c.state == ControllerOutside), "force is not offered against a controller outside the cluster")
		})
	}
}
