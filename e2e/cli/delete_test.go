package cli

import (
	"os"
	"path/filepath"
	"sync"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/e2e/internal/harness"
	"belay.dev/belay/e2e/internal/helm"
	"belay.dev/belay/e2e/internal/operators"
)

// installOperator installs an operator for a kind of its own, with one resource that it finalizes once done is closed.
func installOperator(e *harness.Env, name string) (release helm.Release, resource client.Object, done chan struct{}) {
	kind := e.NewKind(name, false)
	e.Install(kind)
	release, done = helm.Release{Cluster: e.Cluster, Namespace: e.Namespace().Name, Name: "db"}, make(chan struct{})
	e.Must(release.Install(e.Ctx, helm.Operator(kind), helm.Resource(kind, "orders")))
	reportReady(e, deployment(release.Namespace, "operator", "", 1))
	account, err := e.Cluster.AsServiceAccount(e.Ctx, client.ObjectKey{Namespace: release.Namespace, Name: "operator"})
	e.Must(err)
	operator := operators.Hosted{Namespace: release.Namespace, Operator: operators.Backup{Namespace: release.Namespace, Kind: kind, Done: done}}
	e.T.Cleanup(operators.Run(e.Ctx, client.WithFieldOwner(account.Client, "operator"), operator).Stop)
	resource = kind.New(release.Namespace, "orders")
	e.Eventually(e.Live(resource)).Should(harness.HaveFinalizer(operators.Finalizer))
	return release, resource, done
}

func deleteOrdersANamespace(e *harness.Env) {
	release, resource, done := installOperator(e, "Shard")
	target := "ns/" + release.Namespace
	e.Expect(belay(e, "delete", target, "--dry-run").stdout).To(MatchRegexp(`(?m)^1 +delete +Shard/`))
	e.Expect(answering(e, "n\n", "delete", target).code).To(Equal(1))
	e.Stays(resource)

	timedOut := belay(e, "delete", target, "--yes", "--timeout=3s")
	e.Expect(timedOut.stderr).To(ContainSubstring("running this again"))
	e.Expect(timedOut.stdout).To(ContainSubstring("its controller is Deployment/" + release.Namespace + "/operator"))
	e.Expect(e.Live(resource)()).To(And(harness.BeTerminating(), harness.HaveFinalizer(operators.Finalizer)))
	e.Stays(release.Parts()...)

	close(done)
	e.Expect(report[struct{ Done bool }](e, "delete", target, "--yes").Done).To(BeTrue())
	e.Must(e.Cluster.CheckGone(e.Ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: release.Namespace}}))
	e.Expect(belay(e, "delete", target, "--yes").stdout).To(ContainSubstring("nothing to delete"))
}

func deleteOrdersAHelmManifest(e *harness.Env) {
	release, resource, done := installOperator(e, "Replica")
	bystander := harness.ConfigMap(release.Namespace, "bystander")
	e.Create(bystander)
	manifest, err := release.Run(e.Ctx, "get manifest")
	e.Must(err)
	e.Expect(answering(e, "kind: [", "delete", "-f", "-", "--yes").stderr).To(ContainSubstring("<stdin>:1"))

	var result result
	var running sync.WaitGroup
	running.Go(func() { result = answering(e, manifest, "delete", "-n", release.Namespace, "-f", "-", "--yes") })
	e.Eventually(e.Live(resource)).Should(harness.BeTerminating())
	e.Stays(release.Parts()...)
	close(done)
	running.Wait()
	e.Expect(result.code).To(BeZero())
	e.Gone(append(release.Parts(), resource)...)
	e.Stays(bystander)
}

func deleteLeavesTheRestOfAReleaseToHelm(e *harness.Env) {
	release, resource, done := installOperator(e, "Mirror")
	close(done)
	plan := belay(e, "plan", "--release", release.Name, "-n", release.Namespace, "--exit-code")
	e.Expect(plan.stdout).To(ContainSubstring("delete --release db"))
	e.Expect(plan.code).To(Equal(2))

	e.Expect(belay(e, "delete", "--release", release.Name, "-n", release.Namespace, "--yes").stdout).To(ContainSubstring("helm uninstall db -n " + release.Namespace))
	e.Must(e.Cluster.CheckGone(e.Ctx, resource))
	e.Stays(release.Parts()...)
}

func deleteKeepsTheChildrenThatItsPlanKeeps(e *harness.Env) {
	kind := e.NewKind("Origin", false)
	e.Install(kind)
	e.Apply(e.Ownership(kind.PolicyKind(), harness.Secrets))
	home := e.Namespace().Name
	owner := harness.Finalized(kind.New(home, "owner"), backup)
	child := harness.Marked(harness.Secret(home, "child"), e.Mark(owner))
	e.Create(owner, child)
	e.Bound(owner, child)

	type receipt struct {
		User      string
		StartedAt time.Time
		Steps     []struct{ Outcome string }
		Remains   []struct{ Object ref }
	}
	var got receipt
	var running sync.WaitGroup
	running.Go(func() { got = report[receipt](e, "delete", "crd/"+kind.CRD().Name, "--yes") })
	e.Eventually(e.Live(owner)).Should(harness.BeTerminating())
	e.RemoveFinalizer(owner, backup)
	running.Wait()
	e.Stays(child)
	e.Expect(got.Steps).To(HaveExactElements(HaveField("Outcome", "gone"), HaveField("Outcome", "gone"), HaveField("Outcome", "")))
	e.Expect(got.Remains).To(ConsistOf(HaveField("Object.Name", "child")))
	e.Expect(got.User).NotTo(BeEmpty())
	e.Expect(got.StartedAt).NotTo(BeZero())
}

func deleteSelectsAsKubectlDoes(e *harness.Env) {
	home, folder := e.Namespace().Name, e.T.TempDir()
	secret := func(name string) *corev1.Secret { return harness.Secret(home, name) }
	selected := []client.Object{secret("a"), secret("b"), secret("c"), secret("built-d"), harness.Labelled(secret("e"), "app", "web"), harness.Labelled(harness.ConfigMap(home, "f"), "app", "web")}
	bystander := secret("d")
	e.Create(append(selected, bystander)...)
	e.Must(os.WriteFile(filepath.Join(folder, "secret.yaml"), []byte("{apiVersion: v1, kind: Secret, metadata: {name: d}}"), 0o600))
	e.Must(os.WriteFile(filepath.Join(folder, "kustomization.yaml"), []byte("{namePrefix: built-, resources: [secret.yaml]}"), 0o600))

	for _, args := range [][]string{{"secret", "a", "b"}, {"secret/c", "secret/missing"}, {"-k", folder}, {"secrets,cm", "-l", "app=web"}} {
		e.Expect(belay(e, append([]string{"delete", "--yes", "-n", home}, args...)...).stdout).To(HaveSuffix("Done.\n"))
	}
	e.Gone(selected...)
	e.Stays(bystander)
}
