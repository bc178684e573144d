package cases

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/e2e/internal/cluster"
	"belay.dev/belay/e2e/internal/harness"
	"belay.dev/belay/e2e/internal/helm"
	"belay.dev/belay/e2e/internal/operators"
	"belay.dev/belay/e2e/internal/programs"
	"belay.dev/belay/policy/v1alpha1"
)

var helms = map[string]programs.Program{"Helm 3": programs.Helm3, "Helm 4": programs.Helm}

// installed is a release with an operator, which finishes its work on a deleted resource once done is closed.
type installed struct {
	helm.Release
	*harness.Env
	resource client.Object
	done     chan struct{}
}

// newRelease names a release in a new namespace. Its user is the test's own, since one user's requests get only a few seats.
func newRelease(e *harness.Env, program programs.Program) helm.Release {
	return helm.Release{Cluster: e.Cluster, Program: program, Namespace: e.Namespace().Name, Name: "db", Admin: e.ID}
}

// installOperator installs an operator for a kind in a new namespace, with more manifests.
func installOperator(e *harness.Env, program programs.Program, kind cluster.CustomKind, more ...string) installed {
	e.T.Helper()
	return installOperatorAs(e, newRelease(e, program), kind, more...)
}

func installOperatorAs(e *harness.Env, release helm.Release, kind cluster.CustomKind, more ...string) installed {
	e.T.Helper()
	e.Must(release.Install(e.Ctx, append(more, helm.Operator(kind))...))
	return runOperator(e, release, kind)
}

func runOperator(e *harness.Env, release helm.Release, kind cluster.CustomKind) installed {
	e.T.Helper()
	ns := release.Namespace
	r := installed{release, e, kind.New(ns, "orders"), make(chan struct{})}
	as, err := e.Cluster.AsServiceAccount(e.Ctx, client.ObjectKey{Namespace: ns, Name: "operator"})
	e.Must(err)
	e.T.Cleanup(operators.Run(e.Ctx, as.Client, operators.Hosted{Namespace: ns, Operator: operators.Backup{Namespace: ns, Kind: kind, Done: r.done}}).Stop)
	return r
}

var ordersManifest = helm.Resource(cluster.Database, "orders")

// installDatabase installs an operator and a Database of its own, with more manifests.
func installDatabase(e *harness.Env, program programs.Program, more ...string) installed {
	e.T.Helper()
	return installOperator(e, program, cluster.Database, append(more, ordersManifest)...).finalized()
}

// finalized waits until the operator has put its finalizer on the resource.
func (r installed) finalized() installed {
	r.T.Helper()
	r.Eventually(r.Live(r.resource)).Should(harness.HaveFinalizer(operators.Finalizer))
	return r
}

func (r installed) uninstall(flags ...string) string {
	r.T.Helper()
	out, err := r.Release.Run(r.Ctx, "uninstall", flags...)
	r.Must(err)
	return out
}

// beginUninstall starts an uninstall, and sees it wait with the resource deleted and the operator whole.
func (r installed) beginUninstall(flags ...string) *helm.Command {
	r.T.Helper()
	command := r.Start(r.Ctx, "uninstall", flags...)
	r.Eventually(r.Live(r.resource)).Should(harness.BeTerminating())
	r.Stays(r.Parts()...)
	r.Expect(command.Running()).To(BeTrue(), "Helm waits")
	return command
}

// finish lets the operator finish, and returns Helm's output once that has succeeded and left nothing.
func (r installed) finish(command *helm.Command) string {
	r.T.Helper()
	close(r.done)
	out, err := command.Wait()
	r.Must(err)
	r.Must(r.Env.Cluster.CheckGone(r.Ctx, r.resource))
	r.Gone(r.Parts()...)
	return out
}

// expectGoneAlready is for the moment at which Helm has returned: nothing may be pending.
func expectGoneAlready(e *harness.Env, objs ...client.Object) {
	e.T.Helper()
	for _, obj := range objs {
		e.Must(e.Cluster.CheckGone(e.Ctx, obj))
	}
}

func recordOf(r helm.Release) client.Object {
	return harness.Secret(r.Namespace, "sh.helm.release.v1."+r.Name+".v1")
}

func manifestOf(kind, name, more string) string {
	return fmt.Sprintf("{apiVersion: v1, kind: %s, metadata: {name: %s, %s}}", kind, name, more)
}

func TestOneHelmUninstallFinalizesTheResourceAndThenRemovesTheOperator(t *testing.T) {
	t.Parallel()
	// Helm 4.2's default wait can end before it has seen any object, and then fails on one that is still terminating.
	wait := map[string]string{"Helm 3": "--wait", "Helm 4": "--wait=legacy"}
	for version, program := range helms {
		for _, flags := range []string{"", wait[version] + " --cascade=foreground"} {
			t.Run(version+" "+flags, func(t *testing.T) {
				e := harness.Shared(t)
				policy := applyReadyMadeTeardown(e, "teardown-helm")
				r := installDatabase(e, program)
				held := func() []v1alpha1.HeldNamespace { e.Refresh(policy); return policy.Status.Held }

				command := r.beginUninstall(strings.Fields(flags)...)
				e.Eventually(held).Should(ConsistOf(And(HaveField("HelmRelease", "db"), HaveField("Awaiting", ContainSubstring("Database/orders")))))
				e.Eventually(e.Events(policy, "Held")).Should(ContainElement(HaveField("Note", And(ContainSubstring("Database"), Not(ContainSubstring("orders"))))))
				e.Expect(e.Ask("why", "deployment/operator", "-n", r.Release.Namespace)).To(And(ContainSubstring("Helm waits"), ContainSubstring("Database/orders")))

				e.Expect(r.finish(command)).To(MatchRegexp(`waited \w+ for Database/orders`))
				e.Eventually(held).Should(BeEmpty())
			})
		}
	}
}

func TestAHelmUninstallGoesOnAtTheTimeoutOrOnRequest(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		end  func(installed, *v1alpha1.TeardownPolicy)
		says string
	}{
		"timeout": {func(r installed, p *v1alpha1.TeardownPolicy) { r.Edit(p, func() { p.Spec.Timeout = seconds(5) }) }, "timed out after"},
		"audited": {func(r installed, p *v1alpha1.TeardownPolicy) { r.Edit(p, func() { p.Spec.Mode = v1alpha1.ModeAudit }) }, "uninstalled"},
		"label": {func(r installed, _ *v1alpha1.TeardownPolicy) {
			r.Must(r.Release.Kubectl(r.Ctx, "", "label", "secret", recordOf(r.Release).GetName(), "belay.dev/teardown=released"))
		}, "uninstalled"},
	} {
		t.Run(name, func(t *testing.T) {
			e := harness.Shared(t)
			policy := applyReadyMadeTeardown(e, "teardown-helm")
			r := installDatabase(e, programs.Helm)
			command := r.beginUninstall()

			c.end(r, policy)
			e.Expect(command.Wait()).To(ContainSubstring(c.says))
			expectGoneAlready(e, r.Parts()...)
			e.RemoveFinalizer(r.resource, operators.Finalizer)
		})
	}
}

func TestAnUninstallThatWasRolledBackIsNotReportedAsWaiting(t *testing.T) {
	e := harness.Shared(t)
	policy := applyReadyMadeTeardown(e, "teardown-helm")
	r := installDatabase(e, programs.Helm)
	record := recordOf(r.Release).(*corev1.Secret)
	e.Change(record, func() { e.Must(helm.MarkUninstalling(record)) })
	e.Expect(record.Annotations).To(HaveKey(v1alpha1.AnnotationUninstall))
	_, err := r.Release.Run(e.Ctx, "rollback", "1")
	e.Must(err)

	e.Delete(r.resource)
	e.Consistently(e.Events(policy, "Held")).WithTimeout(5 * time.Second).Should(BeEmpty())
	close(r.done)
	e.Gone(r.resource)
}

func TestAWaitIsNoLongerReportedAfterARollback(t *testing.T) {
	e := harness.Shared(t)
	policy := applyReadyMadeTeardown(e, "teardown-helm")
	r := installDatabase(e, programs.Helm)
	held := func() []v1alpha1.HeldNamespace {
		e.Refresh(policy)
		return policy.Status.Held
	}
	markUninstalling(r)
	e.Delete(r.resource)
	e.Eventually(held).Should(HaveLen(1))

	_, err := r.Release.Run(e.Ctx, "rollback", "1")
	e.Must(err)
	e.Eventually(held).Should(BeEmpty())
	e.Expect(e.Live(r.resource)()).To(harness.BeTerminating())
	close(r.done)
	e.Gone(r.resource)
}

func TestHelmWaitsForTheOperatorThatACorrectionNames(t *testing.T) {
	e := harness.Proxied(t)
	release := newRelease(e, programs.Helm)
	// Nothing about this workload says that it removes the finalizer.
	workload, dependent := bundleWorkload(release.Namespace, "keeper"), cluster.Database.New(release.Namespace, "orders")
	workload.TypeMeta = metav1.TypeMeta{APIVersion: "apps/v1", Kind: "Deployment"}
	manifest, err := json.Marshal(workload)
	e.Must(err)
	finalizer, protection, teardown := e.ID+".test/keep", protectOperators(e), e.Teardown()
	protection.Spec.Operators.Corrections = []v1alpha1.Correction{{Finalizer: finalizer, Workload: &v1alpha1.WorkloadReference{Namespace: release.Namespace, Name: workload.Name}}}
	teardown.Spec.Scope, teardown.Spec.HoldNeeded = v1alpha1.ScopeHelmRelease, true
	e.Apply(protection, teardown)
	e.Must(release.Install(e.Ctx, string(manifest), strings.Replace(finalizedManifest(cluster.Database, "orders", ""), slowFinalizer, finalizer, 1)))
	e.Eventually(func() error { return tryDelete(e, workload) }).Should(beProtected())

	command := release.Start(e.Ctx, "uninstall")
	e.Eventually(e.Live(dependent)).Should(harness.BeTerminating())
	e.Stays(workload)
	e.RemoveFinalizer(dependent, finalizer)
	e.Expect(command.Wait()).To(ContainSubstring("Database/orders"))
	expectGoneAlready(e, workload)
}

func TestAPolicysOwnHoldListOutlastsTheDependentsOfAHelmRelease(t *testing.T) {
	e := harness.Shared(t)
	policy := e.Teardown()
	policy.Spec.Scope, policy.Spec.Hold = v1alpha1.ScopeHelmRelease, []v1alpha1.Hold{{Kind: harness.Secrets}}
	e.Apply(policy)
	release := newRelease(e, programs.Helm)
	held, unheld, dependent := harness.Secret(release.Namespace, "held"), harness.ConfigMap(release.Namespace, "unheld"), cluster.Database.New(release.Namespace, "orders")
	e.Must(release.Install(e.Ctx, manifestOf("Secret", "held", ""), manifestOf("ConfigMap", "unheld", ""), finalizedManifest(cluster.Database, "orders", "")))

	command := release.Start(e.Ctx, "uninstall")
	e.Eventually(e.Live(dependent)).Should(harness.BeTerminating())
	e.Gone(unheld)
	e.Stays(held)
	e.RemoveFinalizer(dependent, slowFinalizer)
	e.Expect(command.Wait()).To(ContainSubstring("Database/orders"))
	expectGoneAlready(e, held)
}

// finalizedManifest has a finalizer that only the test removes.
func finalizedManifest(kind cluster.CustomKind, name, more string) string {
	return fmt.Sprintf("{apiVersion: %s/v1, kind: %s, metadata: {name: %s, finalizers: [%s]}, %s}", kind.Group, kind.Kind, name, slowFinalizer, more)
}

func TestNothingWaitsOutsideAnUninstallWithDependents(t *testing.T) {
	e := harness.Shared(t)
	policy := applyReadyMadeTeardown(e, "teardown-helm")
	r := installDatabase(e, programs.Helm)
	e.Must(r.Upgrade(e.Ctx, helm.Operator(cluster.Database), ordersManifest, manifestOf("ConfigMap", "extra", "")))
	_, err := r.Release.Run(e.Ctx, "rollback")
	e.Must(errors.Join(err, e.Cluster.CheckGone(e.Ctx, harness.ConfigMap(r.Release.Namespace, "extra"))))
	r.uninstall("--dry-run")
	e.Delete(r.Parts()[0])
	e.Expect(e.Live(r.resource)()).NotTo(harness.BeTerminating())
	e.RemoveFinalizer(r.resource, operators.Finalizer)

	plain := installOperator(e, programs.Helm, cluster.Database)
	e.Expect(plain.uninstall()).NotTo(ContainSubstring("belay"))
	expectGoneAlready(e, plain.Parts()...)

	e.Edit(policy, func() { policy.Spec.Mode = v1alpha1.ModeAudit })
	audited := installDatabase(e, programs.Helm)
	e.Expect(audited.uninstall()).To(MatchRegexp("would wait for Database/orders.*Audit mode"))
	expectGoneAlready(e, audited.Parts()...)
	e.Eventually(e.Events(policy, "WouldHold")).ShouldNot(BeEmpty())
	e.RemoveFinalizer(audited.resource, operators.Finalizer)
}

// Without Helm's record, a controller takes the release for gone, and leaves its objects in other namespaces behind.
func TestHelmsRecordOutlastsTheFinalizerThatUninstallsItsRelease(t *testing.T) {
	e := harness.Shared(t)
	policy := readyMade[*v1alpha1.TeardownPolicy](t, "teardown-helm")[1]
	policy.Name, policy.Spec.NamespaceSelector = e.ID, e.Selector()
	e.Apply(policy)
	ns, dependent, _ := namespaceWithDependent(e)
	release, elsewhere := helm.Release{Cluster: e.Cluster, Namespace: ns.Name, Name: "app"}, harness.ConfigMap(e.Namespace().Name, "elsewhere")
	e.Must(release.Install(e.Ctx, "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: elsewhere, namespace: "+elsewhere.Namespace+"}"))

	e.Delete(ns)
	awaitRefusedTeardown(e, ns)
	_, err := release.Run(e.Ctx, "uninstall")
	e.Must(err)
	e.RemoveFinalizer(dependent, slowFinalizer)
	e.Gone(elsewhere, ns)
}
