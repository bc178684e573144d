package teardown

import (
	"slices"
	"time"

	"belay.dev/belay/policy/object"
)

// group is the policies that apply to one namespace or one Helm release.
type group []*Policy

func (g group) deadline(began time.Time) time.Time {
	var longest time.Duration
	for _, p := range g {
		longest = max(longest, p.timeout)
	}
	return began.Add(longest)
}

func (g group) awaits(o *object.Object) bool {
	return slices.ContainsFunc(g, func(p *Policy) bool { return p.awaits(o) != "" })
}

// SamePolicies says whether two lists have the same versions of the same policies.
func SamePolicies(a, b []*Policy) bool {
	return slices.EqualFunc(a, b, func(x, y *Policy) bool { return x.UID == y.UID && x.Generation == y.Generation })
}
