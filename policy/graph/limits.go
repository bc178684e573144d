package graph

import (
	"slices"

	"belay.dev/belay/policy/object"
	"belay.dev/belay/policy/ownership"
)

// Children lists what Belay's cascades delete, of all that Explore has found. It leaves out what is being deleted already.
func (d *Deletion) Children() []*Taken {
	return slices.DeleteFunc(slices.Clone(d.all), func(t *Taken) bool { return t.Cascade == nil || t.Terminating() })
}

// Limited has, by the name of each policy with a cascadeLimit, the children that count
// against it: its own, and all the children that those take along in turn.
func (d *Deletion) Limited() map[string][]*object.Object {
	limited, inherited := map[string][]*object.Object{}, map[*Taken][]*ownership.Policy{}
	count := func(child *object.Object, policies []*ownership.Policy) {
		// A child in a terminating namespace goes whatever Belay does.
		if child.Terminating() || d.World.Cached(object.Mark{Ref: object.NamespaceRef(child.Namespace)}).Terminating() {
			return
		}
		for _, p := range policies {
			limited[p.Name] = append(limited[p.Name], child)
		}
	}
	for _, t := range d.all {
		inherited[t] = inherited[t.Cause]
		if t.Cascade != nil {
			inherited[t] = withLimits(inherited[t], inherited[t.Cascade.Owner], t.Cascade.Policies)
			count(t.Object, inherited[t])
		}
	}
	// A child that can't be decided now may be deleted once it can.
	for _, n := range d.nodes {
		if n.taken != nil || n.err == nil {
			continue
		}
		stored, _ := ownership.ReadBinding(n.object)
		policies := withLimits(d.policiesOf(stored.Claims))
		for _, claim := range stored.Claims {
			policies = withLimits(policies, inherited[d.taken[claim.Owner]])
		}
		count(n.object, policies)
	}
	return limited
}

// withLimits joins lists of policies, and keeps those that have a cascadeLimit.
func withLimits(lists ...[]*ownership.Policy) (policies []*ownership.Policy) {
	for _, p := range slices.Concat(lists...) {
		if p.Spec.CascadeLimit != nil && !slices.Contains(policies, p) {
			policies = append(policies, p)
		}
	}
	return policies
}

// Pausing lists the policies under which the deletion would pause for approval, if no other came at the same time.
func (d *Deletion) Pausing() (policies []*ownership.Policy, children map[string][]*object.Object) {
	children = d.Limited()
	for _, p := range d.Ownership.Policies {
		if limit := p.Spec.CascadeLimit; limit != nil && len(children[p.Name]) > int(*limit) {
			policies = append(policies, p)
		}
	}
	return policies, children
}
