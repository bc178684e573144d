package cases

import (
	"context"
	"testing"

	. "github.com/onsi/gomega"
	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/e2e/internal/cluster"
	"belay.dev/belay/e2e/internal/harness"
	"belay.dev/belay/e2e/internal/programs"
)

// The file is applied as shipped, with no other policy and no other right to write. So it needs a plane of its own.
func TestGuardrailsAlone(t *testing.T) {
	e := harness.Own(t, harness.Options{})
	applyAsShipped(e, "guardrails")

	e.Run("an operator goes after the objects in its namespace, and each after those that name it", anOperatorAndItsChainOfObjectsGo)
	e.Run("one uninstall finishes though a custom resource owns the operator", func(e *harness.Env) { ownedOperatorOutlastsItsResource(e, programs.Helm) })
	e.Run("an uninstall waits for terminating objects outside its release", terminatingOutsiderIsAwaited)
	e.Run("a delete that destroys data indirectly gets a warning", destroyedDataIsAnnounced)
	e.Run("a delete that takes a webhook's server gets a warning", lostServerIsAnnounced)
}

func terminatingOutsiderIsAwaited(e *harness.Env) {
	r := installOperator(e, programs.Helm, cluster.Database)
	e.Create(r.resource)
	e.Delete(r.finalized().resource)

	command := r.beginUninstall()
	e.Eventually(e.Live(recordOf(r.Release))).Should(HaveField("Labels", HaveKeyWithValue("status", "uninstalling")))
	e.Stays(r.Parts()...)
	r.finish(command)
}

// warningsOfDelete makes a dry run.
func warningsOfDelete(e *harness.Env, as *cluster.Cluster, obj client.Object, options ...client.DeleteOption) func() []string {
	return func() []string {
		return e.Warnings(func(ctx context.Context) { e.Must(as.Client.Delete(ctx, obj, append(options, client.DryRunAll)...)) })
	}
}

func destroyedDataIsAnnounced(e *harness.Env) {
	ns := e.Namespace()
	database, other := cluster.Database.New(ns.Name, "orders"), cluster.Database.New(ns.Name, "other")
	e.Create(database, other)
	disk := e.NewDisk(cluster.HostPathClaim(ns.Name, "data"))
	e.Change(disk.Claim, func() { disk.Claim.OwnerReferences = nativeReferenceTo(database) })
	destroysOne := ContainElement(ContainSubstring("destroys the data on 1 volume"))

	e.Eventually(warningsOfDelete(e, e.Cluster, database)).Should(destroysOne)
	e.Expect(warningsOfDelete(e, e.Cluster, ns)()).To(destroysOne)
	e.Expect(warningsOfDelete(e, e.Cluster, database, orphaningDelete)()).To(BeEmpty())
	e.Expect(warningsOfDelete(e, e.Cluster, other)()).To(BeEmpty())
	e.Change(disk.Volume, func() { disk.Volume.Spec.PersistentVolumeReclaimPolicy = corev1.PersistentVolumeReclaimRetain })
	e.Expect(warningsOfDelete(e, e.Cluster, database)()).To(BeEmpty())
}

func lostServerIsAnnounced(e *harness.Env) {
	ns, pods := e.Namespace(), map[string]string{"app": "checks"}
	named := metav1.ObjectMeta{Namespace: ns.Name, Name: "checks"}
	service := &corev1.Service{ObjectMeta: named, Spec: corev1.ServiceSpec{Selector: pods, Ports: []corev1.ServicePort{{Port: 443}}}}
	server := &appsv1.Deployment{ObjectMeta: named, Spec: appsv1.DeploymentSpec{
		Selector: &metav1.LabelSelector{MatchLabels: pods},
		Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: pods}, Spec: cluster.ScheduledPod()},
	}}
	// It has no rules, so the API server never calls it.
	configuration := &admissionregistrationv1.ValidatingWebhookConfiguration{
		ObjectMeta: metav1.ObjectMeta{Name: e.Name("checks")},
		Webhooks: []admissionregistrationv1.ValidatingWebhook{{
			Name: "checks.example.com", SideEffects: new(admissionregistrationv1.SideEffectClassNone), AdmissionReviewVersions: []string{"v1"},
			ClientConfig: admissionregistrationv1.WebhookClientConfig{Service: &admissionregistrationv1.ServiceReference{Namespace: ns.Name, Name: service.Name}},
		}},
	}
	e.Create(service, server, configuration)

	for _, target := range []client.Object{service, server, ns} {
		e.Eventually(warningsOfDelete(e, e.Cluster, target)).Should(ConsistOf(ContainSubstring(configuration.Name + " without its server")))
	}
	tenant, _ := e.Account(ns.Name, ns.Name, cluster.Rule("", "services", "delete"))
	e.Eventually(warningsOfDelete(e, tenant, service)).Should(ConsistOf(ContainSubstring("leaves a ValidatingWebhookConfiguration without its server")))
	e.Change(configuration, func() { configuration.Webhooks[0].FailurePolicy = new(admissionregistrationv1.Ignore) })
	e.Expect(warningsOfDelete(e, e.Cluster, server)()).To(BeEmpty())
}
