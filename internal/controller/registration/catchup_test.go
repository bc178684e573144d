package registration

import (
	"slices"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	clocktesting "k8s.io/utils/clock/testing"

	"belay.dev/belay/internal/inventory"
	"belay.dev/belay/internal/policykind"
	"belay.dev/belay/internal/report"
	"belay.dev/belay/policy/object"
	"belay.dev/belay/policy/ownership"
	"belay.dev/belay/policy/v1alpha1"
)

var secrets = schema.GroupKind{Kind: "Secret"}

func secret(name string) object.Ref { return object.Ref{Kind: secrets, Namespace: "shop", Name: name} }

// newLeader is a controller that has just been elected, with a policy that its predecessor left paused and degraded.
type newLeader struct {
	*controller
	time    *clocktesting.FakeClock
	policy  *v1alpha1.OwnershipPolicy
	tracked tracked
	// children and unreadable stand for the inventory.
	children   []object.Ref
	unreadable error
}

func elect(children ...object.Ref) *newLeader {
	clock := clocktesting.NewFakeClock(noon)
	store := report.NewStatusStore(clock)
	return &newLeader{
		controller: &controller{clock: clock, store: store, catchUp: catchUp{clock: clock, store: store}}, time: clock, children: children,
		policy: &v1alpha1.OwnershipPolicy{ObjectMeta: metav1.ObjectMeta{Name: "p"}, Status: v1alpha1.OwnershipPolicyStatus{
			Children: &v1alpha1.ChildCounts{Bound: 7, Prunable: 5},
			Conditions: []metav1.Condition{
				{Type: v1alpha1.ConditionPaused, Status: metav1.ConditionTrue, Message: "inherited"},
				{Type: v1alpha1.ConditionDegraded, Status: metav1.ConditionTrue, Message: "inherited"},
			},
		}},
	}
}

func (l *newLeader) Select(schema.GroupKind, func(*object.Object) bool) (found []*object.Object, err error) {
	for _, ref := range l.children {
		found = append(found, &object.Object{Ref: ref})
	}
	return found, l.unreadable
}

func (l *newLeader) Cached(mark object.Mark) *object.Object {
	if !slices.Contains(l.children, mark.Ref) {
		return nil
	}
	return &object.Object{Ref: mark.Ref}
}

// runAfter lets time pass, updates the status, and returns when the controller wants to run again.
func (l *newLeader) runAfter(wait time.Duration) time.Duration {
	l.time.Step(wait)
	l.catchUp.beginRun()
	r := &run{}
	r.comeBack(ownershipHandler{l.controller}.count(l.policy, &l.tracked, func() bool { return l.catchUp.counted(l, []schema.GroupKind{secrets}, nil) }))
	l.conclude(r, policykind.Ownership, &draft{stored: l.policy, next: l.policy, tracked: &l.tracked, found: findings{}})
	return r.next
}

func (l *newLeader) condition(name string) *metav1.Condition {
	return meta.FindStatusCondition(l.policy.Status.Conditions, name)
}

func TestANewLeaderKeepsTheCountsUntilItHasExaminedEveryChild(t *testing.T) {
	g, l := NewWithT(t), elect(secret("bound"), secret("unclaimed"), secret("gone"))
	l.unreadable = inventory.ErrSyncing
	g.Expect(l.runAfter(0)).To(Equal(shortestPoll))
	l.unreadable = nil
	l.store.SetChild(secret("bound"), report.ChildState{Policy: "p", State: ownership.Bound})
	l.runAfter(time.Minute)
	g.Expect(*l.policy.Status.Children).To(Equal(v1alpha1.ChildCounts{Bound: 7, Prunable: 5}))
	g.Expect(l.condition(v1alpha1.ConditionPaused)).To(HaveField("Message", "inherited"))

	l.store.SetChild(secret("unclaimed"))
	l.children = []object.Ref{secret("bound"), secret("unclaimed"), secret("newcomer")}
	g.Expect(l.runAfter(time.Second)).To(Equal(weighPrunes))
	g.Expect(*l.policy.Status.Children).To(Equal(v1alpha1.ChildCounts{Bound: 1, Prunable: 5}))
	g.Expect(l.condition(v1alpha1.ConditionPaused)).To(HaveField("Message", "inherited"))

	g.Expect(l.runAfter(weighPrunes)).To(BeZero())
	g.Expect(*l.policy.Status.Children).To(Equal(v1alpha1.ChildCounts{Bound: 1}))
	g.Expect(l.condition(v1alpha1.ConditionPaused)).To(HaveField("Status", metav1.ConditionFalse))
}

func TestANewLeaderPublishesItsOwnPausesAtOnce(t *testing.T) {
	g, l := NewWithT(t), elect(secret("unexamined"))
	l.store.SetPrunes(map[string]report.Prunes{"p": {Count: 9, Brake: ownership.Brake{Token: "a", Message: "prunes"}}})
	l.store.SetCascades(map[string]report.Prunes{"p": {Count: 1, Brake: ownership.Brake{Token: "b", Message: "cascades"}}})
	l.runAfter(0)
	g.Expect(l.condition(v1alpha1.ConditionPaused)).To(And(HaveField("Reason", "CascadeLimit"), HaveField("Message", "cascades; prunes")))
}

func TestAKindThatStaysUnreadableDoesNotFreezeTheCountsForGood(t *testing.T) {
	g, l := NewWithT(t), elect()
	l.unreadable = inventory.ErrSyncing
	l.runAfter(0)
	l.runAfter(longestCatchUp - time.Second)
	g.Expect(l.policy.Status.Children.Bound).To(BeEquivalentTo(7))
	l.runAfter(time.Second)
	g.Expect(l.policy.Status.Children.Bound).To(BeZero())
}

func TestANewLeaderKeepsDegradedUntilItHasRetried(t *testing.T) {
	g, l := NewWithT(t), elect()
	l.runAfter(0)
	g.Expect(l.runAfter(retryInherited - time.Second)).To(Equal(time.Second))
	g.Expect(l.condition(v1alpha1.ConditionDegraded)).To(HaveField("Message", "inherited"))
	l.runAfter(time.Second)
	g.Expect(l.condition(v1alpha1.ConditionDegraded)).To(HaveField("Status", metav1.ConditionFalse))

	// A problem that it has found itself ends as soon as it is mended.
	l = elect()
	for _, name := range []string{"a", "b", "c", "d", "e"} {
		l.store.SetProblem(policykind.Ownership, []string{"p"}, secret(name), "Broken", name)
	}
	l.runAfter(0)
	g.Expect(l.condition(v1alpha1.ConditionDegraded)).To(And(HaveField("Reason", "Broken"), HaveField("Message", "a; b; c; and 2 more")))
	for _, name := range []string{"a", "b", "c", "d", "e"} {
		l.store.ClearProblem(policykind.Ownership, secret(name))
	}
	l.runAfter(time.Second)
	g.Expect(l.condition(v1alpha1.ConditionDegraded)).To(HaveField("Status", metav1.ConditionFalse))
}
