package protection

import (
	"cmp"
	"maps"
	"slices"

	authenticationv1 "k8s.io/api/authentication/v1"
	"k8s.io/apimachinery/pkg/types"

	"belay.dev/belay/policy/graph"
	"belay.dev/belay/policy/object"
	"belay.dev/belay/policy/v1alpha1"
)

// Lifted says whether an object has the label that overrides every policy.
func Lifted(o *object.Object) bool { return o != nil && o.Labels[v1alpha1.LabelAllowDelete] == "true" }

// unlifted returns a copy of an object without that label.
func unlifted(o *object.Object) *object.Object {
	bare := *o
	bare.Labels = maps.Clone(o.Labels)
	delete(bare.Labels, v1alpha1.LabelAllowDelete)
	return &bare
}

// Overrides are policies that have an override list. They add up, so a user has to be on each.
type Overrides []*Policy

// Excluding names the policies that the user may not override.
func (policies Overrides) Excluding(user authenticationv1.UserInfo) (names []string) {
	for _, p := range policies {
		if !p.AdmitsOverrideBy(user) {
			names = append(names, p.Name)
		}
	}
	return names
}

// AdmitsOverrideBy says whether the policy has no override list, or has the user on it, by name or by a group.
func (p *Policy) AdmitsOverrideBy(user authenticationv1.UserInfo) bool {
	list := p.Spec.Override
	if list == nil {
		return true
	}
	inGroup := slices.ContainsFunc(user.Groups, func(group string) bool { return slices.Contains(list.Groups, group) })
	return inGroup || slices.Contains(list.Users, user.Username)
}

// overridesFor lists what it takes to set the allow-delete label on some objects, given the refusals of a delete.
func (e *evaluation) overridesFor(objects []*object.Object, refusals []Refusal) (lists Overrides) {
	for _, p := range e.set.enforcing() {
		lifts := func(o *object.Object) bool { return e.liftedByLabel(p, o, refusals) }
		if p.Spec.Override != nil && slices.ContainsFunc(objects, lifts) {
			lists = append(lists, p)
		}
	}
	return lists
}

// liftedByLabel says whether the allow-delete label on an object lifts a policy, now or later. It
// would otherwise be enough to label a Namespace or an owner before anything below it is protected.
func (e *evaluation) liftedByLabel(p *Policy, o *object.Object, refusals []Refusal) bool {
	if slices.ContainsFunc(refusals, func(r Refusal) bool { return r.Policy == p.Name }) {
		return true
	}
	concerned := slices.ContainsFunc(e.set.Concerns(p), func(c Concern) bool { return c.describes(o) && !c.Swept && !c.OnlyWarns })
	return concerned && !e.outOfReach(p, o)
}

// outOfReach says that none of a policy's entries covers an object's namespace.
func (e *evaluation) outOfReach(p *Policy, o *object.Object) bool {
	// An operator's support may be in any namespace that has its objects.
	if p.operators != nil && (p.operators.namespaces.Empty() || e.mayServeOperator(p, o)) {
		return false
	}
	return !slices.ContainsFunc(p.selecting(), func(en *entry) bool {
		selected, err := e.selectsNamespace(en, o)
		return en.allowsNamespace(namespaceOf(o)) && (selected || err != nil)
	})
}

// Overridden describes a delete that passes only by the allow-delete label.
type Overridden struct {
	// Policies names those that would have refused it.
	Policies []string
	// Owners are those that the garbage collector will follow from the target to a protected object.
	// They will have gone by then, so the override has to be on record for [World.Overridden].
	Owners []types.UID
}

// CheckOverride says what the allow-delete label on the object of a delete overrides. An error means that there may be more.
func (s *Set) CheckOverride(r Request, world World) (o Overridden, err error) {
	if !Lifted(r.Object) || r.Caller == WorkloadController {
		return o, nil
	}
	r.Object, r.Caller = unlifted(r.Object), Anyone
	if s.exempt(r.Object) {
		return o, nil
	}
	e := s.evaluate(world, r.Now, r.Object.Namespace)
	e.deletion = e.graph.Delete(r.Propagation, r.Object)
	owners := map[types.UID]bool{}
	for _, p := range s.enforcing() {
		refusal, failed := e.objection(p, r)
		err = cmp.Or(err, failed)
		if refusal == nil {
			continue
		}
		o.Policies = append(o.Policies, p.Name)
		for n, failed := range e.losses(p, r) {
			err = cmp.Or(err, failed)
			if n != nil {
				e.addCollectedOwners(n.Object, owners)
			}
		}
	}
	o.Owners = slices.Sorted(maps.Keys(owners))
	return o, err
}

func (e *evaluation) addCollectedOwners(lost *object.Object, owners map[types.UID]bool) {
	for t, _ := e.deletion.Takes(lost); t != nil; t = t.Cause {
		if t.Relation == graph.NativeOwner {
			owners[t.Cause.UID] = true
		}
	}
}
