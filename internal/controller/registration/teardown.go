package registration

import (
	"context"
	"fmt"
	"slices"

	"belay.dev/belay/internal/inventory"
	"belay.dev/belay/policy"
	"belay.dev/belay/policy/v1alpha1"
)

const maxHeldListed = 50

// reconcileTeardown keeps a policy's status, and says whether it needs no further look.
func (c *controller) reconcileTeardown(ctx context.Context, view *inventory.View, stored *v1alpha1.TeardownPolicy, registration error, reported map[series]bool) (bool, error) {
	reported[series{teardownKind, stored.Name}] = true
	i := slices.IndexFunc(view.Set.Teardowns, func(p *policy.TeardownPolicy) bool { return p.UID == stored.UID && p.Generation == stored.Generation })
	if i < 0 {
		return true, nil
	}
	p, found := view.Set.Teardowns[i], findings{}
	found.addError(reasonInvalid, p.Errors.ToAggregate())
	for _, kind := range slices.Concat(p.HeldKinds(), p.AwaitedKinds()) {
		served, err := view.Served(kind)
		if found.addKind(kind, err); err == nil && !served.Namespaced {
			found.add(reasonInvalid, fmt.Sprintf("%s is cluster-scoped, so no namespace contains one", kind))
		}
	}
	found.addKind(policy.KindNamespace, view.Problem(policy.KindNamespace))
	if !p.Audit() {
		release := policy.Right{Resource: view.Set.Kinds()[policy.KindNamespace].Resource.GroupResource(), Verb: "patch"}
		missing, err := c.missing(ctx, stored, append(view.Set.TeardownRights(p), release))
		if err != nil {
			return false, err
		}
		found.add(reasonForbidden, missing)
		found.addError(reasonNotRegistered, registration)
	}

	next, held := stored.DeepCopy(), c.board.Held(stored.Name)
	next.Status.ObservedGeneration = stored.Generation
	next.Status.HeldCount, next.Status.Held = new(int32(len(held))), held[:min(len(held), maxHeldListed)]
	found.setReady(&next.Status.Conditions, stored.Generation, p.Audit())
	reportReady(teardownKind, next.Name, next.Status.Conditions)
	return found.settled(), c.writeStatus(ctx, stored, next.DeepCopy())
}
