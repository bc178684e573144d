package install

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/e2e/internal/cluster"
	"belay.dev/belay/e2e/internal/programs"
)

const chartDir = "../../config/chart"

// helm runs a command that needs no cluster.
func helm(t *testing.T, args ...string) (string, error) {
	path, err := programs.Helm.Find(t.Context())
	NewWithT(t).Expect(err).NotTo(HaveOccurred())
	cmd := exec.CommandContext(t.Context(), path, args...)
	var stderr strings.Builder
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%w: %s", err, &stderr)
	}
	return string(out), nil
}

// renderObjects decodes the chart's objects strictly, so that a misspelt field fails.
func renderObjects(t *testing.T, flags ...string) []client.Object {
	g := NewWithT(t)
	out, err := helm(t, append([]string{"template", "any-name", chartDir, "--include-crds"}, flags...)...)
	g.Expect(err).NotTo(HaveOccurred())
	objects, err := cluster.Decode([]byte(out))
	g.Expect(err).NotTo(HaveOccurred())
	return objects
}

func render(t *testing.T, flags ...string) (names []string, dashboard string) {
	for _, obj := range renderObjects(t, flags...) {
		names = append(names, obj.GetObjectKind().GroupVersionKind().Kind+"/"+obj.GetName())
		if configMap, ok := obj.(*corev1.ConfigMap); ok {
			dashboard = configMap.Data["belay.json"]
		}
	}
	return names, dashboard
}

func renderDeployment(t *testing.T, flags ...string) appsv1.DeploymentSpec {
	for _, obj := range renderObjects(t, flags...) {
		if deployment, ok := obj.(*appsv1.Deployment); ok {
			return deployment.Spec
		}
	}
	t.Fatal("the chart has no Deployment")
	return appsv1.DeploymentSpec{}
}

// asArgoCD renders with the cluster's API versions but with no cluster to look into.
var asArgoCD = []string{"--api-versions=cert-manager.io/v1", "--api-versions=cert-manager.io/v1/Certificate"}

func TestChartPlacesItsReplicas(t *testing.T) {
	g := NewWithT(t)
	defaults := renderDeployment(t).Template.Spec
	g.Expect(defaults.Affinity.PodAntiAffinity.PreferredDuringSchedulingIgnoredDuringExecution).To(
		ContainElement(HaveField("PodAffinityTerm.TopologyKey", corev1.LabelHostname)))
	g.Expect(defaults.SecurityContext.RunAsUser).To(BeNil(), "OpenShift assigns the user")
	g.Expect(renderDeployment(t, "--set=hostNetwork=true").Strategy.RollingUpdate.MaxUnavailable.IntValue()).To(Equal(1), "an old replica must free its ports first")
}

func TestChartPassesOnWhatDistributionsNeed(t *testing.T) {
	g := NewWithT(t)
	const exclusion = "remediation.webhook.shoot.gardener.cloud/exclude"
	container := renderDeployment(t, "--set=webhook.port=10250", `--set-json=webhook.labels={"`+exclusion+`":"true"}`).Template.Spec.Containers[0]
	g.Expect(container.Ports).To(ContainElement(HaveField("ContainerPort", int32(10250))))
	g.Expect(container.Args).To(And(ContainElement("--webhook-label="+exclusion+"=true"), Not(ContainElement(HavePrefix("--webhook-owner-role")))))
	g.Expect(renderDeployment(t, asArgoCD...).Template.Spec.Containers[0].Args).To(ContainElement("--webhook-owner-role=belay"))
}

func TestARenderedChartNeverUninstallsBelay(t *testing.T) {
	g := NewWithT(t)
	plain, _ := render(t)
	g.Expect(plain).NotTo(ContainElement(HavePrefix("Job/")))

	// Of two sources of one variable the later wins, and only `kubectl apply` creates that one along with the Job.
	var job *batchv1.Job
	consent := map[string]string{}
	for _, obj := range renderObjects(t, asArgoCD...) {
		switch obj := obj.(type) {
		case *batchv1.Job:
			job = obj
		case *corev1.ConfigMap:
			consent[obj.Name] = obj.Data["CONSENT"]
		}
	}
	container := job.Spec.Template.Spec.Containers[0]
	g.Expect(container.Args).To(And(ContainElement("$(CONSENT)"), Not(ContainElement("--yes"))))
	g.Expect(consent[container.EnvFrom[len(container.EnvFrom)-1].ConfigMapRef.Name]).To(Equal("--dry-run"))
}

func TestChartRendersEverythingWithNoCluster(t *testing.T) {
	names, _ := render(t)
	NewWithT(t).Expect(names).To(ContainElements(
		"CustomResourceDefinition/ownershippolicies.belay.dev", "CustomResourceDefinition/teardownpolicies.belay.dev",
		"Issuer/belay-selfsigned", "Certificate/belay-ca", "Issuer/belay-ca", "Certificate/belay",
		"MutatingWebhookConfiguration/belay", "ValidatingWebhookConfiguration/belay",
		"Deployment/belay", "Service/belay", "PodDisruptionBudget/belay", "TeardownPolicy/default",
	))
}

func TestChartRendersEveryOption(t *testing.T) {
	g := NewWithT(t)
	names, dashboard := render(t, hardened, "--values=testdata/extras.yaml")
	g.Expect(names).To(ContainElements("ServiceMonitor/belay", "PrometheusRule/belay", "NetworkPolicy/belay", "ClusterRole/belay-extra"))
	g.Expect(names).NotTo(ContainElement(HavePrefix("Issuer/")))
	g.Expect(json.Valid([]byte(dashboard))).To(BeTrue())

	names, _ = render(t, asArgoCD[0], asArgoCD[1], "--set=metrics.enabled=false,teardownPolicy.enabled=false,guardrails.enabled=false,uninstallHook.enabled=false,podDisruptionBudget.enabled=false")
	g.Expect(names).NotTo(ContainElement(MatchRegexp("metrics|belay-uninstall|TeardownPolicy/|PodDisruptionBudget/")))
}

func TestChartRefusesBadValues(t *testing.T) {
	for value, message := range map[string]string{
		"replica=3":                                "replica",
		"teardownPolicy.spec.mode=audit":           "Audit",
		"guardrails.mode=enforce":                  "Enforce",
		"teardownPolicy.spec.timeout=1d":           "timeout",
		"certificate.issuerRef.kind=ClusterIssuer": "name",
		"rbac.readAll=false":                       "needs teardownPolicy.spec.waitFor.kinds",
		"webhook.client.name=kube-apiserver":       "needs webhook.client.caConfigMap",
	} {
		NewWithT(t).Expect(helm(t, "template", chartDir, "--set="+value)).Error().To(MatchError(ContainSubstring(message)), value)
	}
}

func TestEveryAlertHasATestAndARunbookEntry(t *testing.T) {
	g := NewWithT(t)
	read := func(path string) string {
		text, err := os.ReadFile(filepath.Join("../..", path))
		g.Expect(err).NotTo(HaveOccurred())
		return string(text)
	}
	alerts := regexp.MustCompile(`- alert: (\w+)`).FindAllStringSubmatch(read("config/chart/monitoring/alerts.yaml"), -1)
	g.Expect(alerts).NotTo(BeEmpty())
	for _, alert := range alerts {
		g.Expect(read("config/testdata/alerts.yaml")).To(ContainSubstring("alertname: " + alert[1] + "\n"))
		g.Expect(read("docs/monitoring.md")).To(ContainSubstring("\n### " + alert[1] + "\n"))
	}
}

func TestKindSuiteStopsWithoutAContainerEngine(t *testing.T) {
	cmd := exec.CommandContext(t.Context(), "make", "-f", "make/kind.mk", "e2e-kind")
	cmd.Dir, cmd.Env = "../..", []string{"PATH=" + t.TempDir()}
	out, err := cmd.CombinedOutput()
	g := NewWithT(t)
	g.Expect(err).To(HaveOccurred())
	g.Expect(string(out)).To(ContainSubstring("kind needs a container engine"))
}
