package cleanup

import (
	"testing"
	"time"

	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/types"
	clocktesting "k8s.io/utils/clock/testing"

	"belay.dev/belay/policy/object"
	"belay.dev/belay/policy/ownership"
	"belay.dev/belay/policy/v1alpha1"
)

var epoch = time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)

func named(name string) *object.Object {
	return &object.Object{Ref: object.Ref{Name: name}, UID: types.UID(name)}
}

func TestTheStartOfAWaitIsRecordedOnlyWhileItLasts(t *testing.T) {
	g, none := NewWithT(t), time.Time{}
	g.Expect(startRecordIsWrong(epoch, none, epoch)).To(BeFalse(), "most cascades are over in a moment")
	g.Expect(startRecordIsWrong(epoch, none, epoch.Add(recordStartAfter))).To(BeTrue())
	g.Expect(startRecordIsWrong(epoch, epoch, epoch.Add(time.Minute))).To(BeFalse())
	g.Expect(startRecordIsWrong(none, epoch, epoch.Add(time.Minute))).To(BeTrue(), "a stopped clock leaves no record")
	g.Expect(startRecordIsWrong(none, none, epoch)).To(BeFalse())
}

func TestOnlyFewerChildrenCountAsProgress(t *testing.T) {
	g := NewWithT(t)
	var stall stallTimer
	for _, look := range []struct{ second, left int }{{0, 3}, {5, 2}, {6, 3}, {7, 2}} {
		stall.noteChildrenLeft(look.left, epoch.Add(time.Duration(look.second)*time.Second), 10*time.Second)
	}
	g.Expect(stall.isDue(epoch.Add(14 * time.Second))).To(BeFalse())
	g.Expect(stall.isDue(epoch.Add(15 * time.Second))).To(BeTrue())
	stall.searched(epoch.Add(15 * time.Second))
	g.Expect(stall.isDue(epoch.Add(30*time.Second))).To(BeFalse(), "the search backs off")
}

func TestAChildThatKeepsFailingIsTriedLessAndLessOften(t *testing.T) {
	g, failing, child := NewWithT(t), retries{}, named("child")
	tries, now := 0, epoch
	for ; now.Before(epoch.Add(time.Hour)); tries++ {
		failing.failed(child, now)
		now = now.Add(failing.wait(child, now))
	}
	g.Expect(tries).To(BeNumerically("~", 70, 5))

	failing.failed(child, now)
	g.Expect(failing.wait(child, now)).To(Equal(longestRetry))
	child.ResourceVersion = "changed"
	g.Expect(failing.wait(child, now)).To(BeZero())
}

func TestAWriteThatIsUndoneBacksOff(t *testing.T) {
	g, now := NewWithT(t), clocktesting.NewFakeClock(epoch)
	undone, want := newRepeatedWrites(now), named("child")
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
	candidates, found := newPruneCandidates(clocktesting.NewFakeClock(epoch), 30*time.Second), []ownership.PruneCandidate{{UID: "owner", Policies: []string{"p"}}}
	candidates.set(child.Ref, child, found, epoch)
	g.Expect(candidates.set(child.Ref, child, found, epoch.Add(20*time.Second))).To(BeFalse())
	g.Expect(candidates.waiting()).To(ConsistOf(HaveField("Prune.Due", epoch.Add(30*time.Second))))

	candidates.grant(candidates.waiting())
	g.Expect(candidates.granted(child)).To(ConsistOf(types.UID("owner")))
	candidates.set(child.Ref, child, nil, epoch.Add(time.Minute))
	candidates.set(child.Ref, child, found, epoch.Add(time.Minute))
	g.Expect(candidates.granted(child)).To(BeEmpty())
}
