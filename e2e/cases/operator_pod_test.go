package cases

import (
	"os"
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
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

func TestAnOperatorsPodOutlivesItsResourceInAHelmUninstall(t *testing.T) {
	for version, program := range helms {
		t.Run(version, func(t *testing.T) {
			e := harness.Shared(t)
			r := installOperatorPod(e, program)
			applyReadyMadeTeardown(e, "teardown-helm")
			before, err := r.pods()
			e.Must(err)

			_, err = r.Run(e.Ctx, "uninstall")
			e.Must(err)
			e.Expect(e.Live(r.database)()).To(harness.BeTerminating())
			e.Consistently(r.pods).Should(ConsistOf(And(HaveField("UID", before[0].UID), HaveField("DeletionTimestamp", BeNil()))))

			secret := harness.Secret(r.Namespace, "operator")
			e.Change(secret, func() { secret.Data = map[string][]byte{"finished": []byte("yes")} })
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
