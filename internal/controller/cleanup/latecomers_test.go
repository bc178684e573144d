package cleanup

import (
	"testing"
	"time"

	. "github.com/onsi/gomega"
	clocktesting "k8s.io/utils/clock/testing"

	"belay.dev/belay/internal/inventory"
	"belay.dev/belay/policy"
	"belay.dev/belay/policy/v1alpha1"
)

func TestOnlyChildrenThatKeepComingAreLeftUntilTheOwnerHasGone(t *testing.T) {
	deletion := func(created time.Duration, finalizers ...string) policy.Step {
		child := named("child")
		child.Created, child.Finalizers = epoch.Add(created), finalizers
		return policy.Step{Child: child, Decision: policy.Decision{Action: policy.Delete}}
	}
	for name, c := range map[string]struct {
		change func(p *pass)
		letGo  bool
	}{
		"nothing else is left":           {func(*pass) {}, true},
		"a later wave is left":           {func(p *pass) { p.plan.Later = []policy.Step{deletion(-time.Hour)} }, true},
		"no round has been undone":       {func(p *pass) { p.latecomers = newUndoneWrites(clocktesting.NewFakeClock(epoch)) }, false},
		"those rounds were a namesake's": {func(p *pass) { p.owner.UID = "successor" }, false},
		"a child was there before":       {func(p *pass) { p.plan.Now = append(p.plan.Now, deletion(0)) }, false},
		"a latecomer has a finalizer":    {func(p *pass) { p.plan.Now = append(p.plan.Now, deletion(time.Second, "example.com/x")) }, false},
		"a child is still going":         {func(p *pass) { p.plan.Awaited = []policy.Step{deletion(-time.Hour)} }, false},
		"some children may be unknown":   {func(p *pass) { p.blind = inventory.ErrSyncing }, false},
		"the owner is still finalizing":  {func(p *pass) { p.owner = p.owner.WithFinalizer("example.com/x", true) }, false},
	} {
		t.Run(name, func(t *testing.T) {
			p := &pass{
				controller: &controller{latecomers: newUndoneWrites(clocktesting.NewFakeClock(epoch))},
				owner:      named("owner").WithFinalizer(v1alpha1.FinalizerCascade, true),
				plan:       policy.Cascade{Now: []policy.Step{deletion(time.Second, v1alpha1.FinalizerChild)}},
			}
			p.owner.Deleted = epoch
			for range freeRepeats {
				p.latecomers.wrote(cascadeOf(p.owner))
			}
			c.change(p)
			NewWithT(t).Expect(p.keptOnlyByLatecomers()).To(Equal(c.letGo))
		})
	}
}
