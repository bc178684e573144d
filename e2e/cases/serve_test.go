package cases

import (
	"encoding/json"
	"os"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/e2e/internal/cluster"
	"belay.dev/belay/e2e/internal/harness"
	"belay.dev/belay/e2e/internal/proxy"
	"belay.dev/belay/e2e/internal/service"
	"belay.dev/belay/policy/v1alpha1"
)

func TestBelayIsAliveButNotReadyUntilItsCachesAreSynced(t *testing.T) {
	e := harness.Proxied(t)
	e.Apply(e.Ownership(harness.Widgets, harness.Secrets))
	replica := e.Service.Replicas[0]
	probe := func(path string) func() error { return func() error { return replica.Probe(e.Ctx, path) } }
	e.Must(e.Belay.Stop(e.Ctx))

	answer := e.Proxy.Inject(proxy.Fault{Path: "^/api/v1/namespaces$", Hang: true})
	e.Must(replica.Launch())
	e.Eventually(probe("/healthz")).Should(Succeed())
	e.Consistently(probe("/readyz")).ShouldNot(Succeed())

	answer()
	e.Eventually(probe("/readyz")).Should(Succeed())
}

func TestServeLocalSetsUpABareClusterAndResumesOnOtherPorts(t *testing.T) {
	e := harness.Own(t, harness.Options{Belay: service.Options{Local: true}})
	var (
		ownerships v1alpha1.OwnershipPolicyList
		teardowns  v1alpha1.TeardownPolicyList
		leases     coordinationv1.LeaseList
		stamp      admissionregistrationv1.MutatingWebhookConfiguration
	)
	e.Must(e.Client.List(e.Ctx, &ownerships))
	e.Must(e.Client.List(e.Ctx, &teardowns))
	e.Expect(ownerships.Items).To(BeEmpty())
	e.Expect(teardowns.Items).To(BeEmpty())

	e.Apply(e.Ownership(harness.Widgets, harness.Secrets))
	e.Must(e.Client.Get(e.Ctx, client.ObjectKey{Name: "belay"}, &stamp))
	e.Expect(stamp.Webhooks).To(HaveEach(HaveField("ClientConfig.URL", HaveValue(HavePrefix("https://127.0.0.1:")))))
	e.Expect(stamp.OwnerReferences).To(BeEmpty())
	e.Must(e.Client.List(e.Ctx, &leases))
	e.Expect(leases.Items).NotTo(ContainElement(HaveField("Name", "belay")))
	ns := e.Namespace().Name
	owner := cluster.Widget.New(ns, "owner")
	child := harness.Marked(harness.Secret(ns, "child"), e.Mark(owner))
	e.Create(owner, child)
	e.Expect(child).To(harness.BeBoundTo(owner))
	e.Bound(owner, child)

	// The second run has a new port and a new certificate.
	e.Must(e.Belay.Stop(e.Ctx))
	e.Must(e.Belay.Start(e.Ctx))
	e.Eventually(func() (client.Object, error) {
		second := harness.Marked(harness.Secret(ns, "second"), e.Mark(owner))
		return second, e.Client.Create(e.Ctx, second, client.DryRunAll)
	}).Should(harness.BeBoundTo(owner))
	e.Delete(owner)
	e.Gone(child, owner)

	log, err := os.ReadFile(e.Service.Replicas[0].Log)
	e.Must(err)
	e.Expect(log).NotTo(BeEmpty())
	for line := range strings.Lines(string(log)) {
		var entry struct{ Level, Msg string }
		e.Expect(json.Unmarshal([]byte(line), &entry)).To(Succeed(), line)
		e.Expect(entry).To(And(HaveField("Level", Not(BeEmpty())), HaveField("Msg", Not(BeEmpty()))), line)
	}
}
