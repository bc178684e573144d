package cli

import (
	"fmt"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/e2e/internal/cluster"
	"belay.dev/belay/e2e/internal/harness"
	"belay.dev/belay/e2e/internal/helm"
)

type scanned struct {
	Section, Cause string
	Objects        []ref
	Evidence       []string
	Fixes          []fix
}

func scan(e *harness.Env, args ...string) []scanned {
	e.T.Helper()
	return report[struct{ Findings []scanned }](e, append([]string{"scan"}, args...)...).Findings
}

func findingOn(cause, name string) OmegaMatcher {
	return And(HaveField("Cause", cause), HaveField("Objects", ContainElement(HaveField("Name", name))), HaveField("Evidence", Not(BeEmpty())), HaveField("Fixes", Not(BeEmpty())))
}

func TestScan(t *testing.T) {
	e := harness.Own(t, harness.Options{})
	// The kinds that every test cluster has are the one thing that nothing runs a controller for.
	e.Expect(scan(e, "-A")).To(ConsistOf(findingOn("DefinitionWithoutController", "widgets.example.com")))
	t.Run("fix of every root cause", func(t *testing.T) { fixCleansUpAWholeCluster(e.Within(t)) })
	sideBySide(e, "one namespace", map[string]func(*harness.Env){
		"leftovers":  scanFindsLeftovers,
		"uninstall":  scanFinishesAnUninstallThatFailed,
		"hangs":      scanFindsWhatWillHang,
		"protection": fixLiftsTheProtectionThatACleanUpMeets,
	})
	// Its policy covers every namespace.
	t.Run("suggestions", func(t *testing.T) { enforcingWhatScanSuggestsCuresTheCase(e.Within(t)) })
}

func scanFindsLeftovers(e *harness.Env) {
	shop := e.Namespace().Name
	e.Install(cluster.CustomKind{Group: "argoproj.io", Kind: "Application"})
	release := helm.Release{Cluster: e.Cluster, Namespace: shop, Name: "gone"}
	config := func(name, annotations string) string {
		return fmt.Sprintf("apiVersion: v1\nkind: ConfigMap\nmetadata: {name: %s, annotations: {%s}}", name, annotations)
	}
	e.Must(release.Install(e.Ctx, config("left", ""), config("kept", "helm.sh/resource-policy: keep"), config("hook", "helm.sh/hook: post-install")))
	set := cluster.StatefulSet(shop, "db", 1)
	claim := &corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Namespace: shop, Name: "data-db-0"}}
	e.Create(set, harness.Labelled(harness.ConfigMap(shop, "rendered"), "app.kubernetes.io/managed-by", "Helm"))
	e.Eventually(e.Live(claim)).ShouldNot(BeNil())
	e.Expect(belay(e, "scan", "-n", shop, "--exit-code").code).To(BeZero())

	e.Delete(harness.Secret(shop, "sh.helm.release.v1.gone.v1"))
	e.Delete(set, client.PropagationPolicy(metav1.DeletePropagationForeground))
	e.Gone(set)
	apply(e, fmt.Sprintf(`
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: dangling, namespace: %[1]s}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: view}
subjects: [{kind: ServiceAccount, name: departed, namespace: %[1]s}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: %[1]s}
rules: [{apiGroups: [departed.test], resources: [queues/status], verbs: [update]}]
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: tracked
  namespace: %[1]s
  annotations: {argocd.argoproj.io/tracking-id: "departed:/ConfigMap:%[1]s/tracked"}
---
apiVersion: v1
kind: Secret
metadata:
  name: mirror
  namespace: %[1]s
  annotations: {reflector.v1.k8s.emberstack.com/reflects: default/absent, reflector.v1.k8s.emberstack.com/auto-reflects: "True"}`, shop))

	findings := scan(e, "-n", shop)
	e.Expect(findings).To(ConsistOf(
		And(findingOn("HelmReleaseGone", "left"), HaveField("Objects", HaveLen(1))),
		findingOn("HelmReleaseGone", "hook"), findingOn("StatefulSetGone", claim.Name), findingOn("SubjectsGone", "dangling"), findingOn("SourceGone", "mirror"),
		findingOn("GitOpsSourceGone", "tracked")))
	e.Expect(belay(e, "why", "pvc/"+claim.Name, "-n", shop).stdout).To(MatchRegexp("left behind: .*StatefulSet"))
	e.Expect(belay(e, "scan", "-n", shop, "--exit-code").code).To(Equal(2))
	for _, f := range findings {
		paste(e, f.Fixes[0].Commands)
	}
	e.Expect(scan(e, "-n", shop)).To(BeEmpty())

	unused, _ := explained(e, "RoleWithoutOperator? > RoleWithoutOperator", "clusterrole/"+shop)
	paste(e, unused.Fixes[0].Commands)
	goneNow(e, &rbacv1.ClusterRole{ObjectMeta: metav1.ObjectMeta{Name: shop}})
}

func scanFinishesAnUninstallThatFailed(e *harness.Env) {
	shop := e.Namespace().Name
	release := helm.Release{Cluster: e.Cluster, Namespace: shop, Name: "halted"}
	e.Must(release.Install(e.Ctx, "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: settings}"))
	// This user may begin the uninstall, but not delete the release's objects.
	release.Cluster, _ = e.Account(shop, shop, cluster.Rule("", "secrets", "get", "list", "update"), cluster.Rule("", "configmaps", "get"))
	release.Cluster.Kubeconfig = strings.TrimPrefix(as(e, release.Cluster), "--kubeconfig=")
	printed, err := release.Run(e.Ctx, "uninstall")
	e.Expect(err).To(HaveOccurred(), printed)

	findings := scan(e, "-n", shop)
	e.Expect(findings).To(ConsistOf(findingOn("UninstallUnfinished", "sh.helm.release.v1.halted.v1")))
	paste(e, findings[0].Fixes[0].Commands)
	e.Gone(harness.ConfigMap(shop, "settings"))
	e.Expect(scan(e, "-n", shop)).To(BeEmpty())
}

func scanFindsWhatWillHang(e *harness.Env) {
	shop := e.Namespace()
	e.Must(e.Client.Create(e.Ctx, harness.Finalized(harness.ConfigMap(shop.Name, "zone"), "zones.test/withdraw"), client.FieldOwner("departed")))
	findings := scan(e, "-n", shop.Name)
	e.Expect(findings).To(ConsistOf(And(findingOn("ControllerGone", "zone"), HaveField("Section", "WillHang"))))

	tenant, _ := e.Account(shop.Name, shop.Name, cluster.Rule("", "configmaps", "get", "list"))
	e.Expect(report[struct{ BlindSpots []blindSpot }](e, "scan", "-n", shop.Name, as(e, tenant)).BlindSpots).To(ContainElement(blindSpot{"secrets", "forbidden"}))

	e.Delete(shop)
	fixed(e, "", "ns/"+shop.Name, "--yes", "--force")
	e.Expect(belay(e, "scan", "-n", shop.Name).stdout).To(ContainSubstring("which doesn't exist"))
}

func enforcingWhatScanSuggestsCuresTheCase(e *harness.Env) {
	shop := e.Namespace().Name
	mirror := func(name, source string) client.Object {
		secret := harness.Secret(shop, name)
		secret.Annotations = map[string]string{"reflector.v1.k8s.emberstack.com/reflects": shop + "/" + source, "reflector.v1.k8s.emberstack.com/auto-reflects": "True"}
		return secret
	}
	e.Create(mirror("left", "absent"))
	suggested := belay(e, "scan", "-n", shop, "--suggest").stdout
	e.Expect(suggested).To(And(ContainSubstring("mode: Audit"), Not(ContainSubstring("mode: Enforce")), Not(ContainSubstring("kind: ClusterRole"))))
	apply := func(text string) {
		objects, err := cluster.Decode([]byte(text))
		e.Must(err)
		out, err := e.Kubectl(text, "apply", "-f", "-")
		e.Expect(err).NotTo(HaveOccurred(), out)
		for _, obj := range objects {
			if cluster.IsPolicy(obj) {
				e.Ready(obj)
			}
		}
	}
	apply(suggested)

	enforced := strings.ReplaceAll(suggested, "mode: Audit", "mode: Enforce")
	apply(answering(e, enforced, "check", "-f", "-", "--rbac").stdout)
	apply(enforced)
	e.Expect(belay(e, "scan", "-n", shop, "--suggest").stdout).To(BeEmpty(), "it would put the policy back into Audit mode")
	source, copied := harness.Secret(shop, "source"), mirror("copy", "source")
	e.Create(source, copied)
	e.Bound(source, copied)
	e.Delete(source)
	e.Gone(copied)
}
