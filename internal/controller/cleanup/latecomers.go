package cleanup

import (
	"cmp"
	"fmt"
	"slices"

	"belay.dev/belay/internal/report"
	"belay.dev/belay/policy"
)

// A latecomer is a child that was created after its owner's deletion began. A dispatcher that
// puts children back for as long as it can read the owner makes them as fast as Belay deletes
// them. So after a few rounds Belay deletes them less and less often, and they don't keep the owner.

func (p *pass) deletesLatecomer(step policy.Step) bool {
	return !p.gone && step.Decision.Action == policy.Delete && step.Child.Created.After(p.owner.Deleted)
}

// postponesLatecomers says whether the cascade has backed off from deleting latecomers.
func (p *pass) postponesLatecomers() bool { return p.latecomers.wait(cascadeOf(p.owner)) > 0 }

// noteLatecomer counts a round that deleted this latecomer, among others, and reports the start of the back-off.
func (p *pass) noteLatecomer(child *policy.Object) {
	if p.latecomers.wrote(cascadeOf(p.owner)) == freeRepeats {
		p.record(p.view, p.owner, cmp.Or(p.policies...), report.ChildrenRecreated, fmt.Sprintf(
			"children such as %s are created as fast as Belay deletes them, so it backs off; set deleteChildren: AfterOwner in the policy", child.Ref))
	}
}

// keptOnlyByLatecomers says whether the owner would go but for children that keep coming.
// One that has someone else's finalizer still keeps it, since that finalizer may need the owner.
func (p *pass) keptOnlyByLatecomers() bool {
	return p.owner.Owning() && len(p.owner.OtherFinalizers()) == 0 && p.postponesLatecomers() &&
		len(p.plan.Now) > 0 && len(p.plan.Awaited)+len(p.plan.Undecided) == 0 && p.blind == nil &&
		!slices.ContainsFunc(p.plan.Now, func(step policy.Step) bool {
			return !p.deletesLatecomer(step) || len(step.Child.OtherFinalizers()) > 0
		})
}
