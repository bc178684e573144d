package cleanup

import (
	"cmp"
	"fmt"
	"slices"

	"belay.dev/belay/internal/report"
	"belay.dev/belay/policy/ownership"
)

// A dispatcher that puts children back for as long as it can read the owner creates them as fast as Belay deletes
// them. So after a few rounds Belay deletes such children less and less often, and they no longer keep the owner.

// deletesRecreatedChild says that a step deletes a child which was created after its owner's deletion began.
func (l *look) deletesRecreatedChild(step ownership.Step) bool {
	return !l.ownerGone && deletes(step) && step.Child.Created.After(l.owner.Deleted)
}

// backsOffFrom says whether a step deletes such a child, and that has been done too often lately.
func (l *look) backsOffFrom(step ownership.Step) bool {
	return l.deletesRecreatedChild(step) && l.ctrl.undoneDeletes.wait(deletesBy(l.owner, step.Decision.First())) > 0
}

// noteRecreatedChildren counts a run that deleted such children, however many, and reports the start of the back-off.
func (l *look) noteRecreatedChildren(outcomes []outcome) {
	// Children under order: First are counted apart, so that a fight over others doesn't delay them.
	for _, first := range []bool{true, false} {
		i := slices.IndexFunc(outcomes, func(o outcome) bool {
			return o.result.Deleted && l.deletesRecreatedChild(o.step) && o.step.Decision.First() == first
		})
		if i < 0 {
			continue
		}
		repeats := l.ctrl.undoneDeletes.wrote(deletesBy(l.owner, first))
		if repeats == freeRepeats {
			note := fmt.Sprintf("children such as %s are created as fast as Belay deletes them, so it backs off; set deleteChildren: AfterOwner in the policy",
				outcomes[i].step.Child.Ref)
			l.ctrl.recordOnOwner(l.view, l.owner, cmp.Or(l.cascade.policies...), report.ChildrenRecreated, note)
		}
	}
}

// onlyRecreatedChildrenAreDue says whether the cascade would go on but for children that keep coming back.
// One that has someone else's finalizer still keeps the owner, since that finalizer may need it.
func (l *look) onlyRecreatedChildrenAreDue() bool {
	if len(l.plan.Now) == 0 || l.waitsForChildren() || l.listingProblem != nil {
		return false
	}
	keepsOwner := func(step ownership.Step) bool { return !l.backsOffFrom(step) || len(step.Child.OtherFinalizers()) > 0 }
	return !slices.ContainsFunc(l.plan.Now, keepsOwner)
}
