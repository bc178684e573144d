package cases

import (
	"testing"

	. "github.com/onsi/gomega"

	"belay.dev/belay/e2e/internal/harness"
	"belay.dev/belay/policy/v1alpha1"
)

func TestObserveLetsADeletedChildGoWhileItsOwnerFinalizes(t *testing.T) {
	e := harness.Shared(t)
	e.Apply(e.Ownership(harness.Widgets, harness.Secrets))
	owner, child := slowOwnerAndChild(e)
	e.Expect(child.Finalizers).To(ConsistOf(v1alpha1.FinalizerChild))

	e.Delete(owner)
	e.Delete(child)
	e.Gone(child)
}

func TestHoldKeepsADeletedChildUntilItsOwnerHasFinalized(t *testing.T) {
	e := harness.Shared(t)
	policy := e.Ownership(harness.Widgets, harness.Secrets)
	policy.Spec.ChildFinalizer = v1alpha1.ChildFinalizerHold
	e.Apply(policy)
	owner, child := slowOwnerAndChild(e)

	e.Delete(owner)
	e.Consistently(func() error { return e.Client.Delete(e.Ctx, child) }).Should(Succeed())

	e.RemoveFinalizer(owner, slowFinalizer)
	e.Gone(child, owner)
}

func TestHoldLetsAChildOfALiveOwnerGoAndFreesTheChildlessOwner(t *testing.T) {
	e := harness.Shared(t)
	policy := e.Ownership(harness.Widgets, harness.Secrets)
	policy.Spec.ChildFinalizer = v1alpha1.ChildFinalizerHold
	e.Apply(policy)
	owner, child := slowOwnerAndChild(e)

	e.Delete(child)
	e.Gone(child)
	e.Eventually(e.Live(owner)).Should(harness.BeUnstamped())
}

func TestChildFinalizerNoneStampsLabelsOnlyAndStillCascades(t *testing.T) {
	e := harness.Shared(t)
	policy := e.Ownership(harness.Widgets, harness.Secrets)
	policy.Spec.ChildFinalizer = v1alpha1.ChildFinalizerNone
	e.Apply(policy)
	owner, child := slowOwnerAndChild(e)
	e.Expect(child).To(harness.BeBoundTo(owner))
	e.Expect(child.Finalizers).To(BeEmpty())

	e.Delete(owner)
	e.RemoveFinalizer(owner, slowFinalizer)
	e.Gone(child, owner)
}

func TestExistingChildrenFollowAChangeOfChildFinalizer(t *testing.T) {
	e := harness.Shared(t)
	policy := e.Ownership(harness.Widgets, harness.Secrets)
	e.Apply(policy)
	owner, child := slowOwnerAndChild(e)

	e.Edit(policy, func() { policy.Spec.ChildFinalizer = v1alpha1.ChildFinalizerNone })
	e.Eventually(e.Live(child)).Should(And(harness.BeBoundTo(owner), HaveField("Finalizers", BeEmpty())))

	e.Edit(policy, func() { policy.Spec.ChildFinalizer = v1alpha1.ChildFinalizerHold })
	e.Eventually(e.Live(child)).Should(harness.HaveFinalizer(v1alpha1.FinalizerChild))
}
