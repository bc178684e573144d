package ownership

import (
	"fmt"
	"slices"
	"strings"

	"belay.dev/belay/policy/object"
)

// CascadeBrake weighs the cascades of some owners, which delete so many children under the policy,
// against its cascadeLimit. Recent counts the children of cascades that were let through just before.
func CascadeBrake(p *Policy, owners []object.Mark, children, recent int) Brake {
	limit := p.Spec.CascadeLimit
	if limit == nil || children == 0 || children+recent <= int(*limit) {
		return Brake{}
	}
	names, uids := make([]string, len(owners)), make([]string, len(owners))
	for i, owner := range owners {
		names[i], uids[i] = owner.String(), string(owner.UID)
	}
	const shown = 3
	if slices.Sort(names); len(names) > shown {
		names = append(names[:shown], fmt.Sprintf("%d more owners", len(names)-shown))
	}
	amount := fmt.Sprintf("%d children", children)
	if children == 1 {
		amount = "1 child"
	}
	if recent > 0 {
		amount += fmt.Sprintf(" after the %d that have just gone", recent)
	}
	token := p.token(uids)
	return Brake{Token: token, Message: fmt.Sprintf("the cascade of %s is paused: it would delete %s, which passes cascadeLimit %d; to let it go: %s",
		strings.Join(names, ", "), amount, *limit, p.approval(token))}
}
