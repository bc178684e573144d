package plan

import (
	"context"
	"fmt"
	"slices"

	"belay.dev/belay/internal/cli/graph"
	"belay.dev/belay/internal/kube"
	"belay.dev/belay/internal/policykind"
	"belay.dev/belay/policy"
	"belay.dev/belay/policy/v1alpha1"
)

// Proposal is policies that have not been applied. Each replaces the stored one of its name.
type Proposal struct {
	Ownership  []v1alpha1.OwnershipPolicy
	Teardown   []v1alpha1.TeardownPolicy
	Protection []v1alpha1.ProtectionPolicy
}

// load reads the cluster as if the proposal, which may be nil, had been applied.
func (p *Proposal) load(ctx context.Context, c *kube.Reader) (*graph.Graph, error) {
	if p == nil {
		return graph.Load(ctx, c, nil)
	}
	return graph.Load(ctx, c, func(in *policy.Input) { p.apply(in, c.Kinds()) })
}

// apply puts the policies among the stored ones, enforcing and in force.
func (p *Proposal) apply(in *policy.Input, served []kube.Kind) {
	for _, proposed := range p.Ownership {
		proposed.Spec.Mode, proposed.Status, proposed.DeletionTimestamp = v1alpha1.ModeEnforce, v1alpha1.OwnershipPolicyStatus{}, nil
		if i := slices.IndexFunc(in.Ownership, func(stored v1alpha1.OwnershipPolicy) bool { return stored.Name == proposed.Name }); i >= 0 {
			proposed.Status = in.Ownership[i].Status
			in.Ownership = slices.Delete(in.Ownership, i, i+1)
		}
		owner := v1alpha1.Kind{Group: proposed.Spec.Owner.Group, Kind: proposed.Spec.Owner.Kind}
		proposed.Status.StampedKinds = slices.Concat(proposed.Status.StampedKinds, proposed.Spec.Children.Kinds, []v1alpha1.Kind{owner})
		in.Ownership = append(in.Ownership, proposed)
	}
	for _, proposed := range p.Teardown {
		proposed.Spec.Mode, proposed.DeletionTimestamp = v1alpha1.ModeEnforce, nil
		in.Teardown = append(slices.DeleteFunc(in.Teardown, func(stored v1alpha1.TeardownPolicy) bool { return stored.Name == proposed.Name }), proposed)
	}
	for _, proposed := range p.Protection {
		proposed.Spec.Mode, proposed.Status, proposed.DeletionTimestamp = v1alpha1.ModeEnforce, v1alpha1.ProtectionPolicyStatus{}, nil
		// Belay hasn't yet found out which kinds own the protected objects, so any may.
		for _, kind := range served {
			proposed.Status.OwnerKinds = append(proposed.Status.OwnerKinds, v1alpha1.Kind{Group: kind.Group, Kind: kind.Kind})
		}
		in.Protection = append(slices.DeleteFunc(in.Protection, func(stored v1alpha1.ProtectionPolicy) bool { return stored.Name == proposed.Name }), proposed)
	}
}

func (p *Proposal) notes(set *policy.Set) (notes []string) {
	if p == nil {
		return nil
	}
	for kind, proposed := range policykind.Stored(policy.Input{Ownership: p.Ownership, Teardown: p.Teardown, Protection: p.Protection}) {
		alone := kind.Alone(proposed, set.Kinds())
		if alone.Audit {
			notes = append(notes, proposed.GetName()+" is in Audit mode; this is what it would do in Enforce mode")
		}
		for _, named := range alone.Named {
			if _, served := set.Kinds()[named]; !served {
				notes = append(notes, fmt.Sprintf("%s names %s, which this cluster doesn't serve", proposed.GetName(), named))
			}
		}
	}
	return notes
}

func (p *Proposal) owns(name string) bool {
	return slices.ContainsFunc(p.Ownership, func(proposed v1alpha1.OwnershipPolicy) bool { return proposed.Name == name })
}

func (p *Proposal) claims(all []policy.Claim) []policy.Claim {
	return slices.DeleteFunc(slices.Clone(all), func(c policy.Claim) bool { return !slices.ContainsFunc(c.Policies, p.owns) })
}
