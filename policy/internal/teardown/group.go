package teardown

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"belay.dev/belay/policy/internal/object"
	"belay.dev/belay/policy/internal/spec"
)

// group is the policies that apply to one namespace or one Helm release. It keeps all that any of
// them holds, until each has no dependent left or has timed out.
type group []*Policy

func (g group) deadline(began time.Time) time.Time {
	var longest time.Duration
	for _, p := range g {
		longest = max(longest, p.timeout)
	}
	return began.Add(longest)
}

func (g group) selects(o *object.Object) bool {
	return slices.ContainsFunc(g, func(p *Policy) bool { return p.selects(o) })
}

func (g group) awaits(o *object.Object) bool {
	return slices.ContainsFunc(g, func(p *Policy) bool { return p.awaits(o) != "" })
}

// holds leaves out a dependent, whose finalizer clears only once it is deleted.
// Access is the exception, since the other dependents can't do without it.
func (g group) holds(o *object.Object) bool {
	return g.selects(o) && (object.GrantsAccess(o.Kind) || !g.awaits(o))
}

// weigh finds what each policy still waits for. It leaves Release and Sweep to the caller.
func (g group) weigh(began time.Time, survey Survey, now time.Time) Verdict {
	v := Verdict{ByPolicy: map[string]Wait{}}
	var expired Wait
	survey.Objects = g.withoutAliases(survey.Objects)
	for _, p := range g {
		switch wait := g.wait(p, began, survey, now); {
		case len(wait.Dependents)+len(wait.Blind) == 0:
		case now.Before(wait.Deadline):
			v.ByPolicy[p.Name] = wait
			v.add(wait)
		default:
			v.TimedOut = true
			expired.add(wait)
		}
	}
	if len(v.ByPolicy) == 0 {
		v.Wait = expired
	}
	return v
}

// withoutAliases drops the second sighting of an object that the policies select under another kind.
// An aggregated API may serve RoleBindings again, and under that kind a held one would be awaited for ever.
func (g group) withoutAliases(objects []*object.Object) []*object.Object {
	selected := map[types.UID]bool{}
	for _, o := range objects {
		if o.UID != "" && g.selects(o) {
			selected[o.UID] = true
		}
	}
	return slices.DeleteFunc(slices.Clone(objects), func(o *object.Object) bool { return selected[o.UID] && !g.selects(o) })
}

func (g group) wait(p *Policy, began time.Time, survey Survey, now time.Time) Wait {
	wait := Wait{Deadline: began.Add(p.timeout)}
	counted := map[types.UID]bool{}
	for _, o := range survey.Objects {
		if from, ok := survey.GivenUp[o.UID]; ok && !now.Before(from) || counted[o.UID] {
			continue
		}
		// Held access is never deleted before the release, so its finalizers can't clear.
		if finalizer := p.awaits(o); finalizer != "" && (!object.GrantsAccess(o.Kind) || !g.selects(o)) {
			wait.Dependents = append(wait.Dependents, Dependent{o, finalizer})
			counted[o.UID] = o.UID != ""
		}
	}
	for _, blind := range survey.Blind {
		if p.awaited == nil || slices.ContainsFunc(p.awaited, func(s spec.KindSelector) bool {
			return s.Kind == blind.Kind || blind.Kind.Kind == "" && s.Kind.Group == blind.Kind.Group
		}) {
			wait.Blind = append(wait.Blind, blind)
		}
	}
	return wait
}
