package ownership

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/types"

	"belay.dev/belay/policy/object"
	"belay.dev/belay/policy/v1alpha1"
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
	// A single further owner takes no more room by name than by count.
	if slices.Sort(names); len(names) > shown+1 {
		names = append(names[:shown], fmt.Sprintf("%d %s", len(names)-shown, moreOwners))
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

const moreOwners = "more owners"

// OwnerToken approves the cascade of one owner, whichever others are paused with it or ahead of it.
func (p *Policy) OwnerToken(owner types.UID) string { return p.token([]string{string(owner)}) }

var pausedCascades = regexp.MustCompile(`^the cascade of (.+?) is paused: .*?` + regexp.QuoteMeta(v1alpha1.AnnotationApprovePrune) + `=(\w+)`)

// PausedBatch returns what the message of a Paused condition says of cascades, and the token
// that approves them. Both are empty if the owner's cascade can't be among those.
func PausedBatch(message string, owner object.Ref) (text, token string) {
	match := pausedCascades.FindStringSubmatch(message)
	if match == nil {
		return "", ""
	}
	if owners := match[1]; !slices.Contains(strings.Split(owners, ", "), owner.String()) && !strings.HasSuffix(owners, moreOwners) {
		return "", ""
	}
	return match[0], match[2]
}
