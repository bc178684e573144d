package cleanup

import (
	"slices"
	"time"
)

const (
	// weighingDelay lets prunes or cascades that are found one after another be weighed together.
	weighingDelay = 250 * time.Millisecond
	// A prune or a cascade remembers this many tokens under each policy.
	rememberedTokens = 16
)

// approvalTokens has, by policy, the tokens of the last few batches that a prune or a cascade was paused in. A batch can
// grow, and so get a new token, while the old one is on its way to an admin. Their approval then covers what the batch was.
type approvalTokens map[string][]string

func (t approvalTokens) add(policy, token string) {
	known := t[policy]
	if slices.Contains(known, token) {
		return
	}
	t[policy] = append(known[max(0, len(known)-rememberedTokens):], token)
}

// approvedBy says whether the token that a policy is annotated with is one of these.
func (t approvalTokens) approvedBy(policy, approval string) bool {
	return slices.Contains(t[policy], approval)
}
