package cli

import (
	"fmt"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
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
	sideBySide(e, "one namespace", map[string]func(*harness.Env){
		"leftovers":   scanFindsLeftovers,
		"hangs":       scanFindsWhatWillHang,
		"suggestions": enforcingWhatScanSuggestsCuresTheCase,
	})
}

func scanFindsLeftovers(e *harness.Env) {
	shop := e.Namespace().Name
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
apiVersion: v1
kind: Secret
metadata:
  name: mirror
  namespace: %[1]s
  annotations: {reflector.v1.k8s.emberstack.com/reflects: default/absent, reflector.v1.k8s.emberstack.com/auto-reflects: "True"}`, shop))

	findings := scan(e, "-n", shop)
	e.Expect(findings).To(ConsistOf(
		And(findingOn("HelmReleaseGone", "left"), HaveField("Objects", HaveLen(1))),
		findingOn("StatefulSetGone", claim.Name), findingOn("SubjectsGone", "dangling"), findingOn("SourceGone", "mirror")))
	e.Expect(belay(e, "why", "pvc/"+claim.Name, "-n", shop).stdout).To(MatchRegexp("left behind: .*StatefulSet"))
	e.Expect(belay(e, "scan", "-n", shop, "--exit-code").code).To(Equal(2))
	for _, f := range findings {
		paste(e, f.Fixes[0].Commands)
	}
	e.Expect(scan(e, "-n", shop)).To(BeEmpty())
}

func scanFindsWhatWillHang(e *harness.Env) {
	shop := e.Namespace()
	e.Must(e.Client.Create(e.Ctx, harness.Finalized(harness.ConfigMap(shop.Name, "zone"), "zones.test/withdraw"), client.FieldOwner("departed")))
	findings := scan(e, "-n", shop.Name)
	e.Expect(findings).To(ConsistOf(And(findingOn("ControllerGone", "zone"), HaveField("Section", "WillHang"))))

	tenant, _ := e.Account(shop.Name, shop.Name, cluster.Rule("", "configmaps", "get", "list"))
	e.Expect(report[struct{ BlindSpots []blindSpot }](e, "scan", "-n", shop.Name, as(e, tenant)).BlindSpots).To(ContainElement(blindSpot{"secrets", "forbidden"}))

	paste(e, findings[0].Fixes[len(findings[0].Fixes)-1].Commands)
	e.Delete(shop)
	e.Gone(shop)
}

func enforcingWhatScanSuggestsCuresTheCase(e *harness.Env) {
	release, resource, done := installOperator(e, "Journal")
	e.Expect(scan(e, "-n", release.Namespace)).To(ConsistOf(findingOn("OperatorRemoval", "orders")))
	suggested := belay(e, "scan", "-n", release.Namespace, "--suggest").stdout
	e.Expect(suggested).To(And(ContainSubstring("mode: Audit"), Not(ContainSubstring("mode: Enforce"))))
	e.Expect(answering(e, suggested, "check", "-f", "-").code).To(BeZero())

	objects, err := cluster.Decode([]byte(strings.ReplaceAll(suggested, "mode: Audit", "mode: Enforce")))
	e.Must(err)
	e.Create(objects...)
	for _, obj := range objects {
		if cluster.IsPolicy(obj) {
			e.Ready(obj)
		}
	}
	e.Expect(scan(e, "-n", release.Namespace)).To(BeEmpty())
	_, err = release.Run(e.Ctx, "uninstall")
	e.Must(err)
	e.Stays(release.Parts()...)
	close(done)
	e.Gone(append(release.Parts(), resource)...)
}
