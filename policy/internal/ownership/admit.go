package ownership

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"belay.dev/belay/policy/internal/object"
	"belay.dev/belay/policy/v1alpha1"
)

// Admit returns a child as it should be stored, and warnings for whoever wrote
// it. Old is nil on a create. It binds and releases claims but never ends one,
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
	f, err := s.gather(s.moveMisread(child, c), c)
	if err != nil {
		return s.restore(old, child, stored), []string{"not stamped yet: " + err.Error()}
	}
	f.inherit(old, stored)
	if f.unstampable() {
		return stamp(child, f.careful(), false), f.unreadable
	}
	f.ties = slices.DeleteFunc(f.ties, func(t *claimState) bool { return !f.admit(t) })
	out := stamp(f.child, f.claims(), f.wantsFinalizer())
	if !fits(out) {
		return s.restore(old, child, stored), []string{tooLarge}
	}
	return out, append(f.unreadable, f.warnings...)
}

// inherit takes over what the stored and the incoming binding may say.
func (f *childClaims) inherit(old *object.Object, stored Binding) {
	if old != nil && stored.issuedFor(old) {
		f.recall(stored)
	} else {
		f.markCopies(stored)
	}
	incoming, _ := ReadBinding(f.child)
	switch {
	case old == nil && incoming.issuedFor(f.child):
		incoming.Claims = restorable(incoming)
		f.recall(incoming)
	case old == nil || !incoming.issuedFor(old):
		f.markCopies(incoming)
	}
}

// restorable lists the claims that outlast a restore. Their UIDs are stale, but states that never delete a child still hold.
func restorable(backup Binding) []Claim {
	return slices.DeleteFunc(backup.Claims, func(c Claim) bool { return c.State != Kept && c.State != Copied && c.State != Ended })
}

// unstampable says whether an unreadable mark keeps a child, not stamped before, from being stamped now.
func (f *childClaims) unstampable() bool {
	return len(f.unreadable) > 0 && !slices.ContainsFunc(f.ties, func(t *claimState) bool { return t.stored && t.State != Copied })
}

// careful lists the claims whose loss could later let the child be deleted.
func (f *childClaims) careful() []Claim {
	return slices.DeleteFunc(f.claims(), func(c Claim) bool { return c.State != Kept && c.State != Copied })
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

// admit settles one tie, and says whether it is still a claim.
func (f *childClaims) admit(t *claimState) bool {
	if !t.marked {
		if t.State == Kept {
			return true
		}
		owner, err := f.cluster.Read(t.mark)
		return err != nil || !t.names(owner) || owner.Terminating()
	}
	covered := f.enforced(t)
	if covered && !t.stored && t.State == Pending && t.doubt == nil {
		owner := f.cluster.Cached(t.mark)
		if owner == nil || owner.Terminating() {
			owner, _ = f.cluster.Read(t.mark)
		}
		if t.names(owner) {
			t.bind(owner)
		}
	} else if t.State.Binds() {
		t.owner = f.cluster.Cached(object.Mark{Ref: t.Owner, UID: t.UID})
	}
	if err := f.admitOwner(t); err != nil && !t.stored && t.State == Bound {
		t.Claim = Claim{Owner: t.mark.Ref, UID: t.mark.UID, State: Pending}
	}
	if warning := f.warning(t, covered); warning != "" && !t.stored {
		f.warnings = append(f.warnings, warning)
	}
	return true
}

func (f *childClaims) warning(t *claimState, covered bool) string {
	switch {
	case covered && len(t.policies) == 0:
		return fmt.Sprintf("owner %s is not bound: no policy's owner.namespaceSelector and owner.selector allow it", t.mark)
	case len(t.policies) == 0 && !t.native:
		return fmt.Sprintf("owner %s is not bound: no policy has that kind as its owner; %s", t.mark, markForm)
	case !f.enforced(t):
		return ""
	case t.State == Copied:
		return fmt.Sprintf("owner %s is not bound: the mark came with another object's %s annotation, so this is a copy", t.mark, v1alpha1.AnnotationBindings)
	case t.doubt != nil:
		return fmt.Sprintf("owner %s is not bound: %v", t.mark, t.doubt)
	case t.State == Pending:
		return fmt.Sprintf("owner %s was not found: this object is pending, and is bound when the owner appears", t.mark)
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
		f := &childClaims{set: s, cluster: c, child: child}
		t := &claimState{mark: mark}
		for _, p := range s.byChild[child.Kind] {
			if p.references && p.OwnerKind == mark.Kind && p.Spec.Owner.NamespaceSelector != nil && s.enforces(p) && p.selects(child) {
				if covered, doubt, _ := f.covers(p); covered && doubt == nil {
					t.policies = append(t.policies, p)
				}
			}
		}
		if len(t.policies) == 0 || !s.kinds[mark.Kind].Namespaced {
			continue
		}
		owner := c.Cached(mark)
		if owner == nil {
			owner, _ = c.Read(mark)
		}
		if !t.names(owner) || owner.Namespace == child.Namespace {
			continue
		}
		t.bind(owner)
		if f.admitOwner(t) == nil && len(t.policies) > 0 {
			child = object.WithAnnotation(object.WithoutReference(child, mark.UID), v1alpha1.AnnotationOwner+"."+string(mark.UID), owner.String())
		}
	}
	return child
}
