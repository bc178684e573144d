package ownership

import (
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"belay.dev/belay/policy/object"
	"belay.dev/belay/policy/v1alpha1"
)

func ordersFirst(p *Policy) bool { return p.Spec.Order == v1alpha1.OrderFirst }

// Timing returns those of a claim's policies that say when a child of that kind goes. Usually that is all of them, and the one
// that waits longest wins. For access the policies with order: First decide alone, so that no other can delay a revocation.
func Timing(child schema.GroupKind, policies []*Policy) []*Policy {
	if object.GrantsAccess(child) && slices.ContainsFunc(policies, ordersFirst) {
		return slices.DeleteFunc(slices.Clone(policies), func(p *Policy) bool { return !ordersFirst(p) })
	}
	return policies
}

// timing is [Timing] for a claim's enforcing policies.
func (e *evaluation) timing(cs *claimState) []*Policy {
	return Timing(e.child.Kind, slices.DeleteFunc(slices.Clone(cs.policies), func(p *Policy) bool { return !e.set.enforces(p) }))
}

// firstUnder names the policies by which the end of these claims takes the child before every wave.
func (e *evaluation) firstUnder(ending []*claimState) []string {
	var names []string
	for _, cs := range ending {
		timing := e.timing(cs)
		if slices.ContainsFunc(timing, func(p *Policy) bool { return !ordersFirst(p) }) {
			continue
		}
		for _, p := range timing {
			if !slices.Contains(names, p.Name) {
				names = append(names, p.Name)
			}
		}
	}
	return names
}
