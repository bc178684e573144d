package graph

import (
	"fmt"
	"slices"

	"belay.dev/belay/policy/object"
	"belay.dev/belay/policy/ownership"
)

// Survival says why an object stays, although something above it goes.
type Survival struct {
	// Outlives is the object above it.
	Outlives *Taken
	Reason   string
	// Keys are those that Belay removes from a shared child.
	Keys []string
}

// Survives explains an object that the deletion doesn't take. It is nil if nothing above the object goes.
func (d *Deletion) Survives(o *object.Object) *Survival {
	n := d.node(o)
	// What the rule lacks here has been reported when it was applied.
	edges, _ := d.GoesWith(o)
	for _, edge := range edges {
		above := d.taken[edge.To.Ref]
		if above == nil || !means(edge.To, above.Object) {
			continue
		}
		switch edge.Relation {
		case BelayOwner:
			if s := d.survivesCascade(n, above); s != nil {
				return s
			}
		case NativeOwner:
			_, keeper := d.nativeOwners(n, o)
			if keeper == "" {
				keeper = "its owner is deleted with --cascade=orphan"
			}
			return &Survival{Outlives: above, Reason: keeper}
		}
	}
	if o.Kind != object.KindVolume {
		return nil
	}
	spec, _ := d.Spec(o)
	if claim := d.taken[spec.Claim.Ref]; claim != nil && means(spec.Claim, claim.Object) {
		return &Survival{Outlives: claim, Reason: fmt.Sprintf("its reclaim policy is %s", spec.ReclaimPolicy)}
	}
	return nil
}

// survivesCascade is nil for an object that names the owner, and that no policy makes its child.
func (d *Deletion) survivesCascade(n *node, owner *Taken) *Survival {
	decision, _ := d.decide(n, d.Ownership)
	claim, claimed := ownership.ClaimBy(owner.Object, decision.Claims)
	s := &Survival{Outlives: owner, Keys: decision.Keys}
	switch {
	case claimed && owner.withDefinition:
		s.Reason = "its owner goes with its CRD, so it is orphaned until a prune is approved"
	case decision.Reason != "":
		s.Reason = decision.Reason
	case len(decision.Problems) > 0:
		s.Reason = decision.Problems[0]
	case claimed:
		s.Reason = fmt.Sprintf("its claim is %s", claim.State)
	case slices.Contains(decision.DeletedOwners, owner.UID):
		s.Reason = "its claim is dropped"
	default:
		enforcing := d.Ownership.Audited()
		audited, _ := d.decide(n, &enforcing)
		if !slices.Contains(audited.DeletedOwners, owner.UID) {
			return nil
		}
		s.Reason = "its policy is in Audit mode, or not in force"
	}
	return s
}
