package ownership

import (
	"fmt"
	"slices"

	"belay.dev/belay/policy/internal/object"
	"belay.dev/belay/policy/v1alpha1"
)

// keeper says what keeps the child from going with the claims that end now; empty means nothing does.
func (d *evaluation) keeper() string {
	switch {
	case d.child.Kept():
		return "it is annotated to be kept"
	case d.set.protected(d.child):
		return "Belay never deletes the system's namespaces, or its own namespace and contents"
	case len(d.unreadable) > 0:
		return d.unreadable[0]
	}
	for _, t := range d.ties {
		if reason := d.keptBy(t); reason != "" {
			return reason
		}
	}
	return ""
}

func (d *evaluation) keptBy(t *claimState) string {
	switch {
	case !t.marked && t.State != Kept:
		return ""
	case t.doubt != nil:
		return t.doubt.Error()
	case len(t.policies) == 0:
		return fmt.Sprintf("it also names %s, which no policy covers", t.mark)
	case !d.enforced(t):
		return fmt.Sprintf("%s claims it under a policy in Audit mode", t.mark)
	case t.ending || t.State == Ended || t.State == Pruned:
		return ""
	}
	return t.keeps()
}

func (t *claimState) keeps() string {
	switch t.State {
	case Kept:
		return fmt.Sprintf("its owner %s was deleted with --cascade=orphan, or keepIf was true or failed", t.Owner)
	case Copied:
		return "it is a copy of another object"
	case Pending:
		return fmt.Sprintf("its claim by %s is pending", t.mark)
	case Orphaned:
		return fmt.Sprintf("its owner %s vanished unseen", t.Owner)
	}
	return fmt.Sprintf("%s still claims it", t.Owner)
}

// keeperInside says what, inside a Namespace or a CRD, must not go with it.
func (d *evaluation) keeperInside() (string, error) {
	if !object.IsContainer(d.child.Kind) || d.child.Terminating() {
		return "", nil
	}
	inside, err := d.cluster.Inside(d.child)
	if err != nil {
		return "", err
	}
	for _, o := range inside {
		if o.Terminating() {
			continue
		}
		reason, err := d.keeperOf(o)
		if err != nil {
			return "", err
		}
		if reason != "" {
			return fmt.Sprintf("deleting it would take %s, but %s", o.Ref, reason), nil
		}
	}
	return "", nil
}

// keeperOf says what would keep an object inside the child, leaving out the owners that go along.
func (d *evaluation) keeperOf(o *object.Object) (string, error) {
	f, err := d.set.gather(o, d.cluster)
	if err != nil {
		return "", err
	}
	stored, storedErr := ReadBinding(o)
	if storedErr != nil {
		return storedErr.Error(), nil
	}
	if stored.issuedFor(o) {
		f.recall(stored)
	} else {
		f.markCopies(stored)
	}
	if !f.selected && len(f.ties) == 0 {
		return "", nil
	}
	inner := &evaluation{childClaims: f, Circumstances: Circumstances{Now: d.Now, Asked: d.Asked}}
	for _, t := range f.ties {
		if err := inner.observe(t, true); err != nil {
			return "", err
		}
	}
	f.ties = slices.DeleteFunc(f.ties, func(t *claimState) bool { return t.State != Kept && t.doubt == nil && d.goesAlong(t, inner) })
	return inner.keeper(), nil
}

// goesAlong says whether a tie of an object inside the child is no claim from outside it.
func (d *evaluation) goesAlong(t *claimState, inner *evaluation) bool {
	owner := t.Owner
	if t.native && owner.Namespace == "" && d.set.kinds[owner.Kind].Namespaced {
		owner.Namespace = inner.child.Namespace
	}
	if t.State == Copied || owner == d.child.Ref || d.set.contains(d.child.Ref, owner) {
		return true
	}
	// An owner that lives on gives up the container, but not what it still wants inside.
	wanted := t.owner != nil && !t.departing && !slices.ContainsFunc(inner.lapses, func(l Lapse) bool { return l.UID == t.UID })
	return !wanted && slices.ContainsFunc(d.ties, func(own *claimState) bool { return own.ending && own.Owner == owner })
}

// contains says whether deleting a Namespace or a CRD deletes the object.
func (s *Set) contains(container, o object.Ref) bool {
	return container == object.NamespaceRef(o.Namespace) || container == object.DefinitionOf(s.kinds, o.Kind)
}

// holdsChild says whether a child's finalizer must stay: one of its owners is
// going, under childFinalizer: Hold, and has other finalizers left. It holds on
// an error, since the owner's operator may still need to find the child.
func (s *Set) holdsChild(child *object.Object, c object.Cluster) (bool, error) {
	if !slices.ContainsFunc(s.Policies, s.holds) {
		return false, nil
	}
	stored, _ := ReadBinding(child)
	if !stored.issuedFor(child) {
		return false, nil
	}
	for _, claim := range stored.Claims {
		if !claim.State.Binds() || !slices.ContainsFunc(claim.Policies, s.holdsChildren) {
			continue
		}
		if _, served := s.kinds[claim.Owner.Kind]; !served {
			continue
		}
		owner, err := c.Read(object.Mark{Ref: claim.Owner, UID: claim.UID})
		if err != nil {
			return true, err
		}
		if owner == nil || owner.UID != claim.UID || len(owner.OtherFinalizers()) == 0 {
			continue
		}
		if owner.Terminating() {
			return true, nil
		}
		if owner.Namespace == "" {
			continue
		}
		if ns, err := c.Read(object.Mark{Ref: object.NamespaceRef(owner.Namespace)}); err != nil || ns.Terminating() {
			return true, err
		}
	}
	return false, nil
}

func (s *Set) holdsChildren(name string) bool {
	p := s.Policy(name)
	return p != nil && s.holds(p)
}

func (s *Set) holds(p *Policy) bool {
	return p.Spec.ChildFinalizer == v1alpha1.ChildFinalizerHold && s.enforces(p)
}
