package cleanup

import (
	"fmt"
	"testing"

	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clocktesting "k8s.io/utils/clock/testing"

	"belay.dev/belay/policy"
	"belay.dev/belay/policy/object"
	"belay.dev/belay/policy/ownership"
	"belay.dev/belay/policy/v1alpha1"
)

const granted, settling, paused = ownership.PermitGranted, ownership.PermitSettling, ownership.PermitPaused

// limitScene has one policy, "p", with a cascadeLimit of 3.
type limitScene struct {
	*limiter
	now *clocktesting.FakeClock
	set *policy.Set
}

func newLimitScene() limitScene {
	now := clocktesting.NewFakeClock(epoch)
	return limitScene{newLimiter(now), now, policy.Compile(policy.Input{Ownership: []v1alpha1.OwnershipPolicy{{
		ObjectMeta: metav1.ObjectMeta{Name: "p"},
		Spec: v1alpha1.OwnershipPolicySpec{
			Owner: v1alpha1.Owner{Kind: "ConfigMap"}, Children: v1alpha1.Children{Kinds: []v1alpha1.Kind{{Kind: "Secret"}}}, CascadeLimit: new(int32(3)),
		},
	}}})}
}

func (s limitScene) cascade(owner string, children int) ownership.Permit {
	var all []*object.Object
	for i := range children {
		all = append(all, named(fmt.Sprint(owner, i)))
	}
	permit, _ := s.ask(named(owner), map[string][]*object.Object{"p": all})
	return permit
}

// settle weighs the cascades once no more can join them, and returns the token of those that are paused.
func (s limitScene) settle(approval string) string {
	s.now.Step(settleFor)
	return s.weigh(s.set, map[string]string{"p": approval}).paused["p"].Brake.Token
}

func TestOwnersThatGoTogetherCountTogether(t *testing.T) {
	g, s := NewWithT(t), newLimitScene()
	g.Expect(s.cascade("a", 2)).To(Equal(settling))
	g.Expect(s.weigh(s.set, nil).again).To(Equal(settleFor))
	s.cascade("b", 2)
	token := s.settle("")
	g.Expect([]ownership.Permit{s.cascade("a", 2), s.cascade("b", 2)}).To(HaveEach(paused))

	s.cascade("c", 5)
	g.Expect(s.settle("")).NotTo(Equal(token))
	s.settle(token)
	g.Expect([]ownership.Permit{s.cascade("a", 2), s.cascade("b", 2), s.cascade("c", 5)}).To(Equal([]ownership.Permit{granted, granted, paused}), "an approval covers what it named")
}

func TestCascadesThatFollowEachOtherCountTogetherAndStayPaused(t *testing.T) {
	g, s := NewWithT(t), newLimitScene()
	s.cascade("a", 3)
	g.Expect(s.settle("")).To(BeEmpty())
	s.cascade("b", 1)
	g.Expect(s.settle("")).NotTo(BeEmpty())

	s.now.Step(2 * limitWindow)
	s.cascade("c", 3)
	s.settle("")
	g.Expect([]ownership.Permit{s.cascade("a", 3), s.cascade("b", 1), s.cascade("c", 3)}).To(Equal([]ownership.Permit{granted, paused, granted}))
}

func TestANewLeaderHonoursAnApprovalOfTheSameOwners(t *testing.T) {
	g, first, successor := NewWithT(t), newLimitScene(), newLimitScene()
	first.cascade("a", 9)
	successor.cascade("a", 5)
	g.Expect(successor.settle(first.settle(""))).To(BeEmpty())
	g.Expect(successor.cascade("a", 5)).To(Equal(granted))
}

func TestAnOwnersTokenApprovesNoOtherCascade(t *testing.T) {
	g, s := NewWithT(t), newLimitScene()
	s.cascade("ahead", 4)
	s.settle("")
	s.now.Step(2 * limitWindow)
	s.cascade("beside", 2)
	s.cascade("meant", 2)
	s.settle("")

	s.settle(s.set.Ownership.Policy("p").OwnerToken(named("meant").UID))
	g.Expect([]ownership.Permit{s.cascade("ahead", 4), s.cascade("beside", 2), s.cascade("meant", 2)}).To(Equal([]ownership.Permit{paused, paused, granted}))
}
