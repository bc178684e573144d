package plan

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/duration"

	"belay.dev/belay/internal/cli/display"
	"belay.dev/belay/internal/kube"
	"belay.dev/belay/internal/world"
	"belay.dev/belay/policy/object"
	"belay.dev/belay/policy/ownership"
	"belay.dev/belay/policy/teardown"
	"belay.dev/belay/policy/v1alpha1"
)

// adoption is the forecast of a proposal's effect.
type adoption struct {
	*Proposal
	client *kube.Reader
	world  *world.World
	now    time.Time
	prunes map[string][]ownership.Prune
}

// Policies forecasts what applying a proposal would do to the objects that exist.
func Policies(ctx context.Context, c *kube.Reader, proposal *Proposal) (*Plan, error) {
	g, err := proposal.load(ctx, c)
	if err != nil {
		return nil, err
	}
	a := &adoption{Proposal: proposal, client: c, world: g, now: c.Now(), prunes: map[string][]ownership.Prune{}}
	p := &Plan{Steps: a.namespaces()}
	proposal.review(ctx, p, c, g)
	for _, proposed := range proposal.Recovery {
		p.Steps = append(p.Steps, volumeSteps(ctx, c, g, proposed.Name)...)
	}
	a.protect(p)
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
		compiled, batch := g.Set.Ownership.Policy(proposed.Name), a.prunes[proposed.Name]
		if compiled.Brake(batch, compiled.Status.RecentPrunes, a.now).Token != "" {
			p.Notes = append(p.Notes, fmt.Sprintf("%s would pause its %s until you approve", proposed.Name, display.Count(len(batch), "prune", "prunes")))
		}
	}
	p.BlindSpots = c.BlindSpots()
	p.order()
	return p, nil
}

// child gives no action for a child that stays as it is.
func (a *adoption) child(child *object.Object) (step Step, concerned bool) {
	step = Step{Stage: 1, Object: kube.RefTo(child.Ref)}
	d, err := a.world.Set.Ownership.Decide(child, a.world.View, ownership.Circumstances{Now: a.now})
	if err != nil {
		a.client.Note("the claims of "+step.Object.String(), err)
		return step, false
	}
	stored, _ := ownership.ReadBinding(child)
	before, after := a.claims(stored.Claims), a.claims(d.Claims)
	bound := slices.DeleteFunc(slices.Clone(after), func(c ownership.Claim) bool { return !c.State.Binds() })
	switch {
	case len(d.Problems) > 0 && slices.ContainsFunc(d.Policies, a.owns):
		step.Action, step.Reason = actionReport, "unreadable: "+d.Problems[0]
	case len(after) == 0 && len(before) > 0:
		step.Action, step.Reason = actionRelease, "the policy no longer covers it; it loses its stamps and stays"
	case len(after) == 0:
		return step, false
	case d.Action != ownership.Stay:
		step.Action, step.Reason = actionDelete, d.Reason
	case a.prune(d.Want, &step):
	case len(bound) == 0:
		step.Action, step.Reason = actionReport, fmt.Sprintf("%s: it names %s", after[0].State, object.Mark{Ref: after[0].Owner, UID: after[0].UID})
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
func (a *adoption) prune(child *object.Object, step *Step) bool {
	when := ownership.Circumstances{Now: a.now}
	d, _ := a.world.Set.Ownership.Decide(child, a.world.View, when)
	for _, candidate := range d.PruneCandidates {
		if when.Prune = append(when.Prune, candidate.UID); candidate.Due.After(when.Now) {
			when.Now = candidate.Due
		}
		for _, name := range candidate.Policies {
			a.prunes[name] = append(a.prunes[name], ownership.Prune{Child: child.UID, Owner: candidate.UID, Due: a.now, Undefined: candidate.Undefined})
		}
	}
	if len(when.Prune) == 0 {
		return false
	}
	d, _ = a.world.Set.Ownership.Decide(child, a.world.View, when)
	switch {
	case d.Action != ownership.Stay:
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

// namespaces has a step for each namespace whose deletion, or whose Helm uninstalls, a proposed TeardownPolicy would order.
func (a *adoption) namespaces() []Step {
	steps := []Step{}
	if len(a.Teardown) == 0 {
		return steps
	}
	namespaces, err := a.world.Select(object.KindNamespace, func(*object.Object) bool { return true })
	if err != nil {
		a.client.Note("namespaces", err)
	}
	for _, namespace := range namespaces {
		var effects []string
		if held := a.heldKinds(a.world.Set.Teardown.ForNamespace(namespace).Policies); held != "" {
			effects = append(effects, "its deletion would hold "+held+" for its dependents")
		}
		if held := a.heldKinds(a.world.Set.Teardown.Uninstall(namespace, a.now).Policies); held != "" {
			effects = append(effects, "a Helm uninstall in it would keep "+held+" for the release's dependents")
		}
		if len(effects) > 0 {
			steps = append(steps, Step{Stage: 1, Action: actionProtect, Object: kube.RefTo(namespace.Ref), Reason: strings.Join(effects, "; ")})
		}
	}
	return steps
}

// heldKinds names the kinds that the proposed ones among some policies hold.
func (a *adoption) heldKinds(policies []*teardown.Policy) string {
	var held []string
	for _, p := range policies {
		if slices.ContainsFunc(a.Teardown, func(proposed v1alpha1.TeardownPolicy) bool { return proposed.Name == p.Name }) {
			for _, kind := range p.HeldKinds() {
				held = append(held, kind.Kind)
			}
		}
	}
	slices.Sort(held)
	return strings.Join(slices.Compact(held), ", ")
}

// protect adds a step for each object that a proposed ProtectionPolicy would protect now.
func (a *adoption) protect(plan *Plan) {
	for _, p := range a.world.Set.Protection.Policies {
		if !slices.ContainsFunc(a.Protection, func(proposed v1alpha1.ProtectionPolicy) bool { return proposed.Name == p.Name }) {
			continue
		}
		status, err := a.world.ProtectionStatus(p, a.now)
		if err != nil {
			a.client.Note("what "+p.Name+" protects", err)
		}
		for _, o := range status.Protected {
			plan.Steps = append(plan.Steps, Step{
				Stage: 1, Action: actionProtect, Object: kube.RefTo(object.Ref{Kind: o.GroupKind(), Namespace: o.Namespace, Name: o.Name}),
				Reason: fmt.Sprintf("%s would refuse its delete: %s", p.Name, o.Reason),
			})
		}
		if n := len(status.Unresolved); n > 0 {
			plan.Notes = append(plan.Notes, fmt.Sprintf("%s can't read a name from %s: %s", p.Name, display.Count(n, "dependent", "dependents"), status.Unresolved[0]))
		}
	}
}
