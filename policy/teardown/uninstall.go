package teardown

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"belay.dev/belay/policy/object"
)

// Uninstall is the policies that apply to the uninstall of one Helm release, added up.
type Uninstall struct {
	// Began is when Helm came to its deletes.
	Began time.Time
	// Policies are the enforcing ones.
	Policies []*Policy
}

// Uninstall returns what governs the uninstall of a release that installs into a namespace. That may be nil, if it has gone.
func (s *Set) Uninstall(namespace *object.Object, began time.Time) Uninstall {
	u := Uninstall{Began: began}
	if namespace == nil || namespace.Name == s.namespace {
		return u
	}
	for _, p := range s.ForUninstalls() {
		if p.namespaces.Matches(labels.Set(namespace.Labels)) {
			u.Policies = append(u.Policies, p)
		}
	}
	return u
}

// ForUninstalls lists the enforcing policies whose scope is Helm releases.
func (s *Set) ForUninstalls() []*Policy {
	return slices.DeleteFunc(slices.Clone(s.Policies), func(p *Policy) bool {
		enforcing := s.audit || !p.Audit()
		return !ForHelm(p) || len(p.Errors) > 0 || !enforcing
	})
}

// Deadline is when the last of the policies gives up.
func (u Uninstall) Deadline() time.Time { return group(u.Policies).deadline(u.Began) }

// Awaits says whether objects of a kind may be dependents, and whether a policy names that kind.
func (u Uninstall) Awaits(kind schema.GroupKind) (awaited, named bool) {
	for _, p := range u.Policies {
		named = named || slices.Contains(p.AwaitedKinds(), kind)
		awaited = awaited || named || p.awaited == nil
	}
	return awaited, named
}

// Judge says what Helm's delete of one of the plan's targets has to wait for. Its Sweep lists the
// targets to delete now, ahead of Helm, so that the wait can end.
func (u Uninstall) Judge(plan *Plan, target *object.Object, now time.Time) Verdict {
	var awaited []dependent
	v := u.add(now, func(p *Policy) Wait {
		wait := Wait{}
		if p.Spec.HoldNeeded || p.keeps(target) {
			wait.Blind = plan.Blind
		}
		for _, d := range plan.before(p, target) {
			wait.Dependents = append(wait.Dependents, Dependent{Object: d.Object, Finalizer: p.awaits(d.Object)})
			if now.Before(u.Began.Add(p.timeout)) {
				awaited = append(awaited, d)
			}
		}
		return wait
	})
	// The order is a guess while something can't be read, and a delete can't be taken back.
	if v.Release || len(plan.Blind) > 0 {
		return v
	}
	// Helm sends the deletes of one kind side by side, and few can be held. So each starts what the others wait for, too.
	needy := map[types.UID]bool{}
	for _, d := range u.Forecast(plan, now).Dependents {
		needy[d.Object.UID] = true
	}
	all := slices.DeleteFunc(slices.Clone(plan.dependents), func(d dependent) bool { return !needy[d.UID] })
	seen := map[types.UID]bool{target.UID: true}
	for _, o := range slices.Concat(plan.next(awaited), plan.next(all)) {
		if !seen[o.UID] {
			v.Sweep = append(v.Sweep, o)
		}
		seen[o.UID] = true
	}
	return v
}

// Forecast adds up what any of the plan's targets would wait for.
func (u Uninstall) Forecast(plan *Plan, now time.Time) Verdict {
	return u.add(now, func(p *Policy) Wait {
		wait := Wait{Blind: plan.Blind}
		listed := slices.ContainsFunc(plan.Targets, func(target *object.Object) bool { return p.keeps(target) })
		for _, d := range plan.dependents {
			needy := p.Spec.HoldNeeded && len(d.needs) > 0
			if d.awaitedBy(p) && (listed || needy) {
				wait.Dependents = append(wait.Dependents, Dependent{Object: d.Object, Finalizer: p.awaits(d.Object)})
			}
		}
		return wait
	})
}

// add makes a verdict of each policy's wait.
func (u Uninstall) add(now time.Time, waitOf func(*Policy) Wait) Verdict {
	v := Verdict{ByPolicy: map[string]Wait{}}
	var expired Wait
	for _, p := range u.Policies {
		wait := waitOf(p)
		wait.Deadline = u.Began.Add(p.timeout)
		switch {
		case len(wait.Dependents)+len(wait.Blind) == 0:
		case now.Before(wait.Deadline):
			v.ByPolicy[p.Name] = wait
			v.add(wait)
		default:
			v.TimedOut = true
			expired.add(wait)
		}
	}
	v.Release = len(v.ByPolicy) == 0
	if v.Release {
		v.Wait = expired
	}
	return v
}

// impersonation lists the rights to act as any user, with their groups, UID and extra information.
// A policy in Audit mode deletes nothing, and these rights are too great to ask for in advance.
func impersonation(p *Policy) (rights []object.Right) {
	if p.Audit() {
		return nil
	}
	for _, resource := range []schema.GroupResource{{Resource: "users"}, {Resource: "groups"}, {Resource: "serviceaccounts"}, {Group: "authentication.k8s.io", Resource: "*"}} {
		rights = append(rights, object.Right{Resource: resource, Verb: "impersonate"})
	}
	return rights
}
