package install

import (
	"slices"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/e2e/internal/chart"
	"belay.dev/belay/e2e/internal/harness"
	"belay.dev/belay/e2e/internal/node"
	"belay.dev/belay/policy/v1alpha1"
)

// The steps share one release, as a cluster's life does, so each relies on those before it.
func TestChartFromInstallToUninstall(t *testing.T) {
	s := newSite(t)
	s.Must(s.Release.CreateNamespace(s.Ctx))

	s.step("an install without cert-manager is refused")
	s.Expect(s.Release.Install(s.Ctx, "--dry-run=server")).To(MatchError(ContainSubstring("cert-manager is not installed")))

	s.step("Pods without a certificate start and say why")
	s.InstallCertManagerCRDs()
	s.Must(s.Release.Install(s.Ctx))
	s.Eventually(s.Node.Running).Should(HaveLen(2))
	s.logsSay("is cert-manager's controller running?")
	waiting := s.Node.Running()
	s.Expect(waiting[0].Ready() || waiting[1].Ready()).To(BeFalse())

	s.step("once cert-manager runs, the same Pods protect namespaces")
	s.StartCertManager()
	s.Expect(s.replicas(2)).To(ContainElement(BeIdenticalTo(waiting[0])))
	s.Ready(defaultPolicy())
	s.kubectl("wait", "--for=condition=Ready", "--timeout=2m", "protectionpolicies,teardownpolicies", "--all")
	held := s.beginHold()
	s.Apply(s.Ownership(harness.Widgets, harness.Secrets))
	first := s.newFamily()

	s.step("an upgrade under a stream of writes keeps stamps and holds")
	stopWrites := s.streamWrites(s.newFamily().owner)
	s.Must(s.Release.Upgrade(s.Ctx, chart.SpareCases, "--set=log.level=debug", "--values=testdata/own-policies.yaml", "--wait"))
	s.Expect(s.replicas(2)).NotTo(ContainElement(Or(BeIdenticalTo(waiting[0]), BeIdenticalTo(waiting[1]))))
	stopWrites()
	s.Expect(s.Live(first.child)()).To(HaveField("ResourceVersion", first.child.ResourceVersion))
	s.Refresh(held.role)

	s.step("the user's own policies in the values got their rights")
	own := metav1.ObjectMeta{Name: "own"}
	s.Ready(&v1alpha1.OwnershipPolicy{ObjectMeta: own})
	s.Ready(&v1alpha1.TeardownPolicy{ObjectMeta: own})
	s.Ready(&v1alpha1.ProtectionPolicy{ObjectMeta: own})

	s.step("the founding cases pass while the CA and the certificate are renewed")
	founding := make(chan error, 1)
	go func() { founding <- s.passCases("TestFounding") }()
	s.renewUnderWrites(s.newFamily().owner)
	s.Must(<-founding)

	s.step("an operator in a Pod outlives its resource")
	s.LoadOperator()
	s.Must(s.passCases("TestAnOperatorsPod"))

	s.step("every metric that an alert or the dashboard names is exported, to readers only")
	s.checkMetrics()

	s.step("when the leader is killed, the other replica keeps answering and takes over")
	s.killLeader(first)
	s.finishHold(held)

	s.step("an uninstall leaves nothing of Belay on other objects, and deletes no child")
	last, held := s.newFamily(), s.beginHold()
	s.Must(s.Release.Uninstall(s.Ctx))
	s.checkRemoved(last)
	s.Gone(held.role)
}

func (s *site) step(name string) {
	s.T.Helper()
	s.T.Log(time.Now().Format(time.TimeOnly), name)
}

func (s *site) lease() coordinationv1.LeaseSpec {
	var lease coordinationv1.Lease
	s.Must(s.Client.Get(s.Ctx, client.ObjectKey{Namespace: chart.Namespace, Name: "belay"}, &lease))
	return lease.Spec
}

func (s *site) killLeader(f family) {
	pods := s.replicas(2)
	leader := slices.IndexFunc(pods, func(pod *node.Pod) bool {
		return strings.Contains(s.scrape(pod), `leader_election_master_status{name="belay"} 1`)
	})
	s.Expect(leader).NotTo(Equal(-1))
	owner, before := s.newFamily().owner, s.lease()

	// A replacement might otherwise win the election.
	s.Node.Cordoned.Store(true)
	defer s.Node.Cordoned.Store(false)
	pods[leader].Kill()
	killed := time.Now()
	stopWrites := s.streamWrites(owner)
	s.Delete(f.owner)
	s.Eventually(s.lease).ShouldNot(HaveField("HolderIdentity", Equal(before.HolderIdentity)))
	s.T.Logf("the Lease changed hands %s after the kill", s.lease().AcquireTime.Sub(killed).Round(100*time.Millisecond))
	s.Gone(f.child, f.owner)
	s.T.Logf("a cascade asked for at the kill had finished after %s", time.Since(killed).Round(100*time.Millisecond))
	stopWrites()
	// The time measured depends on the machine's load; the Lease's duration, which bounds it, doesn't.
	s.Expect(*before.LeaseDurationSeconds).To(BeNumerically("<=", 15))
}

func (s *site) checkRemoved(f family) {
	s.T.Helper()
	for _, obj := range []client.Object{f.owner, f.child} {
		s.Expect(s.Live(obj)()).To(And(harness.BeUnstamped(), Not(harness.BeTerminating())))
	}
	s.Eventually(s.Node.Running).Should(BeEmpty())
	s.Expect(s.kubectl("get", "-o=name", "mutatingwebhookconfigurations,validatingwebhookconfigurations,ownershippolicies,teardownpolicies,protectionpolicies,recoverypolicies")).To(BeEmpty())
	s.Expect(s.kubectl("get", "-o=name", "--all-namespaces", "--selector=app.kubernetes.io/name=belay",
		"clusterroles,clusterrolebindings,roles,rolebindings,serviceaccounts,deployments,jobs,services,certificates,issuers")).To(BeEmpty())
	s.Delete(f.owner)
	s.Gone(f.owner)
	s.Stays(f.child)
}
