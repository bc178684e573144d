package stuck

import (
	"testing"
	"time"

	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/types"

	"belay.dev/belay/internal/diagnose"
	"belay.dev/belay/policy/object"
)

var epoch = time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)

func stuckSecret(name string) *object.Object {
	return &object.Object{Ref: object.Ref{Kind: object.KindSecret, Namespace: "shop", Name: name}, UID: types.UID(name), Deleted: epoch}
}

// examinationsInADay checks every 30 s, with each examination taking that long.
func examinationsInADay(takes time.Duration, overdueAt func(time.Time) []*object.Object) (n int) {
	f := findings{longestRest: 10 * time.Minute}
	for now := epoch; now.Before(epoch.Add(24 * time.Hour)); now = now.Add(longestCheck) {
		overdue := overdueAt(now)
		f.keepOnly(overdue)
		if f.due(overdue, now) {
			n++
			f.examined(overdue, nil, now, now.Add(takes))
		}
	}
	return n
}

func TestExaminationsAreRareYetKeepTheEventsAlive(t *testing.T) {
	g := NewWithT(t)
	g.Expect(examinationsInADay(time.Second, func(time.Time) []*object.Object { return nil })).To(BeZero())
	same := func(time.Time) []*object.Object { return []*object.Object{stuckSecret("a")} }
	g.Expect(examinationsInADay(time.Second, same)).To(BeNumerically("~", 49, 2))
	everNew := func(now time.Time) []*object.Object { return []*object.Object{stuckSecret(now.String())} }
	g.Expect(examinationsInADay(10*time.Second, everNew)*10).To(BeNumerically("<", 24*3600/restFactor), "seconds spent")
}

func TestASlowExaminationPutsOffANewObjectsOnlyForTheLongestRest(t *testing.T) {
	g, known, ended := NewWithT(t), []*object.Object{stuckSecret("a")}, epoch.Add(examinationBudget)
	f := findings{longestRest: time.Minute}
	f.examined(known, nil, epoch, ended)
	more := append(known, stuckSecret("new"))
	g.Expect(f.due(more, ended.Add(time.Minute-time.Second))).To(BeFalse())
	g.Expect(f.due(more, ended.Add(time.Minute))).To(BeTrue())
}

func TestTheCountsFollowTheObjectsBetweenExaminations(t *testing.T) {
	g, a, b := NewWithT(t), stuckSecret("a"), stuckSecret("b")
	gone := &diagnose.RootCause{Cause: diagnose.CauseOperatorGone}
	var f findings
	f.examined([]*object.Object{a, b}, rootCauses{a.Ref: {gone, gone}, b.Ref: {gone, {Cause: diagnose.CauseProtected}}}, epoch, epoch)
	g.Expect(f.counts([]*object.Object{a, b})).To(Equal(map[diagnose.Cause]int{diagnose.CauseOperatorGone: 2, diagnose.CauseProtected: 1, unknown: 0}))

	left := []*object.Object{a, stuckSecret("new")}
	g.Expect(f.counts(left)).To(Equal(map[diagnose.Cause]int{diagnose.CauseOperatorGone: 1, unknown: 1}))
	g.Expect(f.due(left, epoch.Add(time.Second))).To(BeTrue())
	g.Expect(f.due(left[:1], epoch.Add(time.Second))).To(BeFalse())
}
