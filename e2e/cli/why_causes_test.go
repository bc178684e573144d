package cli

import (
	"context"
	"fmt"
	"sync"
	"time"

	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gbytes"
	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/webhook"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"belay.dev/belay/e2e/internal/cluster"
	"belay.dev/belay/e2e/internal/harness"
	"belay.dev/belay/e2e/internal/helm"
)

func volumeWaitsForItsAttachment(e *harness.Env) {
	const attacher = "external-attacher/disks-example-com"
	name := e.Name("disk")
	objects, err := cluster.Decode(fmt.Appendf(nil, `
apiVersion: v1
kind: PersistentVolume
metadata: {name: %[1]s, finalizers: [%[2]s]}
spec: {capacity: {storage: 1Gi}, accessModes: [ReadWriteOnce], csi: {driver: disks.example.com, volumeHandle: a}}
---
apiVersion: storage.k8s.io/v1
kind: VolumeAttachment
metadata: {name: %[1]s, finalizers: [%[2]s]}
spec: {attacher: disks.example.com, nodeName: gone, source: {persistentVolumeName: %[1]s}}`, name, attacher))
	e.Must(err)
	e.Create(objects...)
	_, err = e.Kubectl("", "patch", "volumeattachment", name, "--subresource=status", "--type=merge", "-p", `{"status":{"attached":true,"detachError":{"message":"instance not found"}}}`)
	e.Must(err)
	e.Delete(objects[1])
	e.Delete(objects[0])

	x := explainedBy(e, "instance not found", "pv/"+name)
	paste(e, x.fixWith(e, "volumeattachments").Commands)
	e.Gone(objects[1])
	// A real attacher frees the volume once its attachment has gone.
	e.RemoveFinalizer(objects[0], attacher)
	e.Gone(objects[0])
}

// explainedBy asks until the answer has that text.
func explainedBy(e *harness.Env, text string, args ...string) explanation {
	e.T.Helper()
	args = append([]string{"why"}, args...)
	e.Eventually(func() string { return belay(e, args...).stdout }).WithPolling(2 * time.Second).Should(ContainSubstring(text))
	return report[explanation](e, args...)
}

func ownConditionAndReference(e *harness.Env) {
	shop := e.Namespace().Name
	apply(e, fmt.Sprintf(`
apiVersion: example.com/v1
kind: Database
metadata: {name: orders, namespace: %[1]s, finalizers: [databases.test/drop]}
spec: {widgetRef: {kind: Widget, name: snapshot}}
status: {conditions: [{type: Ready, status: "False", reason: DeleteFailed, message: the snapshot still exists}]}`, shop))
	database, snapshot := cluster.Database.New(shop, "orders"), stuckWidget(e, shop, "snapshot", "someone")
	e.Delete(snapshot)
	e.Delete(database)

	explainedBy(e, "DeleteFailed): the snapshot still exists", "database/orders", "-n", shop)
	x := explainedBy(e, "what it names in spec.widgetRef.name", "database/orders", "-n", shop)
	paste(e, x.fixWith(e, backup).Commands)
	paste(e, x.fixWith(e, "databases.test/drop").Commands)
	e.Gone(snapshot, database)
}

func lookalikeGetsNoRights(e *harness.Env) {
	kind := cluster.CustomKind{Group: "queues.test", Kind: "Queue"}
	e.Install(kind)
	shop, home := e.Namespace().Name, e.Namespace().Name
	_, account := e.Account(home, "", cluster.Rule(kind.Group, kind.Resource(), "get", "list", "watch"))
	run(e, deployment(home, "queue-operator-metrics", account.Name, 1))
	queue := harness.Finalized(kind.New(shop, "jobs"), "queues.test/drain")
	e.Must(e.Client.Create(e.Ctx, queue, client.FieldOwner("queue-operator")))
	e.Delete(queue)

	x, _ := explained(e, "Finalizer > OperatorGone? > NotTheOperator?", "queue/jobs", "-n", shop)
	e.Expect(x.Fixes).NotTo(ContainElement(HaveField("Commands", ContainElement(ContainSubstring("--serviceaccount")))))
	paste(e, x.fixWith(e, "queues.test/drain").Commands)
	e.Gone(queue)
}

func twoTenantsRunOneOperator(e *harness.Env) {
	kind := cluster.CustomKind{Group: "lockers.test", Kind: "Locker"}
	e.Install(kind)
	var homes []string
	for range 2 {
		home := e.Namespace().Name
		_, account := e.Account(home, home, cluster.Rule(kind.Group, kind.Resource(), "get", "update"))
		run(e, deployment(home, "locker-operator", account.Name, 1))
		homes = append(homes, home)
	}
	// As in a held namespace, the Pod runs on after its workload has gone.
	var sets appsv1.ReplicaSetList
	e.Must(e.Client.List(e.Ctx, &sets, client.InNamespace(homes[0])))
	for _, workload := range []client.Object{deployment(homes[0], "locker-operator", "", 1), &sets.Items[0]} {
		e.Delete(workload, client.PropagationPolicy(metav1.DeletePropagationOrphan))
		e.Gone(workload)
	}
	locker := harness.Finalized(kind.New(homes[0], "sessions"), "lockers.test/flush")
	e.Must(e.Client.Create(e.Ctx, locker, client.FieldOwner("locker-operator")))
	e.Delete(locker)

	x := explainedBy(e, "its controller is Pod/"+homes[0]+"/locker-operator-", "locker/sessions", "-n", homes[0])
	e.Expect(fmt.Sprint(x)).NotTo(Or(ContainSubstring(homes[1]), ContainSubstring("--serviceaccount")))
	paste(e, x.fixWith(e, "lockers.test/flush").Commands)
	e.Gone(locker)
}

func mutatingWebhookBreaksUpdates(e *harness.Env) {
	shop := e.Namespace().Name
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: shop, Name: "job", Finalizers: []string{"batch.kubernetes.io/job-tracking"}}, Spec: podSpec()}
	injector := e.Serve(&admission.Webhook{Handler: admission.HandlerFunc(func(context.Context, admission.Request) admission.Response {
		return admission.Patched("", webhook.JSONPatchOp{Operation: "add", Path: "/spec/containers/-", Value: corev1.Container{Name: "proxy", Image: "localhost/none"}})
	})})
	e.Create(&admissionregistrationv1.MutatingWebhookConfiguration{ObjectMeta: metav1.ObjectMeta{Name: e.ID}, Webhooks: []admissionregistrationv1.MutatingWebhook{{
		Name: "inject.example.com", ClientConfig: injector.Webhook(), NamespaceSelector: e.Selector(),
		AdmissionReviewVersions: []string{"v1"}, SideEffects: new(admissionregistrationv1.SideEffectClassNone),
		Rules: []admissionregistrationv1.RuleWithOperations{{
			Operations: []admissionregistrationv1.OperationType{admissionregistrationv1.Update},
			Rule:       admissionregistrationv1.Rule{APIGroups: []string{""}, APIVersions: []string{"v1"}, Resources: []string{"pods"}},
		}},
	}}})
	probe := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: shop, Name: "probe"}, Spec: podSpec()}
	e.Eventually(func() error { return e.Client.Create(e.Ctx, probe) }).Should(Succeed())
	e.Eventually(func() error { return e.Client.Update(e.Ctx, probe, client.DryRunAll) }).ShouldNot(Succeed())
	e.Create(pod)
	e.Delete(pod)

	x := explainedBy(e, "mutating webhook inject.example.com", "pod/job", "-n", shop)
	e.Expect(x.Fixes).NotTo(ContainElement(HaveField("Commands", ContainElement(ContainSubstring("/metadata/finalizers")))), "a patch that was seen to be refused")
	paste(e, x.fixWith(e, "skip-terminating").Commands)
	e.Eventually(func() error { return e.Cluster.RemoveFinalizer(e.Ctx, pod, "batch.kubernetes.io/job-tracking") }).Should(Succeed())
	e.Gone(pod)
}

func dependentsComeBack(e *harness.Env) {
	owner := harness.ConfigMap(e.Namespace().Name, "cluster")
	e.Create(owner)
	member := func(n int) *corev1.Secret {
		secret := harness.Finalized(harness.Secret(owner.Namespace, fmt.Sprint("member-", n)), backup)
		secret.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(owner, corev1.SchemeGroupVersion.WithKind("ConfigMap"))}
		return secret
	}
	e.Create(member(0))
	e.Delete(owner, client.PropagationPolicy(metav1.DeletePropagationForeground))
	e.Refresh(owner)
	// Timestamps are in whole seconds.
	e.Eventually(time.Now).Should(BeTemporally(">", owner.DeletionTimestamp.Add(2*time.Second)))
	e.Create(member(1))
	e.RemoveFinalizer(member(0), backup)
	// A member that has been terminating for a minute counts as stuck, so the operator goes on making them.
	ctx, stop := context.WithCancel(e.Ctx)
	var operator sync.WaitGroup
	defer operator.Wait()
	defer stop()
	made := 1
	operator.Go(func() {
		wait.UntilWithContext(ctx, func(ctx context.Context) {
			made++
			_ = e.Client.Create(ctx, member(made))
		}, 10*time.Second)
	})

	x, _ := explained(e, "ForegroundDeletion > DependentsRecreated", "cm/cluster", "-n", owner.Namespace)
	e.Expect(x.Fixes).NotTo(ContainElement(HaveField("Risk", "force")))
	paste(e, x.fixWith(e, "--cascade=background").Commands)
	e.Gone(owner)
}

func leftoverWebhookRefusesALiveObject(e *harness.Env) {
	config := harness.Labelled(harness.ConfigMap(e.Namespace().Name, "settings"), "checked", "true")
	e.Create(config)
	deadWebhook(e, "DELETE")
	configuration := &admissionregistrationv1.ValidatingWebhookConfiguration{ObjectMeta: metav1.ObjectMeta{Name: e.ID}}
	e.Refresh(configuration)
	e.Delete(&corev1.Service{ObjectMeta: metav1.ObjectMeta{Namespace: configuration.Webhooks[0].ClientConfig.Service.Namespace, Name: "server"}})

	x, _ := explained(e, "AdmissionWebhookDown > ServiceGone", "cm/settings", "-n", config.Namespace)
	planned := belay(e, "plan", "cm/settings", "-n", config.Namespace, "--exit-code")
	e.Expect(planned.code).To(Equal(2))
	e.Expect(planned.stdout).To(And(ContainSubstring("would be refused"), ContainSubstring("kubectl delete validatingwebhookconfiguration/"+e.ID)))
	paste(e, x.fixWith(e, "kubectl delete validatingwebhookconfiguration").Commands)
	e.Eventually(func() error { return e.Client.Delete(e.Ctx, config) }).Should(Succeed())
}

func controllersHelmReleaseHasGone(e *harness.Env) {
	kind := cluster.CustomKind{Group: "topics.test", Kind: "Topic"}
	e.Install(kind)
	release := helm.Release{Cluster: e.Cluster, Namespace: e.Namespace().Name, Name: "broker"}
	e.Must(release.Install(e.Ctx, helm.Operator(kind), helm.Resource(kind, "orders")))
	topic := kind.New(release.Namespace, "orders")
	e.Change(topic, func() { harness.Finalized(topic, "topics.test/drop") })
	_, err := release.Run(e.Ctx, "uninstall")
	e.Must(err)

	x := explainedBy(e, "Helm release "+release.Namespace+"/broker", "topic/orders", "-n", release.Namespace)
	paste(e, x.fixWith(e, "topics.test/drop").Commands)
	e.Gone(topic)
}

func rootCausesAndWatch(e *harness.Env) {
	shop := e.Namespace().Name
	var stuck []client.Object
	for i := range 3 {
		stuck = append(stuck, harness.Finalized(harness.ConfigMap(shop, fmt.Sprint("zone-", i)), "records.example.org/withdraw"))
		e.Must(e.Client.Create(e.Ctx, stuck[i], client.FieldOwner("vanished")))
		e.Delete(stuck[i])
	}
	type cause struct {
		Cause string
		Stuck []ref
		Fix   *fix
	}
	causes := report[struct{ Causes []cause }](e, "why", "-A", "--older-than=0s").Causes
	e.Expect(causes).To(ContainElement(And(HaveField("Cause", "OperatorGone"), HaveField("Fix", Not(BeNil())),
		HaveField("Stuck", ContainElements(HaveField("Name", "zone-0"), HaveField("Name", "zone-2"))))))

	watch, printed := e.CLI("why", "cm/zone-0", "-n", shop, "--watch"), gbytes.NewBuffer()
	watch.Stdout = printed
	e.Must(watch.Start())
	e.Eventually(printed).Should(gbytes.Say("records.example.org/withdraw"))
	for _, obj := range stuck {
		e.RemoveFinalizer(obj, "records.example.org/withdraw")
	}
	e.Must(watch.Wait())
	e.Expect(printed).To(gbytes.Say("gone"))
}

func planSaysWhatWillHangOrBeStranded(e *harness.Env) {
	kind := cluster.CustomKind{Group: "buckets.test", Kind: "Bucket"}
	e.Install(kind)
	shop, home := e.Namespace().Name, e.Namespace().Name
	_, account := e.Account(home, "", cluster.Rule(kind.Group, kind.Resource(), "get", "update"))
	operator := deployment(home, "bucket-operator", account.Name, 1)
	run(e, operator)
	e.Must(e.Client.Create(e.Ctx, harness.Finalized(kind.New(shop, "images"), "buckets.test/empty"), client.FieldOwner("bucket-operator")))
	e.Expect(belay(e, "plan", "ns/"+shop, "--exit-code").code).To(BeZero())
	e.Expect(belay(e, "plan", "ns/"+home).stdout).To(MatchRegexp(`(?s)would strand.*Bucket/` + shop + "/images"))

	e.Delete(operator, client.PropagationPolicy(metav1.DeletePropagationForeground))
	e.Gone(operator)
	planned := belay(e, "plan", "ns/"+shop, "--exit-code")
	e.Expect(planned.code).To(Equal(2))
	e.Expect(planned.stdout).To(MatchRegexp(`(?s)will hang.*buckets.test/empty`))
}
