package registration

import (
	"context"
	"errors"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	clocktesting "k8s.io/utils/clock/testing"

	"belay.dev/belay/internal/route"
	"belay.dev/belay/policy/object"
	"belay.dev/belay/policy/v1alpha1"
)

var noon = time.Date(2026, time.March, 1, 12, 0, 0, 0, time.UTC)

func TestADenialIsAskedAgainSoonAndAGrantOnlyAfterARefusal(t *testing.T) {
	g, clock := NewWithT(t), clocktesting.NewFakeClock(noon)
	asked, allowed, outage := 0, false, errors.New("no answer")
	r := rights{clock: clock, ask: func(context.Context, object.Right) (bool, error) {
		asked++
		return allowed, outage
	}}
	run := func(refused bool) (bool, error) {
		r.beginRun(refused)
		return r.has(t.Context(), object.Right{Verb: "patch"})
	}
	g.Expect(run(false)).Error().To(HaveOccurred())
	outage = nil
	g.Expect(run(false)).To(BeFalse())
	allowed = true
	g.Expect(run(false)).To(BeFalse())
	clock.Step(recheckDenied)
	g.Expect(run(false)).To(BeTrue())

	allowed = false
	clock.Step(24 * time.Hour)
	g.Expect(run(false)).To(BeTrue())
	g.Expect(asked).To(Equal(3))
	g.Expect(run(true)).To(BeFalse())
}

func TestAWaitingPolicyIsPolledLessOftenAsItWaits(t *testing.T) {
	g, p := NewWithT(t), &tracked{}
	g.Expect(p.poll(true, noon)).To(Equal(shortestPoll))
	g.Expect(p.poll(true, noon.Add(time.Minute))).To(Equal(6 * time.Second))
	g.Expect(p.poll(true, noon.Add(time.Hour))).To(Equal(longestPoll))
	g.Expect(p.poll(false, noon.Add(time.Hour))).To(BeZero())
	g.Expect(p.poll(true, noon.Add(2*time.Hour))).To(Equal(shortestPoll))
}

func TestAConfigurationThatIsEditedAgainAndAgainIsRestoredEverMoreRarely(t *testing.T) {
	g, e, now := NewWithT(t), &edits{}, noon
	var waits []time.Duration
	for range 100 {
		wait := e.wait(now)
		waits, now = append(waits, wait), now.Add(wait)
		g.Expect(e.wait(now)).To(BeZero())
		e.restored(now)
		g.Expect(e.intact(now)).To(Equal(leftAlone))
	}
	g.Expect(waits[:7]).To(Equal([]time.Duration{0, 0, 0, 0, 30 * time.Second, time.Minute, 2 * time.Minute}))
	g.Expect(waits[9:]).To(HaveEach(longestTruce))

	e.editor = "somebody"
	g.Expect(e.intact(now.Add(leftAlone))).To(BeZero())
	g.Expect(e.wait(now.Add(leftAlone))).To(BeZero())
	g.Expect(e.problems()).To(BeEmpty())
}

func TestChildrenThatCannotBindAreReportedOnlyOnceTheyHaveWaited(t *testing.T) {
	g, m, pending := NewWithT(t), &unboundMemory{}, &v1alpha1.ChildCounts{Pending: 150}
	report := func(counts *v1alpha1.ChildCounts, after time.Duration) string {
		text, _ := m.stillPending(counts, noon.Add(after))
		return text
	}
	g.Expect(report(pending, 0)).To(BeEmpty())
	g.Expect(report(pending, pendingPatience-time.Second)).To(BeEmpty())
	g.Expect(report(pending, pendingPatience)).To(ContainSubstring("150 pending"))
	g.Expect(report(&v1alpha1.ChildCounts{}, time.Hour)).To(BeEmpty())
	g.Expect(report(pending, time.Hour)).To(BeEmpty())
}

func TestTheSearchForUnboundMarksFollowsChangesAndIsSpacedOut(t *testing.T) {
	g, s := NewWithT(t), &unboundSearch{}
	begin := func(after time.Duration) *run {
		r := &run{}
		s.beginRun(r, noon.Add(after))
		return r
	}
	s.stale.Store(true)
	begin(0)
	g.Expect(s.due).To(BeTrue())
	s.stale.Store(true)
	g.Expect(begin(time.Second).next).To(Equal(searchEvery - time.Second))
	g.Expect(s.due).To(BeFalse())
	begin(searchEvery)
	g.Expect(s.due).To(BeTrue())
	g.Expect(begin(time.Hour).next).To(BeZero())
	g.Expect(s.due).To(BeFalse())
}

func TestTheNamespaceControllersNameIsLookedForUntilItIsSeen(t *testing.T) {
	g, check := NewWithT(t), &callerCheck{}
	refused := func(user string) []corev1.NamespaceCondition {
		return []corev1.NamespaceCondition{{
			Type:    corev1.NamespaceDeletionContentFailure,
			Message: `admission webhook "default.hold.belay.dev" denied the request: role "r" is held` + route.Callers{}.Note(user),
		}}
	}
	check.observe([]corev1.NamespaceCondition{{Type: corev1.NamespaceDeletionContentFailure, Message: "All content successfully deleted"}}, route.Callers{}, noon)
	g.Expect(check.due).To(Equal(noon.Add(lookForCaller)))

	const name = `provider:"kcm"`
	check.observe(refused(name), route.Callers{}, noon)
	g.Expect(check.unknown).To(Equal(name))
	g.Expect(check.due).To(Equal(noon.Add(lookAgainForCaller)))
	check.observe(refused(name), route.Callers{ControllerManagers: []string{name}}, noon)
	g.Expect(check.unknown).To(BeEmpty())
	check.observe(refused(route.NamespaceController), route.Callers{}, noon)
	g.Expect(check.unknown).To(BeEmpty())
}
