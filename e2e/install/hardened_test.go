package install

import (
	"path/filepath"
	"strings"
	"testing"

	cmapi "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"
	. "github.com/onsi/gomega"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"belay.dev/belay/e2e/internal/chart"
	"belay.dev/belay/e2e/internal/harness"
)

const hardened = "--values=testdata/hardened.yaml"

// The second half reuses the control plane that the first leaves clean.
func TestHardenedChartAndThenKustomize(t *testing.T) {
	flag, authority := apiServerWithClientCertificate(t)
	s := newSite(t, flag, "--enable-admission-plugins=OwnerReferencesPermissionEnforcement")
	s.InstallCertManagerCRDs()
	s.StartCertManager()
	s.Must(s.Release.CreateNamespace(s.Ctx))
	clientCA := harness.ConfigMap(chart.Namespace, "api-server-ca")
	clientCA.Data = map[string]string{"bundle.pem": string(authority)}
	s.Create(clientCA)

	s.step("a missing issuer is named, and its arrival is enough")
	s.Must(s.Release.Install(s.Ctx, hardened))
	s.logsSay(`its ClusterIssuer \"corporate\" doesn't exist`)
	s.createCorporateIssuer()
	pod := s.replicas(1)[0]

	s.step("with narrow rights, and called only with the API server's certificate, it holds and cascades")
	s.Ready(defaultPolicy())
	policy := s.Ownership(harness.Widgets, harness.Secrets)
	s.Create(policy)
	s.Ready(policy)
	s.cascades(s.newFamily())
	s.finishHold(s.beginHold())
	_, _, err := s.get("https://"+pod.Address("webhook"), s.webhookTLS(), "")
	s.Expect(err).To(HaveOccurred())
	s.logsSay(`client didn't provide a certificate"`)
	log, err := pod.Log()
	s.Must(err)
	s.Expect(strings.Split(strings.TrimSpace(log), "\n")).To(HaveEach(HavePrefix(`{"time":`)))
	s.Expect(strings.Count(log, "provide a certificate")).To(BeNumerically("<=", 2), "probes must not fill the log")

	s.step("a replica stays ready, and says so, when its Certificate goes")
	s.Delete(&cmapi.Certificate{ObjectMeta: metav1.ObjectMeta{Namespace: chart.Namespace, Name: "belay"}})
	s.logsSay("the Certificate belay-system/belay doesn't exist")
	s.Eventually(s.scrape).WithArguments(pod).Should(ContainSubstring("\nbelay_certificate_ready 0\n"))
	s.Expect(pod.Ready()).To(BeTrue())
	last := s.newFamily()

	s.step("an upgrade over other CRDs is refused until they are applied")
	crd := &apiextensionsv1.CustomResourceDefinition{ObjectMeta: metav1.ObjectMeta{Name: "ownershippolicies.belay.dev"}}
	s.Change(crd, func() { delete(crd.Spec.Versions[0].Schema.OpenAPIV3Schema.Properties["spec"].Properties, "keepIf") })
	s.Expect(s.Release.Upgrade(s.Ctx, hardened)).To(MatchError(ContainSubstring("helm show crds")))
	crds, err := helm(t, "show", "crds", chartDir)
	s.Must(err)
	out, err := s.Kubectl(crds, "apply", "--server-side", "--force-conflicts", "-f", "-")
	s.Expect(err).NotTo(HaveOccurred(), out)

	s.step("the uninstall hook works with the service down")
	s.Must(s.Release.Upgrade(s.Ctx, hardened, "--set=replicas=0"))
	s.replicas(0)
	s.Must(s.Release.Uninstall(s.Ctx))
	s.checkRemoved(last)

	s.step("the kustomize manifests install, apply again and uninstall")
	manifests := filepath.Join(s.Release.Root, "config", "manifests")
	s.ApplyCRDs(filepath.Join(s.Release.Root, "config", "crd"))
	s.Delete(harness.Secret(chart.Namespace, "belay-tls"))
	s.kubectl("apply", "--server-side", "-k", manifests)
	s.replicas(2)
	s.Ready(defaultPolicy())
	entries := len(s.bundles())
	s.kubectl("apply", "--server-side", "-k", manifests)
	s.Expect(s.bundles()).To(HaveLen(entries))
	s.finishHold(s.beginHold())
	uninstalled, err := s.CLI("uninstall", "--yes").CombinedOutput()
	s.Expect(err).NotTo(HaveOccurred(), "%s", uninstalled)
	s.kubectl("delete", "--ignore-not-found", "--timeout=2m", "-k", manifests)
	s.Expect(s.kubectl("get", "-o=name", "mutatingwebhookconfigurations,validatingwebhookconfigurations")).To(BeEmpty())
}

func (s *site) createCorporateIssuer() {
	issuer := func(name string, config cmapi.IssuerConfig) *cmapi.ClusterIssuer {
		return &cmapi.ClusterIssuer{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: cmapi.IssuerSpec{IssuerConfig: config}}
	}
	s.Create(issuer("corporate", cmapi.IssuerConfig{CA: &cmapi.CAIssuer{SecretName: "root"}}))
	s.logsSay(`its ClusterIssuer \"corporate\" is not Ready`)

	root := &cmapi.Certificate{
		ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "root"},
		Spec:       cmapi.CertificateSpec{IsCA: true, CommonName: "root", SecretName: "root"},
	}
	root.Spec.IssuerRef.Kind, root.Spec.IssuerRef.Name = cmapi.ClusterIssuerKind, "selfsigned"
	s.Create(issuer("selfsigned", cmapi.IssuerConfig{SelfSigned: &cmapi.SelfSignedIssuer{}}), root)
}
