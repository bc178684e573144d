package ownership

import (
	"cmp"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/api/validation"

	"belay.dev/belay/policy/object"
	"belay.dev/belay/policy/v1alpha1"
)

// stamp returns the child with the stamps of these claims and no others.
func stamp(child *object.Object, claims []Claim, finalizer bool) *object.Object {
	out := *child.WithFinalizer(v1alpha1.FinalizerChild, finalizer)
	out.Labels = make(map[string]string, len(child.Labels)+len(claims))
	for key, value := range child.Labels {
		if !object.IsStampLabel(key) {
			out.Labels[key] = value
		}
	}
	for _, claim := range claims {
		if claim.State.Binds() {
			out.Labels[v1alpha1.LabelManaged] = "true"
			out.Labels[v1alpha1.LabelOwnerPrefix+string(claim.UID)] = "true"
		}
	}
	if len(claims) > 0 {
		binding := Binding{For: child.Ref, Claims: claims}
		if child.Name == "" {
			binding.GenerateName = child.GenerateName
		}
		return object.WithAnnotation(&out, v1alpha1.AnnotationBindings, binding.encode())
	}
	out.Annotations = maps.Clone(child.Annotations)
	delete(out.Annotations, v1alpha1.AnnotationBindings)
	return &out
}

const tooLarge = "not stamped: its binding would take the annotations past Kubernetes' limit of 256 KiB; name fewer owners"

// fits says whether the API server would accept annotations of this size.
func fits(o *object.Object) bool {
	return validation.ValidateAnnotationsSize(o.Annotations) == nil
}

// Concerns says whether an object has a stamp or may have a mark, readable or
// not. [Set.Decide] leaves any other object as it is.
func (s *Set) Concerns(o *object.Object) bool {
	return o.Stamped() || slices.ContainsFunc(s.byChild[o.Kind], func(p *Policy) bool { return s.findsMark(p, o) })
}

// claims lists what the binding should record, in an order that the marks' order doesn't change.
func (cc *childClaims) claims() []Claim {
	var claims []Claim
	for _, cs := range cc.states {
		claim := cs.Claim
		if claim.Policies = cc.recordedUnder(cs); len(claim.Policies) > 0 {
			claims = append(claims, claim)
		}
	}
	slices.SortFunc(claims, func(a, b Claim) int {
		return cmp.Or(cmp.Compare(a.Owner.Name, b.Owner.Name), cmp.Compare(a.Owner.Namespace, b.Owner.Namespace),
			cmp.Compare(a.Owner.Kind.Kind, b.Owner.Kind.Kind), cmp.Compare(a.Owner.Kind.Group, b.Owner.Kind.Group),
			cmp.Compare(a.UID, b.UID), cmp.Compare(a.State, b.State), slices.Compare(a.Policies, b.Policies))
	})
	// One record keeps a child for every mark that names its owner.
	return slices.CompactFunc(claims, func(a, b Claim) bool {
		return a.State.permanent() && a.State == b.State && a.Owner == b.Owner && a.UID == b.UID && slices.Equal(a.Policies, b.Policies)
	})
}

// recordedUnder names the policies under which the binding records a claim: those that enforce it.
// A kept or copied claim also stays on record under one that only audits it, or no longer selects the child.
func (cc *childClaims) recordedUnder(cs *claimState) []string {
	names := cc.policyNames(cs)
	if len(names) > 0 || !cs.State.permanent() {
		return names
	}
	for _, p := range cs.policies {
		names = append(names, p.Name)
	}
	if len(names) > 0 {
		return names
	}
	return slices.DeleteFunc(slices.Clone(cs.Policies), func(name string) bool {
		return !cc.set.hasChildKind(name, cc.child.Kind) || !cc.stillNames(cc.set.Policy(name), cs.Claim)
	})
}

func (cc *childClaims) wantsFinalizer() bool {
	return cc.set.Finalizable(cc.child) && slices.ContainsFunc(cc.states, func(cs *claimState) bool {
		return cs.State.Binds() && cc.some(cs, func(p *Policy) bool { return p.Spec.ChildFinalizer != v1alpha1.ChildFinalizerNone })
	})
}

// stamped returns the child as it should be stored with these claims.
func (cc *childClaims) stamped(claims []Claim, finalizer bool) *object.Object {
	if cc.set.atHome(cc.child) {
		// Without the webhook to put stamps back, a dispatcher that replaces the child would undo them for ever.
		claims, finalizer = nil, false
	}
	if cc.borrowed && !slices.ContainsFunc(claims, func(c Claim) bool { return c.State != Copied || !CarriesCopy(cc.child) }) {
		// A tool that keeps a copy equal to its source must read back what it wrote.
		return cc.child.WithFinalizer(v1alpha1.FinalizerChild, false)
	}
	out := stamp(cc.child, claims, finalizer)
	if slices.ContainsFunc(cc.states, func(cs *claimState) bool { return cs.stored && cs.State.permanent() && len(cc.recordedUnder(cs)) == 0 }) {
		return withKeep(out)
	}
	return out
}

// withKeep has the keep annotation take over from a kept or copied claim that can't stay on record.
func withKeep(child *object.Object) *object.Object {
	if child.Kept() {
		return child
	}
	return object.WithAnnotation(child, v1alpha1.AnnotationKeep, "true")
}

// CarriesCopy says whether the object has a binding that was issued for another object.
func CarriesCopy(o *object.Object) bool {
	stored, _ := ReadBinding(o)
	return len(stored.Claims) > 0 && !stored.issuedFor(o)
}

// hasOwnBinding says whether the object has a binding, readable or not, that isn't known to be another's.
func hasOwnBinding(o *object.Object) bool {
	_, ok := o.Annotations[v1alpha1.AnnotationBindings]
	return ok && !CarriesCopy(o)
}

// HasOwnStamps says whether the object has stamps that are Belay's to remove. Labels and a binding that were copied from another object are not.
func HasOwnStamps(o *object.Object) bool {
	return o.HasFinalizer(v1alpha1.FinalizerChild) || hasOwnBinding(o)
}

// Unstamped returns the object without a child's stamps, for when Belay is removed.
// If they were all that kept it from a later cascade, it gets the keep annotation.
func Unstamped(o *object.Object) *object.Object {
	if !hasOwnBinding(o) {
		return o.WithFinalizer(v1alpha1.FinalizerChild, false)
	}
	out := stamp(o, nil, false)
	if stored, _ := ReadBinding(o); slices.ContainsFunc(stored.Claims, func(c Claim) bool { return c.State.permanent() }) {
		return withKeep(out)
	}
	return out
}
