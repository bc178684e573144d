package cases

import (
	"os"
	"testing"

	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/e2e/internal/chart"
	"belay.dev/belay/e2e/internal/cluster"
	"belay.dev/belay/e2e/internal/harness"
	"belay.dev/belay/e2e/internal/helm"
	"belay.dev/belay/e2e/internal/operators"
	"belay.dev/belay/e2e/internal/programs"
)

// podRelease is a release whose operator runs in its own Pod, with the token that the node gives it.
type podRelease struct {
	helm.Release
	e        *harness.Env
	database client.Object
}

func installOperatorPod(e *harness.Env, program programs.Program) podRelease {
	e.T.Helper()
	image := os.Getenv(chart.OperatorVariable)
	if image == "" {
		e.T.Skipf("needs a node that has the image named in $%s", chart.OperatorVariable)
	}
	ns := e.Namespace().Name
	r := podRelease{helm.Release{Cluster: e.Cluster, Program: program, Namespace: ns, Name: "db"}, e, cluster.Database.New(ns, "orders")}
	e.Must(r.Install(e.Ctx, helm.OperatorFrom(image, cluster.Database), helm.Resource(cluster.Database, "orders")))
	e.Eventually(e.Live(r.database)).Should(harness.HaveFinalizer(operators.Finalizer))
	return r
}

func (r podRelease) pods() ([]corev1.Pod, error) {
	var list corev1.PodList
	err := r.e.Client.List(r.e.Ctx, &list, client.InNamespace(r.Namespace))
	return list.Items, err
}

// stillRunning matches a list of Pods that has just the operator's present one, which nobody has deleted.
func (r podRelease) stillRunning() OmegaMatcher {
	pods, err := r.pods()
	r.e.Expect(pods, err).To(HaveLen(1))
	return ConsistOf(And(HaveField("UID", pods[0].UID), HaveField("DeletionTimestamp", BeNil())))
}

// finishBackups lets the operator remove its finalizers.
func (r podRelease) finishBackups() {
	secret := harness.Secret(r.Namespace, "operator")
	r.e.Change(secret, func() { secret.Data = map[string][]byte{"finished": []byte("yes")} })
}

func TestAnOperatorsPodOutlivesItsResourceInAHelmUninstall(t *testing.T) {
	t.Parallel()
	for version, program := range helms {
		t.Run(version, func(t *testing.T) {
			e := harness.Shared(t)
			r := installOperatorPod(e, program)
			applyReadyMadeTeardown(e, "teardown-helm")
			samePodRuns := r.stillRunning()

			uninstall := r.Start(e.Ctx, "uninstall")
			e.Eventually(e.Live(r.database)).Should(harness.BeTerminating())
			e.Consistently(r.pods).Should(samePodRuns)

			r.finishBackups()
			e.Expect(uninstall.Wait()).To(ContainSubstring("for Database/orders"))
			e.Gone(append(r.Parts(), r.database)...)
			e.Eventually(r.pods).Should(BeEmpty())
		})
	}
}

func TestAnOperatorsPodGoesBeforeItsResourceWithoutAPolicy(t *testing.T) {
	e := harness.Shared(t)
	r := installOperatorPod(e, programs.Helm)
	_, err := r.Run(e.Ctx, "uninstall")
	e.Must(err)
	e.Eventually(r.pods).Should(BeEmpty())
	e.Expect(e.Live(r.database)()).To(harness.BeTerminating())
	e.RemoveFinalizer(r.database, operators.Finalizer)
}

func TestAnOperatorsPodStaysUntilItsObjectsHaveGone(t *testing.T) {
	e := harness.Shared(t)
	r := installOperatorPod(e, programs.Helm)
	policy := protectOperators(e)
	e.Apply(policy)
	operator := r.Parts()[0].(*appsv1.Deployment)
	e.Eventually(learnedBy(e, policy)).Should(HaveField("Attributed", ContainElement(behind(operator))))
	e.Ready(policy)
	samePodRuns := r.stillRunning()

	for _, part := range r.Parts() {
		e.Expect(e.Client.Delete(e.Ctx, part)).To(And(Satisfy(apierrors.IsForbidden), MatchError(ContainSubstring("orders, whose finalizer"))), "%T", part)
	}

	e.Delete(r.database)
	result := deleteInBackground(func() error { return e.Client.Delete(e.Ctx, operator) })
	e.Consistently(r.pods).Should(samePodRuns)
	stillWaiting(e, result)

	r.finishBackups()
	e.Eventually(result).Should(Receive(Succeed()))
	e.Gone(r.database, operator)
	e.Eventually(r.pods).Should(BeEmpty())
}
