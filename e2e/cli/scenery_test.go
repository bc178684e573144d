package cli

import (
	"context"
	"fmt"
	"time"

	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/e2e/internal/cluster"
	"belay.dev/belay/e2e/internal/harness"
)

const backup = "example.com/backup"

func podSpec() corev1.PodSpec {
	return corev1.PodSpec{Containers: []corev1.Container{{Name: "main", Image: "registry.invalid/program"}}}
}

func deployment(namespace, name, account string, replicas int32) *appsv1.Deployment {
	labels, spec := map[string]string{"app": name}, podSpec()
	// With one image, the operators of cases that share a cluster would be taken for copies of one another.
	spec.ServiceAccountName, spec.Containers[0].Image = account, "registry.invalid/"+name+"/program"
	return &appsv1.Deployment{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name},
		Spec: appsv1.DeploymentSpec{
			Replicas: &replicas, Selector: &metav1.LabelSelector{MatchLabels: labels},
			Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: labels}, Spec: spec},
		},
	}
}

// run creates a Deployment and reports its Pod ready, as a kubelet would.
func run(e *harness.Env, d *appsv1.Deployment) {
	e.Create(d)
	reportReady(e, d)
}

func reportReady(e *harness.Env, d *appsv1.Deployment) {
	e.Eventually(func(g Gomega) {
		var pods corev1.PodList
		g.Expect(e.Client.List(e.Ctx, &pods, client.InNamespace(d.Namespace), client.MatchingLabels(d.Spec.Template.Labels))).To(Succeed())
		g.Expect(pods.Items).To(HaveLen(1))
		pods.Items[0].Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
		g.Expect(e.Client.Status().Update(e.Ctx, &pods.Items[0])).To(Succeed())
		e.Refresh(d)
		g.Expect(d.Status.ReadyReplicas).To(BeEquivalentTo(1))
	}).Should(Succeed())
}

// schedule creates a Pod on a Node whose kubelet has stopped reporting.
func schedule(e *harness.Env, namespace string, volumes ...corev1.Volume) *corev1.Pod {
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: e.Name("node")}}
	node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionUnknown}}
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "web"}, Spec: podSpec()}
	pod.Spec.NodeName, pod.Spec.Volumes = node.Name, volumes
	e.Create(node)
	// The namespace's default ServiceAccount comes a moment after it.
	e.Eventually(func() error { return e.Client.Create(e.Ctx, pod) }).Should(Succeed())
	return pod
}

// deadService creates Service/server, whose Deployment is scaled to zero, and returns its namespace.
func deadService(e *harness.Env) string {
	home := e.Namespace().Name
	e.Create(deployment(home, "server", "", 0))
	apply(e, fmt.Sprintf(`{apiVersion: v1, kind: Service, metadata: {name: server, namespace: %s}, spec: {selector: {app: server}, ports: [{port: 443}]}}`, home))
	return home
}

// deadWebhook makes that operation on the Widgets and ConfigMaps of this test's namespaces fail.
func deadWebhook(e *harness.Env, operation string) {
	apply(e, fmt.Sprintf(`
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: %[1]s}
webhooks:
  - name: %[1]s.example.com
    clientConfig: {service: {namespace: %[2]s, name: server}}
    rules: [{operations: [%[3]s], apiGroups: [example.com, ""], apiVersions: ["*"], resources: [widgets, configmaps]}]
    namespaceSelector: {matchLabels: {%[4]s: %[1]s}}
    objectSelector: {matchLabels: {checked: "true"}}
    sideEffects: None
    admissionReviewVersions: [v1]
`, e.ID, deadService(e), operation, harness.CaseLabel))
}

// finalizeAs keeps trying to remove the finalizer from obj with that user's rights, as an operator does.
func finalizeAs(e *harness.Env, user *cluster.Cluster, obj client.Object) {
	obj = obj.DeepCopyObject().(client.Object)
	go func() {
		_ = wait.PollUntilContextCancel(e.Ctx, time.Second, true, func(ctx context.Context) (bool, error) {
			return user.RemoveFinalizer(ctx, obj, backup) == nil, nil
		})
	}()
}

// stuckWidget creates a Widget whose finalizer that field manager set.
func stuckWidget(e *harness.Env, namespace, name, manager string) client.Object {
	widget := harness.Labelled(harness.Finalized(cluster.Widget.New(namespace, name), backup), "checked", "true")
	e.Must(e.Client.Create(e.Ctx, widget, client.FieldOwner(manager)))
	return widget
}
