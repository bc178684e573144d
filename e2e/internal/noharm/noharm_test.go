package noharm

import (
	"math/rand/v2"
	"os"
	"testing"
	"time"

	. "github.com/onsi/gomega"
)

func TestAShortRunFindsNoHarm(t *testing.T) {
	if os.Getenv("BELAY_E2E_KUBECONFIG") != "" {
		t.Skip("needs control planes of its own")
	}
	g := NewWithT(t)
	report, err := Run(t.Context(), Options{Seed: 1, Bound: DefaultBound, Race: true, Progress: t.Output()})
	g.Expect(err).NotTo(HaveOccurred())
	t.Log(report)
	g.Expect(report.Harm).To(BeEmpty())
	g.Expect(report.Compared).To(BeNumerically(">=", report.Stories), "a run in which nothing goes proves nothing")
}

func TestEachTraitLeadsAStoryAndNoLongWaitHidesBehindAShortTimeout(t *testing.T) {
	g := NewWithT(t)
	for seed := range uint64(50) {
		leads := map[string]bool{}
		for i, s := range drawStories(rand.New(rand.NewPCG(seed, 0)), 3*len(traits), false) {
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
