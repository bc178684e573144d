package cli

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gbytes"
	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/e2e/internal/cluster"
	"belay.dev/belay/e2e/internal/harness"
	"belay.dev/belay/e2e/internal/helm"
	"belay.dev/belay/e2e/internal/programs"
	"belay.dev/belay/policy/v1alpha1"
)

// fixed runs why --fix with those answers to its questions, and expects it to see the deletion finish.
func fixed(e *harness.Env, answers string, args ...string) string {
	e.T.Helper()
	r := answering(e, answers, append([]string{"why", "--fix"}, args...)...)
	e.Expect(r.code).To(BeZero())
	return r.stdout
}

// everySecond repeats an operator's work until that succeeds.
func everySecond(e *harness.Env, work func(context.Context) error) {
	go func() {
		_ = wait.PollUntilContextCancel(e.Ctx, time.Second, true, func(ctx context.Context) (bool, error) { return work(ctx) == nil, nil })
	}()
}

func fixGivesRightsAndTakesThemBack(e *harness.Env) {
	kind := cluster.CustomKind{Group: "invoices.test", Kind: "Invoice"}
	e.Install(kind)
	shop, home := e.Namespace(), e.Namespace().Name
	operator, account := e.Account(home, shop.Name, cluster.Rule(kind.Group, kind.Resource(), "get", "update", "patch"))
	run(e, deployment(home, "invoices-operator", account.Name, 1))
	invoice := harness.Finalized(kind.New(shop.Name, "orders"), backup)
	e.Must(e.Client.Create(e.Ctx, invoice, client.FieldOwner("invoices-operator")))
	e.Delete(shop)
	target := "ns/" + shop.Name
	explained(e, "Terminating > Finalizer > Operator? > OperatorForbidden", target)
	granted := metav1.ObjectMeta{Name: "finish-invoices-" + home + "-" + account.Name}
	role, binding := &rbacv1.ClusterRole{ObjectMeta: granted}, &rbacv1.ClusterRoleBinding{ObjectMeta: granted}

	unconfirmed := belay(e, "why", target, "--fix", "--yes", "--force")
	e.Expect(unconfirmed.code).To(Equal(1))
	e.Expect(unconfirmed.stdout).To(ContainSubstring("--yes confirms no guess"))
	goneNow(e, role, binding)
	e.Expect(e.Live(invoice)()).To(harness.HaveFinalizer(backup))

	// A role of that name which grants more is someone else's.
	other := &rbacv1.ClusterRole{ObjectMeta: granted, Rules: []rbacv1.PolicyRule{cluster.Rule("", "secrets", "get")}}
	e.Create(other)
	e.Expect(answering(e, "y\n", "why", target, "--fix").stderr).To(ContainSubstring("grants something else"))
	goneNow(e, binding)
	e.Expect(e.Live(other)()).NotTo(BeNil())
	e.Delete(other)

	interrupted, printed := e.CLI("why", target, "--fix"), gbytes.NewBuffer()
	interrupted.Stdin, interrupted.Stdout, interrupted.Stderr = strings.NewReader("y\n"), printed, io.Discard
	e.Must(interrupted.Start())
	e.Eventually(printed).Should(gbytes.Say("Waiting"))
	e.Expect(e.Live(binding)()).NotTo(BeNil())
	e.Must(interrupted.Process.Signal(os.Interrupt))
	e.Expect(interrupted.Wait()).To(MatchError("exit status 130"))
	goneNow(e, role, binding)
	explained(e, "Terminating > Finalizer > Operator? > OperatorForbidden", target)

	finalizeAs(e, operator, invoice)
	fixed(e, "", target, "--yes", "--operator", "deployment/"+home+"/invoices-operator")
	goneNow(e, shop, role, binding)
}

func fixTakesEachRootCauseInTurn(e *harness.Env) {
	shop, home := e.Namespace().Name, e.Namespace().Name
	user, account := e.Account(home, shop, cluster.Rule("example.com", "widgets", "get", "update", "patch"))
	operator := deployment(home, "payroll-operator", account.Name, 0)
	e.Create(operator)
	widget, zone := stuckWidget(e, shop, "orders", "payroll-operator"), harness.Finalized(harness.ConfigMap(shop, "zone"), "records.test/withdraw")
	live := harness.Finalized(harness.ConfigMap(shop, "live"), "records.test/withdraw")
	e.Create(zone, live)
	deadWebhook(e, "UPDATE")
	configuration := &admissionregistrationv1.ValidatingWebhookConfiguration{ObjectMeta: metav1.ObjectMeta{Name: e.ID}}
	e.Refresh(configuration)
	e.Delete(&corev1.Service{ObjectMeta: metav1.ObjectMeta{Namespace: configuration.Webhooks[0].ClientConfig.Service.Namespace, Name: "server"}})
	e.Delete(widget)
	e.Delete(zone)
	explained(e, "AdmissionWebhookDown > ServiceGone", "widget/orders", "-n", shop)
	finalized, scaled := widget.DeepCopyObject().(client.Object), operator.DeepCopy()
	everySecond(e, func(ctx context.Context) error {
		if err := e.Client.Get(ctx, client.ObjectKeyFromObject(scaled), scaled); err != nil || *scaled.Spec.Replicas == 0 {
			return fmt.Errorf("not running: %w", err)
		}
		return user.RemoveFinalizer(ctx, finalized, backup)
	})

	// The user keeps the webhook's configuration, and agrees to all else.
	fix, printed := e.CLI("why", "-n", shop, "--older-than=0s", "--fix", "--force"), gbytes.NewBuffer()
	answers, err := fix.StdinPipe()
	e.Must(err)
	fix.Stdout, fix.Stderr = printed, answerer(func(question string) {
		_, _ = io.WriteString(answers, map[bool]string{true: "n\n", false: "y\n"}[strings.Contains(question, "removed for good")])
	})
	e.Expect(fix.Run()).To(Succeed(), func() string { return string(printed.Contents()) })
	goneNow(e, widget, zone)
	e.Expect(string(printed.Contents())).NotTo(ContainSubstring("Remove finalizer " + backup))
	e.Expect(e.Live(live)()).To(harness.HaveFinalizer("records.test/withdraw"))
	e.Refresh(configuration)
	e.Expect(configuration.Webhooks[0].FailurePolicy).To(HaveValue(Equal(admissionregistrationv1.Fail)))
}

// answerer is told each question that a command writes.
type answerer func(question string)

func (a answerer) Write(text []byte) (int, error) {
	if strings.HasSuffix(string(text), "[y/N] ") {
		a(string(text))
	}
	return len(text), nil
}

func fixKeepsTheDiskOfAClaimInUse(e *harness.Env) {
	shop := e.Namespace().Name
	e.Must(e.Cluster.InstallHostPathClass(e.Ctx))
	claim := cluster.HostPathClaim(shop, "data")
	e.Create(claim)
	e.Eventually(func() corev1.PersistentVolumeClaimPhase { e.Refresh(claim); return claim.Status.Phase }).Should(Equal(corev1.ClaimBound))
	pod := schedule(e, shop, corev1.Volume{Name: "data", VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: "data"}}})
	volume := &corev1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: claim.Spec.VolumeName}}
	e.Delete(claim)

	e.Expect(belay(e, "why", "pvc/data", "-n", shop, "--fix", "--yes", "--force").code).To(Equal(1))
	e.Expect(e.Live(pod)()).NotTo(harness.BeTerminating())
	// The Pod may go, its dead node isn't tainted, and so it is deleted by force.
	fixed(e, "y\nn\ny\n", "pvc/data", "-n", shop, "--force")
	e.Eventually(func() corev1.PersistentVolumePhase { e.Refresh(volume); return volume.Status.Phase }).Should(Equal(corev1.VolumeReleased))
	e.Expect(volume.Spec.HostPath.Path).To(BeADirectory())

	left, _ := explained(e, "VolumeReleased > VolumeReleased", "pv/"+volume.Name)
	paste(e, left.Fixes[0].Commands)
	e.Gone(volume)
	e.Expect(volume.Spec.HostPath.Path).NotTo(BeADirectory())
}

func fixBringsAnOperatorBackFromHelmsHistory(e *harness.Env) {
	kind := cluster.CustomKind{Group: "topics.test", Kind: "Stream"}
	e.Install(kind)
	release := helm.Release{Cluster: e.Cluster, Namespace: e.Namespace().Name, Name: "broker"}
	e.Must(release.Install(e.Ctx, helm.Operator(kind)))
	topic := harness.Finalized(kind.New(release.Namespace, "orders"), "topics.test/drop")
	e.Create(topic)
	_, err := release.Run(e.Ctx, "uninstall", "--keep-history")
	e.Must(err)
	e.Gone(release.Parts()...)
	e.Eventually(func(g Gomega) {
		var pods corev1.PodList
		g.Expect(e.Client.List(e.Ctx, &pods, client.InNamespace(release.Namespace))).To(Succeed())
		g.Expect(pods.Items).To(BeEmpty())
	}).Should(Succeed())
	e.Delete(topic)
	finalized := topic.DeepCopyObject().(client.Object)
	everySecond(e, func(ctx context.Context) error {
		if err := e.Client.Get(ctx, client.ObjectKeyFromObject(release.Parts()[0]), release.Parts()[0]); err != nil {
			return err
		}
		return e.Cluster.RemoveFinalizer(ctx, finalized, "topics.test/drop")
	})

	program, err := programs.Helm.Find(e.Ctx)
	e.Must(err)
	fix := e.CLI("why", "stream/orders", "-n", release.Namespace, "--fix")
	fix.Stdin, fix.Env = strings.NewReader("y\n"), append(fix.Env, "PATH="+filepath.Dir(program))
	output, err := fix.CombinedOutput()
	e.Expect(err).NotTo(HaveOccurred(), string(output))
	e.Expect(string(output)).To(ContainSubstring("helm rollback broker 1"))
	e.Gone(append(release.Parts(), topic)...)
}

func fixLiftsTheProtectionThatACleanUpMeets(e *harness.Env) {
	shop, home := e.Namespace().Name, e.Namespace().Name
	policy := e.Protection(nil, v1alpha1.Protect{Kind: v1alpha1.Kind{Kind: "Secret"}}, v1alpha1.Protect{Kind: v1alpha1.Kind{Group: "example.com", Kind: "Database"}})
	e.Apply(policy)
	operator, account := e.Account(home, shop, cluster.Rule("example.com", "widgets", "get", "update", "patch"), cluster.Rule("", "secrets", "delete"))
	run(e, deployment(home, "vault-operator", account.Name, 1))
	keys, database := harness.Secret(shop, "keys"), cluster.Database.New(shop, "main")
	e.Create(keys, database)
	e.Eventually(func() error { return e.Client.Delete(e.Ctx, keys, client.DryRunAll) }).ShouldNot(Succeed())
	widget := stuckWidget(e, shop, "orders", "vault-operator")
	e.Delete(widget)
	// This operator reports nothing, so only Belay's own event tells of the refusal.
	finalized := widget.DeepCopyObject().(client.Object)
	everySecond(e, func(ctx context.Context) error {
		if err := client.IgnoreNotFound(operator.Client.Delete(ctx, harness.Secret(shop, "keys"))); err != nil {
			return err
		}
		return operator.RemoveFinalizer(ctx, finalized, backup)
	})

	_, text := explained(e, "Finalizer > CleanUpRefused? > Protected", "widget/orders", "-n", shop)
	e.Expect(text).To(ContainSubstring("ProtectionPolicy " + policy.Name + " protects Secret/" + shop + "/keys"))
	e.Expect(belay(e, "why", "widget/orders", "-n", shop, "--fix", "--yes").code).To(Equal(1))
	fixed(e, "y\n", "widget/orders", "-n", shop)
	goneNow(e, keys, widget)

	tenant, _ := e.Account(shop, shop, cluster.Rule("example.com", "databases", "get", "delete"))
	_, text = explained(e, "Protected", "database/main", "-n", shop, as(e, tenant))
	e.Expect(text).To(ContainSubstring("ProtectionPolicy " + policy.Name))
	e.Expect(e.Live(database)()).NotTo(harness.BeTerminating())
}

// goneNow doesn't wait, since a command that has returned must have finished its work.
func goneNow(e *harness.Env, objects ...client.Object) {
	e.T.Helper()
	for _, obj := range objects {
		e.Must(e.Cluster.CheckGone(e.Ctx, obj))
	}
}

func fixForcesOnlyOnRequestWhatLostItsCredentials(e *harness.Env) {
	shop, home := e.Namespace().Name, e.Namespace().Name
	_, account := e.Account(home, shop, cluster.Rule("example.com", "databases", "get", "update"))
	run(e, deployment(home, "ledger-operator", account.Name, 1))
	database := harness.Finalized(cluster.Database.New(shop, "orders"), "ledgers.test/drop")
	database.Object["spec"] = map[string]any{"credentialsSecretRef": map[string]any{"name": "login"}}
	e.Must(e.Client.Create(e.Ctx, database, client.FieldOwner("ledger-operator")))
	e.Delete(database)

	unforced := belay(e, "why", "database/orders", "-n", shop, "--fix", "--yes")
	e.Expect(unforced.stdout).To(ContainSubstring("Create Secret/" + shop + "/login again"))
	e.Expect(unforced.code).To(Equal(1))
	e.Expect(e.Live(database)()).NotTo(BeNil())
	fixed(e, "", "database/orders", "-n", shop, "--yes", "--force")
	goneNow(e, database)
}
