package cleanup

import (
	"testing"
	"time"

	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/types"
	clocktesting "k8s.io/utils/clock/testing"

	"belay.dev/belay/policy"
	"belay.dev/belay/policy/v1alpha1"
)

var epoch = time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)

func named(name string) *policy.Object {
	return &policy.Object{Ref: policy.Ref{Name: name}, UID: types.UID(name)}
}

func TestACascadeHasOneClock(t *testing.T) {
	g := NewWithT(t)
	var first, successor waitClock
	first.tick(false, time.Time{}, epoch.Add(-time.Hour))
	g.Expect(first.over(time.Minute, epoch)).To(BeFalse(), "the owner's other finalizers don't count")

	first.tick(true, time.Time{}, epoch)
	g.Expect(first.unrecorded(time.Time{}, epoch)).To(BeFalse())
	first.tick(true, time.Time{}, epoch.Add(30*time.Second))
	g.Expect(first.unrecorded(time.Time{}, epoch.Add(30*time.Second))).To(BeTrue())

	successor.tick(true, first.since, epoch.Add(50*time.Second))
	for _, clock := range []waitClock{first, successor} {
		g.Expect(clock.over(time.Minute, epoch.Add(59*time.Second))).To(BeFalse())
		g.Expect(clock.over(time.Minute, epoch.Add(time.Minute))).To(BeTrue())
	}

	successor.tick(false, first.since, epoch.Add(time.Minute))
	g.Expect(successor.unrecorded(first.since, epoch.Add(time.Minute))).To(BeTrue(), "a stopped clock leaves no record")
}

func TestOnlyFewerChildrenCountAsProgress(t *testing.T) {
	g := NewWithT(t)
	var stall stallClock
	stall.note(3, epoch)
	stall.note(2, epoch.Add(5*time.Second))
	stall.note(3, epoch.Add(6*time.Second))
	stall.note(2, epoch.Add(7*time.Second))
	g.Expect(stall.due(epoch.Add(14 * time.Second))).To(BeFalse())
	g.Expect(stall.due(epoch.Add(15 * time.Second))).To(BeTrue())
	g.Expect(stall.due(epoch.Add(30*time.Second))).To(BeFalse(), "the search backs off")
}

func TestAWriteThatIsUndoneBacksOff(t *testing.T) {
	g, now := NewWithT(t), clocktesting.NewFakeClock(epoch)
	undone, want := newUndoneWrites(now), named("child")
	var waits []time.Duration
	for range 12 {
		undone.wrote(stampsOn(want))
		waits = append(waits, undone.wait(stampsOn(want)))
		now.Step(undone.wait(stampsOn(want)))
	}
	g.Expect(waits[:5]).To(Equal([]time.Duration{0, 0, 5 * time.Second, 10 * time.Second, 20 * time.Second}))
	g.Expect(waits[11]).To(Equal(longestBackOff))

	undone.wrote(stampsOn(want))
	g.Expect(undone.wait(stampsOn(want.WithFinalizer(v1alpha1.FinalizerCascade, true)))).To(BeZero(), "another write is not held up")
	now.Step(longestBackOff + settledAfter + time.Second)
	undone.wrote(stampsOn(want))
	g.Expect(undone.wait(stampsOn(want))).To(BeZero())
}

func TestAPruneCandidateKeepsItsClockUntilItRecovers(t *testing.T) {
	g, child := NewWithT(t), named("child")
	candidates, found := newPruneCandidates(clocktesting.NewFakeClock(epoch)), []policy.Lapse{{UID: "owner", Policies: []string{"p"}}}
	candidates.set(child.Ref, child, found, epoch)
	g.Expect(candidates.set(child.Ref, child, found, epoch.Add(20*time.Second))).To(BeFalse())
	g.Expect(candidates.waiting()).To(ConsistOf(HaveField("Prune.Due", epoch.Add(policy.LapseDelay))))

	candidates.grant(candidates.waiting())
	g.Expect(candidates.granted(child)).To(ConsistOf(types.UID("owner")))
	candidates.set(child.Ref, child, nil, epoch.Add(time.Minute))
	candidates.set(child.Ref, child, found, epoch.Add(time.Minute))
	g.Expect(candidates.granted(child)).To(BeEmpty())
}
