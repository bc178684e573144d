package noharm

import (
	"math/rand/v2"
	"os"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestAShortRunFindsNoHarm(t *testing.T) {
	if os.Getenv("BELAY_E2E_KUBECONFIG") != "" {
		t.Skip("needs control planes of its own")
	}
	g := NewWithT(t)
	report, err := Run(t.Context(), Options{Seed: 1, Bound: DefaultBound, Progress: t.Output()})
	g.Expect(err).NotTo(HaveOccurred())
	t.Log(report)
	g.Expect(report.Harm).To(BeEmpty())
	g.Expect(report.Compared).To(BeNumerically(">=", report.Stories), "a run in which nothing goes proves nothing")
	g.Expect(report.Guarded).NotTo(BeZero(), "the guardrails have not found the stories' operators")
}

func TestEachTraitLeadsAStoryAndNoLongWaitHidesBehindAShortTimeout(t *testing.T) {
	g := NewWithT(t)
	for seed := range uint64(50) {
		leads := map[string]bool{}
		for i, s := range drawStories(rand.New(rand.NewPCG(seed, 0)), 3*len(traits), optionalFiles) {
			if i < len(traits) {
				leads[s.traits[0].name] = true
				g.Expect(s.deletion.target).To(Equal(s.traits[0].target))
			}
			for _, trait := range s.traits {
				g.Expect(trait.allows(s.deletion)).To(BeTrue(), "%s", s)
				g.Expect(s.shortTimeout() || !trait.needsTimeout).To(BeTrue(), "%s", s)
			}
		}
		g.Expect(leads).To(HaveLen(len(traits)))
	}
}

func TestTheComparisonFindsWhatIsStuckOrLate(t *testing.T) {
	now := time.Now()
	ago := func(seconds time.Duration) *fate { return &fate{gone: now.Add(-seconds * time.Second)} }
	without, with := census{}, census{}
	for name, fates := range map[string][2]*fate{
		"in time": {ago(100), ago(70)}, "sooner": {ago(20), ago(100)}, "late": {ago(100), ago(10)},
		"awaited": {ago(30), {}}, "stuck": {ago(100), {}}, "stuck in both": {{}, {}}, "gone only with Belay": {{}, ago(5)},
	} {
		without[key{name: name}], with[key{name: name}] = fates[0], fates[1]
	}

	NewWithT(t).Expect(compare(without, with, time.Minute, now)).To(Equal(comparison{
		compared: 5, awaited: 1, stuck: []key{{name: "stuck"}}, late: []key{{name: "late"}},
		slowest: key{name: "in time"}, longest: 30 * time.Second, lastDeparture: ago(20).gone,
	}))
}

func TestTheComparisonFindsWhatGoesOnlyWithBelay(t *testing.T) {
	named := func(name string) key { return key{namespace: "live", name: name} }
	inStuckNamespace := key{namespace: "stuck", name: "content"}
	without := census{
		named("stays in both"): {uid: "1"}, named("lost"): {uid: "2"}, named("being lost"): {uid: "3"},
		named("child"): {uid: "4", child: true}, named("stuck"): {uid: "5", terminating: true},
		named("owned by the stuck one"):    {uid: "6", owners: []metav1.OwnerReference{{UID: "5"}}},
		{kind: "Namespace", name: "stuck"}: {uid: "7", terminating: true}, inStuckNamespace: {uid: "8"},
	}
	with := census{named("stays in both"): {uid: "applied again"}, named("being lost"): {uid: "3", terminating: true}}

	NewWithT(t).Expect(excess(without, without, with)).To(ConsistOf(named("lost"), named("being lost")))
}
