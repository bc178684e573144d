package registration

import (
	"context"

	"belay.dev/belay/internal/policykind"
	"belay.dev/belay/policy"
)

// kindHandler is the part of registration that differs between the kinds of policy.
// It continues [policykind.Kind], which can't depend on the inventory that depends on it.
type kindHandler interface {
	// entries derives the webhooks from a set's policies of this kind. Those without rules are left out afterwards.
	entries(*policy.Set) (mutating, validating []entry)
	// status fills in this kind's own part of a policy's status and metrics, and may add to the findings.
	status(context.Context, *run, *draft) error
	// forget removes this kind's own metrics of a policy that has gone.
	forget(name string)
}

func (c *controller) handler(kind *policykind.Kind) kindHandler {
	return map[*policykind.Kind]kindHandler{
		policykind.Ownership:  ownershipHandler{c},
		policykind.Teardown:   teardownHandler{c},
		policykind.Protection: protectionHandler{c},
		policykind.Recovery:   recoveryHandler{c},
	}[kind]
}
