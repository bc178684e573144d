package cleanup

import (
	"fmt"
	"slices"
	"strings"

	"belay.dev/belay/internal/inventory"
	"belay.dev/belay/internal/report"
	"belay.dev/belay/policy/object"
	"belay.dev/belay/policy/ownership"
)

// The event of a cascade in Audit mode names this many children. No log line has the others, so it is more than a real cascade's.
const namedInAudit = 20

// auditCascade reports, once, what an owner's deletion would do under its policies in Audit mode.
func (c *controller) auditCascade(view *inventory.View, owner *object.Object) {
	set := &view.Set.Ownership
	_, reported := c.audited.Get(owner.UID)
	if reported || !slices.ContainsFunc(set.AsOwner(owner.Kind), (*ownership.Policy).Audit) {
		return
	}
	plan := view.Set.Audited().Cascade(owner, view.Children(owner), view, c.clock.Now())
	var children []string
	var policyName string
	for _, step := range slices.Concat(plan.Now, plan.Later, plan.Awaited, plan.Deferred) {
		wouldGo := step.Decision.Action != ownership.Stay || len(step.Decision.Deferred) > 0
		auditing := slices.IndexFunc(step.Decision.Policies, func(name string) bool { return set.Policy(name).Audit() })
		if wouldGo && auditing >= 0 {
			children = append(children, step.Child.String())
			policyName = step.Decision.Policies[auditing]
		}
	}
	if len(children) == 0 {
		return
	}
	c.audited.Set(owner.UID, true, ownerMemory)
	slices.Sort(children)
	named := strings.Join(children[:min(len(children), namedInAudit)], ", ")
	c.recordOnOwner(view, owner, policyName, report.WouldCascade, fmt.Sprintf("policy %s would delete %s: %s", policyName, countChildren(len(children)), named))
}
