// Package manual pastes the README and the pages in docs/jobs into bash, on a cluster
// where the chart has installed Belay, and checks what they print and what they do.
package manual

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/go-logr/logr"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/klog/v2"

	"belay.dev/belay/e2e/internal/chart"
	"belay.dev/belay/e2e/internal/harness"
	"belay.dev/belay/e2e/internal/hosting"
	"belay.dev/belay/e2e/internal/programs"
)

func TestMain(m *testing.M) {
	// Parts of cert-manager log here, whichever logger they are given.
	klog.SetLogger(logr.Discard())
	harness.Main(m)
}

// jobs has the test of each page that needs Belay installed. They share a cluster, so each has its own namespaces and kinds.
var jobs = map[string]func(*reader, *hosting.Site){
	"remove-an-operator.md":   removeAnOperator,
	"preview-environments.md": tearDownPreviews,
	"protect-data.md":         protectData,
	"offboard-a-tenant.md":    offboardATenant,
	"dispatched-objects.md":   dispatchObjects,
}

// inheritedCluster is the page that needs a cluster without Belay.
const inheritedCluster = "inherited-cluster.md"

func TestTheReadmeAndThenEachJob(t *testing.T) {
	s := newSite(t)
	s.InstallCertManagerCRDs()
	s.StartCertManager()
	s.LoadBelay("registry.example.com/belay")
	s.Install(cache)
	followReadme(open(s.Env, "README.md"), s)

	for page, job := range jobs {
		s.Run(page, func(e *harness.Env) { job(open(e, "docs/jobs/"+page), s) })
	}
}

// followReadme leaves Belay installed with the guardrails enforcing, and dbOperator with the Database shop/orders.
func followReadme(r *reader, s *hosting.Site) {
	r.dir = s.Release.Root
	r.Create(namespace("shop"), orders())
	r.install(s, dbOperator)
	r.awaitFinalizer(orders())

	// The README begins with what its install leads to.
	refusal := r.next()
	// LoadBelay stands in for a registry.
	r.skip("make push")
	r.follow("Install")
	r.skip("make demo")
	r.run("kubectl wait --for=condition=Ready belay --all --timeout=2m")
	r.Create(belayEndpoints())
	r.awaitProtection(dbOperator)
	r.unread = append(r.unread, refusal)
	r.follow("Belay")
}

// belayEndpoints stands in for the EndpointSlice controller, without which the CLI takes Belay for down. Nothing dials its address.
func belayEndpoints() *discoveryv1.EndpointSlice {
	return &discoveryv1.EndpointSlice{
		ObjectMeta:  metav1.ObjectMeta{Namespace: chart.Namespace, Name: "belay", Labels: map[string]string{discoveryv1.LabelServiceName: "belay"}},
		AddressType: discoveryv1.AddressTypeFQDN,
		Endpoints:   []discoveryv1.Endpoint{{Addresses: []string{"belay.localhost"}}},
	}
}

func TestEveryJobPageHasATest(t *testing.T) {
	g := NewWithT(t)
	pages, err := os.ReadDir("../../docs/jobs")
	g.Expect(err).NotTo(HaveOccurred())
	for _, page := range pages {
		if page.Name() != inheritedCluster {
			g.Expect(jobs).To(HaveKey(page.Name()))
		}
	}
}

func TestThePoliciesOfTheReferencePagesAreValid(t *testing.T) {
	g := NewWithT(t)
	pages, err := filepath.Glob("../../docs/*-policy.md")
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(pages).To(HaveLen(4))
	belay, err := programs.Belay(t.Context())
	g.Expect(err).NotTo(HaveOccurred())
	for _, page := range pages {
		text, err := os.ReadFile(page)
		g.Expect(err).NotTo(HaveOccurred())
		check := exec.CommandContext(t.Context(), belay, "check", "-f", "-")
		example := blocksOf(string(text))[0].text
		g.Expect(example).To(HavePrefix("apiVersion: belay.dev/"), page)
		check.Stdin = strings.NewReader(example)
		out, err := check.CombinedOutput()
		g.Expect(err).NotTo(HaveOccurred(), "%s: %s", page, out)
	}
}

func namespace(name string) *corev1.Namespace {
	return &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}}
}
