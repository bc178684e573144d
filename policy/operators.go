package policy

import (
	"slices"

	"belay.dev/belay/policy/protection"
	"belay.dev/belay/policy/teardown"
)

// NeedsOperators says whether some policy acts on who is behind each finalizer. Only then does the service find that out.
func (s *Set) NeedsOperators() bool {
	return slices.ContainsFunc(s.Protection.Policies, (*protection.Policy).ProtectsOperators) ||
		slices.ContainsFunc(s.Teardown.Policies, func(p *teardown.Policy) bool { return p.Spec.HoldNeeded && len(p.Errors) == 0 })
}
