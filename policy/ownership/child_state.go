package ownership

import "slices"

// Unreadable is the state of a child with a mark, a binding or an expression that can't be evaluated.
const Unreadable State = "unreadable"

// StateUnder sums a child's claims under one policy, or under all if the name is
// empty, up in one state: Unreadable, Contested, Bound, Copied, Pending, Kept,
// Orphaned or Scheduled. It is empty if the object is no child there.
func (d Decision) StateUnder(policy string) State {
	if len(d.Problems) > 0 && (policy == "" || slices.Contains(d.Policies, policy)) {
		return Unreadable
	}
	under := func(c Claim) bool { return policy == "" || slices.Contains(c.Policies, policy) }
	for _, state := range []State{Contested, Bound, Copied, Pending, Kept, Orphaned, Scheduled} {
		if slices.ContainsFunc(d.Claims, func(c Claim) bool { return c.State == state && under(c) }) {
			return state
		}
	}
	switch {
	case !slices.ContainsFunc(d.Claims, under):
		return ""
	case d.Want.Kept():
		return Kept
	case slices.ContainsFunc(d.Claims, func(c Claim) bool { return !c.State.over() }):
		// Its claims here have ended, and another policy answers for it now.
		return ""
	}
	return Orphaned
}
