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
)

// explainedBy asks until the answer has that text.
func explainedBy(e *harness.Env, text string, args ...string) explanation {
	e.T.Helper()
	args = append([]string{"why"}, args...)
	e.Eventually(func() string { return belay(e, args...).stdout }).WithPolling(2 * time.Second).Should(ContainSubstring(text))
	return report[explanation](e, args...)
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

func rootCausesAndWatch(e *harness.Env) {
	shop := e.Namespace().Name
	var stuck []client.Object
	for i := range 3 {
		stuck = append(stuck, harness.Finalized(harness.ConfigMap(shop, fmt.Sprint("zone-", i)), "records.example.org/withdraw"))
		e.Must(e.Client.Create(e.Ctx, stuck[i], client.FieldOwner("vanished")))
		e.Delete(stuck[i])
	}
	causes := rootCauses(e, "-A", "--older-than=0s")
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
