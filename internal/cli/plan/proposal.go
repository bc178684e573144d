package plan

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/duration"

	"belay.dev/belay/internal/cli/display"
	"belay.dev/belay/internal/cli/graph"
	"belay.dev/belay/internal/kube"
	"belay.dev/belay/policy"
	"belay.dev/belay/policy/v1alpha1"
)

// Proposal is policies that have not been applied. Each replaces the stored one of its name.
type Proposal struct {
	Ownership []v1alpha1.OwnershipPolicy
	Teardown  []v1alpha1.TeardownPolicy
}

// apply puts the policies among the stored ones, enforcing and in force.
func (p *Proposal) apply(in *policy.Input) {
	if p == nil {
		return
	}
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
}

func (p *Proposal) notes(set *policy.Set) (notes []string) {
	if p == nil {
		return nil
	}
	const audit = "%s is in Audit mode; this is what it would do in Enforce mode"
	for _, proposed := range p.Ownership {
		if proposed.Spec.Mode == v1alpha1.ModeAudit {
			notes = append(notes, fmt.Sprintf(audit, proposed.Name))
		}
		for _, kind := range set.Policy(proposed.Name).Kinds() {
			if _, served := set.Kinds()[kind]; !served {
				notes = append(notes, fmt.Sprintf("%s names %s, which this cluster doesn't serve", proposed.Name, kind))
			}
		}
	}
	for _, proposed := range p.Teardown {
		if proposed.Spec.Mode == v1alpha1.ModeAudit {
			notes = append(notes, fmt.Sprintf(audit, proposed.Name))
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

// adoption is the forecast of a proposal's effect.
type adoption struct {
	*Proposal
	client *kube.Reader
	graph  *graph.Graph
	now    time.Time
	prunes map[string][]policy.Prune
}

// Policies forecasts what applying a proposal would do to the objects that exist.
func Policies(ctx context.Context, c *kube.Reader, proposal *Proposal) (*Plan, error) {
	g, err := graph.Load(ctx, c, proposal.apply)
	if err != nil {
		return nil, err
	}
	a := &adoption{Proposal: proposal, client: c, graph: g, now: time.Now(), prunes: map[string][]policy.Prune{}}
	p := &Plan{Steps: a.namespaces(), Notes: proposal.notes(g.Set)}
	children, _ := g.Involved()
	unchanged := 0
	for _, child := range children {
		if step, concerned := a.child(child); step.Action != "" {
			p.Steps = append(p.Steps, step)
		} else if concerned {
			unchanged++
		}
	}
	if unchanged > 0 {
		p.Notes = append(p.Notes, display.Count(unchanged, "child is bound already and stays so", "children are bound already and stay so"))
	}
	for _, proposed := range proposal.Ownership {
		compiled, batch := g.Set.Policy(proposed.Name), a.prunes[proposed.Name]
		if compiled.Brake(batch, compiled.Status.RecentPrunes, a.now).Token != "" {
			p.Notes = append(p.Notes, fmt.Sprintf("%s would pause its %s until you approve", proposed.Name, display.Count(len(batch), "prune", "prunes")))
		}
	}
	p.BlindSpots = c.BlindSpots()
	p.order()
	return p, nil
}

// child gives no action for a child that stays as it is.
func (a *adoption) child(child *policy.Object) (step Step, concerned bool) {
	step = Step{Stage: 1, Object: kube.RefTo(child.Ref)}
	d, err := a.graph.Set.Decide(child, a.graph.View, policy.Circumstances{Now: a.now})
	if err != nil {
		a.client.Note("the claims of "+step.Object.String(), err)
		return step, false
	}
	stored, _ := policy.ReadBinding(child)
	before, after := a.claims(stored.Claims), a.claims(d.Claims)
	bound := slices.DeleteFunc(slices.Clone(after), func(c policy.Claim) bool { return !c.State.Binds() })
	switch {
	case len(d.Problems) > 0 && slices.ContainsFunc(d.Policies, a.owns):
		step.Action, step.Reason = actionReport, "unreadable: "+d.Problems[0]
	case len(after) == 0 && len(before) > 0:
		step.Action, step.Reason = actionRelease, "the policy no longer covers it; it loses its stamps and stays"
	case len(after) == 0:
		return step, false
	case d.Action != policy.Stay:
		step.Action, step.Reason = actionDelete, d.Reason
	case a.prune(d.Want, &step):
	case len(bound) == 0:
		step.Action, step.Reason = actionReport, fmt.Sprintf("%s: it names %s", after[0].State, policy.Mark{Ref: after[0].Owner, UID: after[0].UID})
	case d.Changed:
		owners := make([]string, len(bound))
		for i, claim := range bound {
			owners[i] = claim.Owner.String()
		}
		step.Action, step.Reason = actionBind, "to "+strings.Join(owners, ", ")
	}
	return step, true
}

// prune asks what becomes of a stamped child once its prunes are due, and says whether anything does.
func (a *adoption) prune(child *policy.Object, step *Step) bool {
	when := policy.Circumstances{Now: a.now}
	d, _ := a.graph.Set.Decide(child, a.graph.View, when)
	for _, lapse := range d.Lapses {
		if when.Prune = append(when.Prune, lapse.UID); lapse.Due.After(when.Now) {
			when.Now = lapse.Due
		}
		for _, name := range lapse.Policies {
			a.prunes[name] = append(a.prunes[name], policy.Prune{Child: child.UID, Owner: lapse.UID, Due: a.now, Undefined: lapse.Undefined})
		}
	}
	if len(when.Prune) == 0 {
		return false
	}
	d, _ = a.graph.Set.Decide(child, a.graph.View, when)
	switch {
	case d.Action != policy.Stay:
		step.Action = actionPrune
	case len(d.Keys) > 0:
		step.Action, step.Keys = actionTrim, d.Keys
	default:
		return false
	}
	step.Stage, step.Reason = 2, d.Reason
	if wait := when.Now.Sub(a.now); wait > 0 {
		step.Reason += "; in " + duration.HumanDuration(wait)
	}
	return true
}

func (a *adoption) namespaces() []Step {
	steps := []Step{}
	if len(a.Teardown) == 0 {
		return steps
	}
	namespaces, err := a.graph.Select(policy.KindNamespace, func(*policy.Object) bool { return true })
	if err != nil {
		a.client.Note("namespaces", err)
	}
	for _, namespace := range namespaces {
		var held []string
		for _, p := range a.graph.Set.Teardown(namespace).Policies {
			if slices.ContainsFunc(a.Teardown, func(proposed v1alpha1.TeardownPolicy) bool { return proposed.Name == p.Name }) {
				for _, kind := range p.HeldKinds() {
					held = append(held, kind.Kind)
				}
			}
		}
		if slices.Sort(held); len(held) > 0 {
			steps = append(steps, Step{
				Stage: 1, Action: actionProtect, Object: kube.RefTo(namespace.Ref),
				Reason: "its deletion would hold " + strings.Join(slices.Compact(held), ", ") + " for its dependents",
			})
		}
	}
	return steps
}
