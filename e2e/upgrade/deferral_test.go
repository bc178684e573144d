package upgrade

import (
	"os"
	"path/filepath"
	"testing"

	. "github.com/onsi/gomega"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/e2e/internal/cluster"
	"belay.dev/belay/e2e/internal/harness"
	"belay.dev/belay/e2e/internal/helm"
	"belay.dev/belay/e2e/internal/programs"
	"belay.dev/belay/policy/v1alpha1"
)

// The release stored the deletes of a Helm uninstall in a DeferredUninstall, and made them later.
func TestAnUpgradeWithADeferredUninstallInFlight(t *testing.T) {
	e := harness.Own(t, harness.Options{Stopped: true})
	_, err := e.Cluster.Grant(e.Ctx, "released", cluster.Rule("belay.dev", "deferreduninstalls", "create", "patch", "update", "delete"))
	e.Must(err)
	upgrade := startReleased(e)
	released, err := programs.ReleasedSource(e.Ctx)
	e.Must(err)
	present, err := programs.Root()
	e.Must(err)
	policy := &v1alpha1.TeardownPolicy{ObjectMeta: metav1.ObjectMeta{Name: "helm"}}
	applyTeardownHelm(e, released)
	e.Ready(policy)

	deferred, database := installWithDatabase(e)
	e.Expect(deferred.Run(e.Ctx, "uninstall")).To(ContainSubstring("is deleted once"))
	chart := helm.Release{Cluster: e.Cluster, Namespace: cluster.BelayAccount.Namespace, Name: "belay"}
	out, err := chart.Run(e.Ctx, "upgrade --install", filepath.Join(present, "config", "chart"), "--dry-run=server", "--set=preflight=false")
	e.Expect(err).To(HaveOccurred())
	e.Expect(out).To(ContainSubstring("kubectl get deferreduninstalls"))

	// Nothing stops an upgrade by kustomize. The deletes are then never made, and the changelog's command lists them.
	upgrade()
	e.Eventually(e.Condition(policy, v1alpha1.ConditionReady)).Should(HaveField("Message", ContainSubstring("impersonate")))
	e.RemoveFinalizer(database, operatorFinalizer)
	e.Stays(deferred.Parts()...)
	e.Expect(e.Kubectl("", "get", "deferreduninstalls", "-o", "jsonpath={.items[*].spec.deletes[*].kind}")).To(ContainSubstring("Deployment"))
	definition := &apiextensionsv1.CustomResourceDefinition{ObjectMeta: metav1.ObjectMeta{Name: "deferreduninstalls.belay.dev"}}
	e.Delete(definition)
	e.Gone(definition)

	// The stored policy keeps its meaning once Belay has the new right, and the present file replaces it.
	e.Refresh(policy)
	e.Must(e.Cluster.GrantFor(e.Ctx, policy))
	e.Ready(policy)
	expectHelmWaits(e)
	applyTeardownHelm(e, present)
	e.Ready(policy)
	stored := &v1alpha1.TeardownPolicy{ObjectMeta: metav1.ObjectMeta{Name: "helm"}}
	e.Refresh(stored)
	e.Expect(stored.Spec).To(And(HaveField("HoldNeeded", true), HaveField("Hold", BeEmpty())))
	expectHelmWaits(e)
}

func applyTeardownHelm(e *harness.Env, source string) {
	e.T.Helper()
	file, err := os.ReadFile(filepath.Join(source, "config", "policies", "teardown-helm.yaml"))
	e.Must(err)
	out, err := e.Kubectl(string(file), "apply", "-f", "-")
	e.Expect(err).NotTo(HaveOccurred(), out)
}

func installWithDatabase(e *harness.Env) (helm.Release, client.Object) {
	e.T.Helper()
	release := helm.Release{Cluster: e.Cluster, Namespace: e.Namespace().Name, Name: "db"}
	e.Must(release.Install(e.Ctx, helm.Operator(cluster.Database),
		"{apiVersion: example.com/v1, kind: Database, metadata: {name: orders, finalizers: ["+operatorFinalizer+"]}}"))
	return release, cluster.Database.New(release.Namespace, "orders")
}

func expectHelmWaits(e *harness.Env) {
	e.T.Helper()
	release, database := installWithDatabase(e)
	uninstall := release.Start(e.Ctx, "uninstall")
	e.Eventually(e.Live(database)).Should(harness.BeTerminating())
	e.Stays(release.Parts()...)
	e.RemoveFinalizer(database, operatorFinalizer)
	e.Expect(uninstall.Wait()).To(ContainSubstring("for Database/orders"))
	e.Gone(release.Parts()...)
}
