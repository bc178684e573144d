package plan

import (
	"context"
	"fmt"
	"slices"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/internal/kube"
	"belay.dev/belay/internal/policykind"
	"belay.dev/belay/internal/world"
	"belay.dev/belay/policy"
	"belay.dev/belay/policy/object"
	"belay.dev/belay/policy/ownership"
	"belay.dev/belay/policy/protection"
	"belay.dev/belay/policy/teardown"
	"belay.dev/belay/policy/v1alpha1"
)

// Proposal is policies that have not been applied. Each replaces the stored one of its name.
type Proposal struct {
	Ownership  []v1alpha1.OwnershipPolicy
	Teardown   []v1alpha1.TeardownPolicy
	Protection []v1alpha1.ProtectionPolicy
	Recovery   []v1alpha1.RecoveryPolicy
}

// load reads the cluster as if the proposal, which may be nil, had been applied.
func (p *Proposal) load(ctx context.Context, c *kube.Reader) (*world.World, error) {
	if p == nil {
		return world.Load(ctx, c, nil)
	}
	return world.Load(ctx, c, func(in *policy.Input) { p.apply(in, c.Kinds()) })
}

// apply puts the policies among the stored ones, enforcing and in force.
func (p *Proposal) apply(in *policy.Input, served []kube.Kind) {
	p.applyRecovery(in)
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

// review adds to a plan what the user should know about the proposed policies themselves.
func (p *Proposal) review(ctx context.Context, plan *Plan, c *kube.Reader, w *world.World) {
	if p == nil {
		return
	}
	for kind, proposed := range policykind.Stored(policy.Input{Ownership: p.Ownership, Teardown: p.Teardown, Protection: p.Protection, Recovery: p.Recovery}) {
		alone := kind.Alone(proposed, w.Set.Kinds())
		if alone.Audit {
			plan.Notes = append(plan.Notes, proposed.GetName()+" is in Audit mode; this is what it would do in Enforce mode")
		}
		for _, named := range alone.Named {
			if _, served := w.Set.Kinds()[named]; !served {
				plan.Problems = append(plan.Problems, fmt.Sprintf("%s names %s, which this cluster doesn't serve", proposed.GetName(), named))
			}
		}
		// Files are a policy's test, which it must not pass by doing nothing.
		if !c.Live() && !matchesSomething(ctx, c, w, proposed) {
			plan.Problems = append(plan.Problems, proposed.GetName()+" matches nothing in these files")
		}
	}
}

func matchesSomething(ctx context.Context, c *kube.Reader, w *world.World, proposed client.Object) bool {
	name, now := proposed.GetName(), c.Now()
	switch proposed.(type) {
	case *v1alpha1.RecoveryPolicy:
		return len(volumeSteps(ctx, c, w, name)) > 0
	case *v1alpha1.OwnershipPolicy:
		children, _ := w.Involved()
		return slices.ContainsFunc(children, func(child *object.Object) bool {
			return slices.ContainsFunc(w.Claims(child), func(c ownership.Claim) bool { return c.State.Binds() && slices.Contains(c.Policies, name) })
		})
	case *v1alpha1.TeardownPolicy:
		namespaces, _ := w.Select(object.KindNamespace, func(*object.Object) bool { return true })
		return slices.ContainsFunc(namespaces, func(namespace *object.Object) bool {
			selecting := slices.Concat(w.Set.Teardown.ForNamespace(namespace).Policies, w.Set.Teardown.Uninstall(namespace, now).Policies)
			return slices.ContainsFunc(selecting, func(p *teardown.Policy) bool { return p.Name == name })
		})
	}
	return slices.ContainsFunc(w.Set.Protection.Policies, func(p *protection.Policy) bool {
		if p.Name != name {
			return false
		}
		status, _ := w.ProtectionStatus(p, now)
		return len(status.Protected) > 0
	})
}

func (p *Proposal) owns(name string) bool {
	return slices.ContainsFunc(p.Ownership, func(proposed v1alpha1.OwnershipPolicy) bool { return proposed.Name == name })
}

func (p *Proposal) claims(all []ownership.Claim) []ownership.Claim {
	return slices.DeleteFunc(slices.Clone(all), func(c ownership.Claim) bool { return !slices.ContainsFunc(c.Policies, p.owns) })
}
