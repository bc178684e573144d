package teardown

import (
	"testing"
	"time"

	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"belay.dev/belay/policy/object"
	"belay.dev/belay/policy/teardown"
)

var (
	epoch   = time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)
	widgets = schema.GroupKind{Group: "example.com", Kind: "Widget"}
	served  = object.Kinds{widgets: {}}
)

func waitingFor(n int) (wait teardown.Wait) {
	for range n {
		wait.Dependents = append(wait.Dependents, teardown.Dependent{Object: &object.Object{Ref: object.Ref{Kind: widgets}}})
	}
	return wait
}

func TestANamespaceAtRestIsLookedIntoRarelyAndNeverInFull(t *testing.T) {
	beside := waitingFor(1)
	beside.Blind = []teardown.BlindSpot{{Kind: schema.GroupKind{Group: "dead.example.com"}}}
	for _, wait := range []teardown.Wait{waitingFor(1), beside} {
		g, s, looks := NewWithT(t), schedule{surveyed: epoch}, 0
		for now := epoch; now.Before(epoch.Add(time.Hour)); now, looks = s.due, looks+1 {
			s.await(wait, served, nil, now)
			g.Expect(s.kinds(s.due)).To(Equal(served))
			g.Expect(s.groups).To(Equal(len(wait.Blind) > 0))
		}
		g.Expect(looks).To(BeNumerically("<", 130))
	}
}

func TestAChangeBringsACompleteSurveyAndADeadlineALook(t *testing.T) {
	g, s := NewWithT(t), schedule{surveyed: epoch}
	s.await(waitingFor(2), served, nil, epoch)
	s.await(waitingFor(1), served, []time.Time{epoch, epoch.Add(6 * time.Second)}, epoch.Add(5*time.Second))
	g.Expect(s.due).To(Equal(epoch.Add(6 * time.Second)))
	g.Expect(s.kinds(s.due)).NotTo(BeNil())
	g.Expect(s.kinds(epoch.Add(completeEvery))).To(BeNil())
}

func TestHoldsFallIntoStep(t *testing.T) {
	g := NewWithT(t)
	dueIn := func(wait time.Duration) *hold {
		return &hold{schedule: schedule{due: epoch.Add(wait), pause: longestPause}}
	}
	now, soon, late := dueIn(0), dueIn(10*time.Second), dueIn(20*time.Second)
	g.Expect(dueTogether([]*hold{soon, late}, epoch)).To(BeEmpty())
	g.Expect(dueTogether([]*hold{now, soon, late, {}}, epoch)).To(Equal([]*hold{now, soon}))
}
