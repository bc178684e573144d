package cleanup

import (
	"testing"
	"time"

	. "github.com/onsi/gomega"
	clocktesting "k8s.io/utils/clock/testing"

	"belay.dev/belay/internal/inventory"
	"belay.dev/belay/policy/ownership"
	"belay.dev/belay/policy/v1alpha1"
)

func TestOnlyChildrenThatKeepComingAreLeftUntilTheOwnerHasGone(t *testing.T) {
	deletion := func(created time.Duration, finalizers ...string) ownership.Step {
		child := named("child")
		child.Created, child.Finalizers = epoch.Add(created), finalizers
		return ownership.Step{Child: child, Decision: ownership.Decision{Action: ownership.Delete}}
	}
	for name, c := range map[string]struct {
		change func(l *look)
		letGo  bool
	}{
		"nothing else is left":              {func(*look) {}, true},
		"a later wave is left":              {func(l *look) { l.plan.Later = []ownership.Step{deletion(-time.Hour)} }, true},
		"no round has been undone":          {func(l *look) { l.ctrl.undoneDeletes = newRepeatedWrites(clocktesting.NewFakeClock(epoch)) }, false},
		"those rounds were a namesake's":    {func(l *look) { l.owner.UID = "successor" }, false},
		"a child was there before":          {func(l *look) { l.plan.Now = append(l.plan.Now, deletion(0)) }, false},
		"a new child has a finalizer":       {func(l *look) { l.plan.Now = append(l.plan.Now, deletion(time.Second, "example.com/x")) }, false},
		"a new child is under order: First": {func(l *look) { l.plan.Now[0].Decision.FirstUnder = []string{"p"} }, false},
		"a child is still going":            {func(l *look) { l.plan.Awaited = []ownership.Step{deletion(-time.Hour)} }, false},
		"some children may be unknown":      {func(l *look) { l.listingProblem = inventory.ErrSyncing }, false},
		"the owner is still finalizing":     {func(l *look) { l.owner = l.owner.WithFinalizer("example.com/x", true) }, false},
	} {
		t.Run(name, func(t *testing.T) {
			l := &look{
				ctrl:    &controller{undoneDeletes: newRepeatedWrites(clocktesting.NewFakeClock(epoch))},
				cascade: &cascade{},
				owner:   named("owner").WithFinalizer(v1alpha1.FinalizerCascade, true),
				plan:    ownership.Cascade{Now: []ownership.Step{deletion(time.Second, v1alpha1.FinalizerChild)}},
			}
			l.owner.Deleted = epoch
			for range freeRepeats {
				l.ctrl.undoneDeletes.wrote(deletesBy(l.owner, false))
			}
			c.change(l)
			NewWithT(t).Expect(l.shouldReleaseOwnerEarly()).To(Equal(c.letGo))
		})
	}
}
