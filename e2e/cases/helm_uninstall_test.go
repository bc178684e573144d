package cases

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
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

// installOperator installs an operator for a kind in a new namespace, with more manifests.
func installOperator(e *harness.Env, program programs.Program, kind cluster.CustomKind, more ...string) installed {
	e.T.Helper()
	ns := e.Namespace().Name
	r := installed{helm.Release{Cluster: e.Cluster, Program: program, Namespace: ns, Name: "db"}, e, kind.New(ns, "orders"), make(chan struct{})}
	e.Must(r.Release.Install(e.Ctx, append(more, helm.Operator(kind))...))
	as, err := e.Cluster.AsServiceAccount(e.Ctx, client.ObjectKey{Namespace: ns, Name: "operator"})
	e.Must(err)
	e.T.Cleanup(operators.Run(e.Ctx, as.Client, operators.Hosted{Namespace: ns, Operator: operators.Backup{Namespace: ns, Kind: kind, Done: r.done}}).Stop)
	return r
}

func installDatabase(e *harness.Env, program programs.Program) installed {
	e.T.Helper()
	r := installOperator(e, program, cluster.Database, helm.Resource(cluster.Database, "orders"))
	e.Eventually(e.Live(r.resource)).Should(harness.HaveFinalizer(operators.Finalizer))
	return r
}

func (r installed) uninstall(flags ...string) string {
	r.T.Helper()
	out, err := r.Release.Run(r.Ctx, "uninstall", flags...)
	r.Must(err)
	return out
}

func (r installed) records() ([]v1alpha1.DeferredUninstall, error) {
	var list v1alpha1.DeferredUninstallList
	err := r.Client.List(r.Ctx, &list)
	return slices.DeleteFunc(list.Items, func(record v1alpha1.DeferredUninstall) bool {
		return record.Spec.Release.Namespace != r.Release.Namespace
	}), err
}

// finish lets the operator finish, and sees the resource, the operator and the record go.
func (r installed) finish() {
	r.T.Helper()
	close(r.done)
	r.Gone(append(r.Parts(), r.resource)...)
	r.Eventually(r.records).Should(BeEmpty())
}

func TestOneHelmUninstallFinalizesTheResourceAndThenRemovesTheOperator(t *testing.T) {
	for version, program := range helms {
		for _, flags := range []string{"", "--wait", "--cascade=foreground", "--wait --cascade=foreground"} {
			t.Run(version+" "+flags, func(t *testing.T) {
				e := harness.Shared(t)
				policy := applyReadyMadeTeardown(e, "teardown-helm")
				r := installDatabase(e, program)
				uninstalled := make(chan error, 1)
				go func() {
					_, err := r.Release.Run(e.Ctx, "uninstall", strings.Fields(flags)...)
					uninstalled <- err
				}()

				e.Eventually(e.Live(r.resource)).Should(harness.BeTerminating())
				e.Eventually(r.records).Should(ConsistOf(HaveField("Status", And(HaveField("Deferred", int32(5)), HaveField("Message", ContainSubstring("Database/orders"))))))
				e.Eventually(func() []v1alpha1.HeldNamespace { e.Refresh(policy); return policy.Status.Held }).Should(ConsistOf(HaveField("HelmRelease", "db")))
				if e.Stays(r.Parts()...); flags == "" && program == programs.Helm {
					// A ServiceAccount that only a finalizer kept would stop working after a minute.
					e.Consistently(e.Live(r.resource), 90*time.Second, 5*time.Second).Should(harness.BeTerminating())
				}
				r.finish()
				e.Eventually(uninstalled).Should(Receive(Succeed()))
			})
		}
	}
}

func TestAnUninstallWaitsForTheObjectsOfACRDAmongTheTemplates(t *testing.T) {
	for version, program := range helms {
		t.Run(version, func(t *testing.T) {
			e := harness.Shared(t)
			applyReadyMadeTeardown(e, "teardown-helm")
			kind := e.NewKind("Ledger", false)
			r := installOperator(e, program, kind, helm.Definition(kind))
			e.Eventually(func() error { return e.Client.Create(e.Ctx, r.resource) }).Should(Succeed())
			e.Eventually(e.Live(r.resource)).Should(harness.HaveFinalizer(operators.Finalizer))

			e.Expect(r.uninstall()).To(ContainSubstring("is deleted once the dependent of release db has gone"))
			e.Stays(r.Parts()...)
			e.Expect(e.CLI("why", "deployment/operator", "-n", r.Release.Namespace).Output()).To(And(ContainSubstring("has deferred this delete"), ContainSubstring("Ledger/")))
			close(r.done)
			e.Gone(append(r.Parts(), kind.CRD())...)
		})
	}
}

func TestInstallingAReleaseAgainCancelsItsDeferredDeletes(t *testing.T) {
	for version, program := range helms {
		t.Run(version, func(t *testing.T) {
			e := harness.Shared(t)
			applyReadyMadeTeardown(e, "teardown-helm")
			r := installDatabase(e, program)
			r.uninstall()
			e.Must(r.Release.Install(e.Ctx, helm.Operator(cluster.Database)))
			close(r.done)
			e.Gone(r.resource)
			e.Eventually(r.records).Should(BeEmpty())
			e.Stays(r.Parts()...)
		})
	}
}

func TestDeferredDeletesOutlastARestart(t *testing.T) {
	e := harness.Exclusive(t)
	applyReadyMadeTeardown(e, "teardown-helm")
	r, unprotected := installDatabase(e, programs.Helm), installDatabase(e, programs.Helm3)
	r.uninstall()
	e.Must(e.Belay.Kill(e.Ctx))
	unprotected.uninstall()
	e.Gone(unprotected.Parts()...)
	e.RemoveFinalizer(unprotected.resource, operators.Finalizer)
	e.Must(e.Belay.Start(e.Ctx))
	e.Stays(r.Parts()...)
	r.finish()
}

func TestDeferredDeletesAreMadeAtTheTimeoutOrOnRequest(t *testing.T) {
	for name, end := range map[string]func(installed, *v1alpha1.TeardownPolicy){
		"timeout":        func(r installed, p *v1alpha1.TeardownPolicy) { r.Edit(p, func() { p.Spec.Timeout = seconds(5) }) },
		"policy audited": func(r installed, p *v1alpha1.TeardownPolicy) { r.Edit(p, func() { p.Spec.Mode = v1alpha1.ModeAudit }) },
		"label": func(r installed, _ *v1alpha1.TeardownPolicy) {
			records, err := r.records()
			r.Must(err)
			r.Expect(r.Kubectl("", "label", "deferreduninstall", records[0].Name, "belay.dev/teardown=released")).To(ContainSubstring("labeled"))
		},
	} {
		t.Run(name, func(t *testing.T) {
			e := harness.Shared(t)
			policy := applyReadyMadeTeardown(e, "teardown-helm")
			r := installDatabase(e, programs.Helm)
			r.uninstall()
			end(r, policy)
			e.Gone(r.Parts()...)
			e.Eventually(r.records).Should(BeEmpty())
			e.RemoveFinalizer(r.resource, operators.Finalizer)
		})
	}
}

func TestNothingIsDeferredOutsideAnUninstallWithDependents(t *testing.T) {
	e := harness.Shared(t)
	policy := applyReadyMadeTeardown(e, "teardown-helm")
	r := installDatabase(e, programs.Helm)
	chart := []string{helm.Operator(cluster.Database), helm.Resource(cluster.Database, "orders")}
	extra := harness.ConfigMap(r.Release.Namespace, "extra")
	e.Must(r.Upgrade(e.Ctx, append(chart, "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: extra}")...))
	_, err := r.Release.Run(e.Ctx, "rollback")
	e.Must(errors.Join(err, e.Cluster.CheckGone(e.Ctx, extra)))
	r.uninstall("--dry-run")
	e.Delete(r.Parts()[0])
	e.Expect(r.records()).To(BeEmpty())
	e.RemoveFinalizer(r.resource, operators.Finalizer)

	plain := installOperator(e, programs.Helm, cluster.Database)
	e.Expect(plain.uninstall()).NotTo(ContainSubstring("belay"))
	for _, part := range plain.Parts() {
		e.Must(e.Cluster.CheckGone(e.Ctx, part))
	}

	e.Edit(policy, func() { policy.Spec.Mode = v1alpha1.ModeAudit })
	audited := installDatabase(e, programs.Helm)
	e.Expect(audited.uninstall()).To(ContainSubstring("Audit mode"))
	e.Gone(audited.Parts()...)
	e.Eventually(e.Events(policy, "WouldHold")).ShouldNot(BeEmpty())
	e.RemoveFinalizer(audited.resource, operators.Finalizer)
	e.Eventually(audited.records).Should(BeEmpty())
}

func TestAReviewThatTheAPIServerDidNotSendDefersNothing(t *testing.T) {
	e := harness.Proxied(t)
	applyReadyMadeTeardown(e, "teardown-helm")
	r := installDatabase(e, programs.Helm)
	storage, deployment := harness.Secret(r.Release.Namespace, "sh.helm.release.v1.db.v1"), r.Parts()[0]
	e.Change(storage, func() { storage.Labels["status"] = "uninstalling" })
	e.Refresh(deployment)
	old, err := json.Marshal(deployment)
	e.Must(err)
	review := fmt.Appendf(nil, `{"apiVersion":"admission.k8s.io/v1","kind":"AdmissionReview","request":{"uid":"1","operation":"DELETE",`+
		`"kind":{"group":"apps","version":"v1","kind":"Deployment"},"namespace":%q,"name":"operator","oldObject":%s}}`, r.Release.Namespace, old)

	for _, path := range []string{"/validate/uninstall", "/validate/uninstall/guess"} {
		_, answer := reviewSender(e, e.Service.Replicas[0])(path, review)
		e.Expect(answer).To(ContainSubstring(`"allowed":true`))
	}
	e.Expect(e.Client.Delete(e.Ctx, deployment, client.DryRunAll)).To(MatchError(ContainSubstring("is deleted once")), "the API server's own review is deferred")
	e.Expect(r.records()).To(BeEmpty())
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
