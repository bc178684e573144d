package ownership

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"belay.dev/belay/policy/object"
	"belay.dev/belay/policy/v1alpha1"
)

// Admit returns a child as it should be stored, and warnings for whoever wrote
// it. Old is nil on a create. It binds and drops claims but never ends one,
// and what it can't find out it leaves to [Set.Decide].
func (s *Set) Admit(old, child *object.Object, c object.Cluster) (*object.Object, []string) {
	out, warnings := s.admit(old, child, c)
	// Finalizers that were put back in another order would make a new resourceVersion.
	if old != nil && !slices.Equal(out.Finalizers, child.Finalizers) &&
		slices.Equal(slices.Sorted(slices.Values(out.Finalizers)), slices.Sorted(slices.Values(old.Finalizers))) {
		ordered := *out
		ordered.Finalizers = old.Finalizers
		return &ordered, warnings
	}
	return out, warnings
}

func (s *Set) admit(old, child *object.Object, c object.Cluster) (*object.Object, []string) {
	if child.Terminating() || !s.InForce(child.Kind) {
		return child, nil
	}
	// Kubernetes spares such an update the check for escalation, but not once its labels change.
	if old != nil && child.Kind.Group == object.RBACGroup && maps.Equal(old.Labels, child.Labels) && maps.Equal(old.Annotations, child.Annotations) {
		return child, nil
	}
	// Only the controller changes an owner's finalizer. A tool that copies an owner brings it along, and one that replaces the object drops it.
	child = child.WithFinalizer(v1alpha1.FinalizerCascade, old != nil && old.HasFinalizer(v1alpha1.FinalizerCascade))
	var stored Binding
	if old != nil {
		var err error
		if stored, err = ReadBinding(old); err != nil {
			if _, kept := child.Annotations[v1alpha1.AnnotationBindings]; kept || errors.Is(err, errNewerBinding) {
				return object.WithAnnotation(child, v1alpha1.AnnotationBindings, old.Annotations[v1alpha1.AnnotationBindings]), []string{err.Error()}
			}
		}
	}
	cc, err := s.gather(s.moveMisread(child, c), c)
	if err != nil {
		return s.restore(old, child, stored), []string{"not stamped yet: " + err.Error()}
	}
	cc.inherit(old, stored)
	if cc.unstampable() {
		return cc.stamped(cc.careful(), false), cc.unreadable
	}
	cc.states = slices.DeleteFunc(cc.states, func(cs *claimState) bool { return !cc.admit(cs) })
	out := cc.stamped(cc.claims(), cc.wantsFinalizer())
	if !fits(out) {
		return s.restore(old, child, stored), []string{tooLarge}
	}
	return out, append(cc.unreadable, cc.warnings...)
}

// inherit applies the stored binding, and the one that the write brings.
func (cc *childClaims) inherit(old *object.Object, stored Binding) {
	incoming, _ := ReadBinding(cc.child)
	if old == nil {
		cc.borrowed = !hasOwnBinding(cc.child)
		if incoming.issuedFor(cc.child) {
			incoming.Claims = restorable(incoming)
		}
		cc.recall(incoming, cc.child)
		return
	}
	foreign := len(incoming.Claims) > 0 && !incoming.issuedFor(old)
	if foreign && hasOwnBinding(old) && cc.becomesCopy(stored, incoming) {
		return
	}
	cc.recall(stored, old)
	if foreign {
		cc.markCopies(incoming)
	}
	cc.borrowed = !hasOwnBinding(old) && !hasOwnBinding(cc.child) && !cc.disowns(old)
}

// becomesCopy handles a stamped object that a tool overwrites with its source's metadata, as happens to a copy
// that is older than the policy. Unless it has a mark of its own or was kept, it is a copy from now on.
func (cc *childClaims) becomesCopy(stored, incoming Binding) bool {
	copied := copiedMarks(incoming)
	if slices.ContainsFunc(stored.Claims, func(c Claim) bool { return c.State == Kept }) ||
		slices.ContainsFunc(cc.states, func(cs *claimState) bool { return !copied.has(cs.mark) }) {
		return false
	}
	cc.markCopies(incoming)
	cc.borrowed = true
	return true
}

// disowns says whether an update removes a mark from a copy and leaves the copied binding as it is. A tool that
// follows the source would change both, so this is a person, who may add the mark again to have the copy bound.
func (cc *childClaims) disowns(old *object.Object) bool {
	if !CarriesCopy(old) || old.Annotations[v1alpha1.AnnotationBindings] != cc.child.Annotations[v1alpha1.AnnotationBindings] {
		return false
	}
	before, _ := cc.set.gather(old, cc.cluster)
	return slices.ContainsFunc(before.states, func(was *claimState) bool {
		return !slices.ContainsFunc(cc.states, func(is *claimState) bool { return is.mark == was.mark })
	})
}

// restorable lists the claims that outlast a restore. Their UIDs are stale, but states that never delete a child still hold.
func restorable(backup Binding) []Claim {
	return slices.DeleteFunc(backup.Claims, func(c Claim) bool { return !c.State.permanent() && c.State != Ended })
}

// unstampable says whether an unreadable mark keeps a child, not stamped before, from being stamped now.
func (cc *childClaims) unstampable() bool {
	return len(cc.unreadable) > 0 && !slices.ContainsFunc(cc.states, func(cs *claimState) bool { return cs.stored && cs.State != Copied })
}

// careful lists the claims whose loss could later let the child be deleted.
func (cc *childClaims) careful() []Claim {
	return slices.DeleteFunc(cc.claims(), func(c Claim) bool { return !c.State.permanent() })
}

// restore gives the child its stored stamps back, for when new ones can't be
// issued. Another object's binding stays on one that had none: it marks a copy.
func (s *Set) restore(old, child *object.Object, stored Binding) *object.Object {
	incoming, _ := ReadBinding(child)
	if len(stored.Claims) == 0 && len(incoming.Claims) > 0 && !incoming.issuedFor(child) {
		return child
	}
	if old == nil {
		return stamp(child, restorable(incoming), false)
	}
	if len(stored.Claims) > 0 && !stored.issuedFor(old) {
		return object.WithAnnotation(child, v1alpha1.AnnotationBindings, old.Annotations[v1alpha1.AnnotationBindings])
	}
	if out := stamp(child, stored.Claims, old.HasFinalizer(v1alpha1.FinalizerChild)); fits(out) {
		return out
	}
	return stamp(child, nil, false)
}

// admit binds a new claim if its owner exists. It returns false for a claim that should be dropped.
func (cc *childClaims) admit(cs *claimState) bool {
	if !cs.marked() {
		if cs.State == Kept {
			return true
		}
		owner, err := cc.cluster.Read(cs.mark)
		return err != nil || !cs.names(owner) || owner.Terminating()
	}
	covered := cc.enforced(cs)
	if covered && !cs.stored && cs.State == Pending && cs.doubt == nil {
		owner := cc.cluster.Cached(cs.mark)
		if owner == nil || owner.Terminating() {
			owner, _ = cc.cluster.Read(cs.mark)
		}
		if cs.names(owner) {
			cs.bind(owner)
		}
	} else if cs.State.Binds() {
		cs.owner = cc.cluster.Cached(object.Mark{Ref: cs.Owner, UID: cs.UID})
	}
	if err := cc.admitOwner(cs); err != nil && !cs.stored && cs.State == Bound {
		cs.Claim = pendingClaim(cs.mark)
	}
	if warning := cc.warning(cs, covered); warning != "" && !cs.stored {
		cc.warnings = append(cc.warnings, warning)
	}
	return true
}

func (cc *childClaims) warning(cs *claimState, covered bool) string {
	switch {
	case covered && len(cs.policies) == 0:
		return fmt.Sprintf("owner %s is not bound: no policy's owner.namespaceSelector and owner.selector allow it", cs.mark)
	case len(cs.policies) == 0 && cs.origin != ownerReference:
		return fmt.Sprintf("owner %s is not bound: no policy has that kind as its owner; %s", cs.mark, markForm)
	case !cc.enforced(cs):
		return ""
	case cs.State == Copied:
		return fmt.Sprintf("owner %s is not bound: the mark came with another object's %s annotation, so this is a copy", cs.mark, v1alpha1.AnnotationBindings)
	case cs.doubt != nil:
		return fmt.Sprintf("owner %s is not bound: %v", cs.mark, cs.doubt)
	case cs.State == Pending:
		return fmt.Sprintf("owner %s was not found: this object is pending, and is bound when the owner appears", cs.mark)
	}
	return ""
}

// moveMisread turns each reference to an owner in another namespace into a
// default mark. The collector would look for that owner in the child's
// namespace, find none, and delete the child at once.
func (s *Set) moveMisread(child *object.Object, c object.Cluster) *object.Object {
	if child.Namespace == "" {
		return child
	}
	for _, mark := range referenceMarks(child) {
		cc := &childClaims{set: s, cluster: c, child: child}
		cs := &claimState{Claim: pendingClaim(mark), mark: mark}
		for _, p := range s.byChild[child.Kind] {
			if p.references && p.OwnerKind == mark.Kind && p.Spec.Owner.NamespaceSelector != nil && s.enforces(p) && p.selects(child) {
				if covered, doubt, _ := cc.covers(p); covered && doubt == nil {
					cs.policies = append(cs.policies, p)
				}
			}
		}
		if len(cs.policies) == 0 || !s.kinds[mark.Kind].Namespaced {
			continue
		}
		owner := c.Cached(mark)
		if owner == nil {
			owner, _ = c.Read(mark)
		}
		if !cs.names(owner) || owner.Namespace == child.Namespace {
			continue
		}
		cs.bind(owner)
		if cc.admitOwner(cs) == nil && len(cs.policies) > 0 {
			child = object.WithAnnotation(object.WithoutReference(child, mark.UID), v1alpha1.AnnotationOwner+"."+string(mark.UID), owner.String())
		}
	}
	return child
}
