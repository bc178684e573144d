package policy

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/labels"

	"belay.dev/belay/policy/v1alpha1"
)

// tie is a claim while it is being decided.
type tie struct {
	Claim
	// mark is how the child names the owner; it is the stored claim's for a tie without one.
	mark Mark
	// policies are those that cover the tie, in Audit mode too. With none it only keeps the child.
	policies []*Ownership
	marked   bool
	native   bool
	stored   bool
	// doubt is why the tie can't be evaluated, and so can't take its child along.
	doubt        error
	keepIfFailed bool
	owner        *Object
	// departing: the owner's deletion has begun. ending: the claim ends now.
	departing, ending bool
	// pruning says that it ends without anyone having deleted the owner.
	pruning bool
	// deferred says that it ends only after the owner has gone.
	deferred bool
}

// family is a child with its ties.
type family struct {
	set     *Set
	cluster Cluster
	child   *Object
	ties    []*tie
	byMark  map[Mark]*tie
	// unreadable lists marks that can't be read. Any of them may name a live owner.
	unreadable []string
	warnings   []string
	// selected says that a policy selects the child, so its marks are meant for Belay.
	selected bool
}

// gather reads a child's marks under every policy.
func (s *Set) gather(child *Object, c Cluster) (*family, error) {
	f := &family{set: s, cluster: c, child: child}
	if len(s.byChild[child.Kind]) == 0 {
		return f, nil
	}
	defaults, unreadable := s.defaultMarks(child)
	references, native := referenceMarks(child), false
	for _, p := range s.byChild[child.Kind] {
		if !p.selects(child) {
			continue
		}
		var marks []Mark
		mark, ok, markErr := s.sourceMark(p, child)
		switch {
		case ok:
			marks = []Mark{mark}
		case p.references:
			marks = append(ofKind(references, p.OwnerKind), defaults...)
		case p.readsDefaultMark():
			marks = defaults
		}
		if len(marks) == 0 && markErr == nil && (!p.readsDefaultMark() || len(unreadable) == 0) {
			continue
		}
		covered, doubt, err := f.covers(p)
		if err != nil {
			return f, err
		}
		if !covered {
			continue
		}
		f.selected, native = true, native || p.references
		if markErr != nil {
			f.unreadable = append(f.unreadable, markErr.Error())
		}
		for _, mark := range ofKind(marks, p.OwnerKind) {
			if t := f.tieFor(mark); t != nil && !slices.Contains(t.policies, p) {
				t.policies, t.doubt = append(t.policies, p), cmp.Or(t.doubt, doubt)
			}
		}
	}
	if !f.selected {
		return f, nil
	}
	// An owner that no policy covers is an owner all the same.
	if native {
		defaults = append(defaults, references...)
	}
	for _, mark := range defaults {
		f.tieFor(mark)
	}
	f.unreadable = append(f.unreadable, unreadable...)
	if len(f.ties) > MaxOwners {
		f.unreadable = []string{fmt.Sprintf("it names more than %d owners, which is Belay's limit", MaxOwners)}
	}
	return f, nil
}

// covers applies a policy's namespace selector and match to the child.
func (f *family) covers(p *Ownership) (covered bool, doubt, err error) {
	if covered, err = f.inChildNamespaces(p); !covered || err != nil {
		return false, nil, err
	}
	if p.broken() {
		return true, fmt.Errorf("policy %s is invalid", p.Name), nil
	}
	if p.match == nil {
		return true, nil, nil
	}
	covered, err = p.match.holds(f.cluster, scope{child: f.child})
	if errors.As(err, &evalError{}) {
		return true, fmt.Errorf("policy %s: %w", p.Name, err), nil
	}
	return covered, nil, err
}

func (f *family) inChildNamespaces(p *Ownership) (bool, error) {
	if f.child.Kind == KindNamespace {
		return p.childNamespaces.Matches(labels.Set(f.child.Labels)), nil
	}
	if f.child.Namespace == "" || p.childNamespaces.Empty() {
		return true, nil
	}
	ns, err := namespaceOf(f.cluster, f.child.Namespace)
	if ns == nil {
		return false, cmp.Or(err, fmt.Errorf("namespace %s is not known", f.child.Namespace))
	}
	return p.childNamespaces.Matches(labels.Set(ns.Labels)), nil
}

// tieFor returns the one tie of a mark, or nil if the child names itself.
func (f *family) tieFor(mark Mark) *tie {
	if mark.UID == "" && mark.Ref == f.child.Ref || mark.UID != "" && mark.UID == f.child.UID {
		return nil
	}
	key := mark
	if mark.UID != "" {
		key.Name = ""
	}
	t := f.byMark[key]
	if t == nil {
		t = &tie{Claim: Claim{Owner: mark.Ref, UID: mark.UID, State: Pending}, mark: mark, marked: true}
		if f.byMark == nil {
			f.byMark = map[Mark]*tie{}
		}
		f.byMark[key], f.ties = t, append(f.ties, t)
	}
	t.native = t.native || mark.UID != "" && mark.Name != ""
	return t
}

// marked returns the ties whose marks name a stored claim's owner.
func (f *family) marked(claim Claim) (ties []*tie) {
	if t := f.byMark[Mark{Ref: Ref{Kind: claim.Owner.Kind}, UID: claim.UID}]; t != nil && claim.UID != "" {
		ties = append(ties, t)
	}
	t := f.byMark[Mark{Ref: claim.Owner}]
	if _, served := f.set.kinds[claim.Owner.Kind]; t == nil && !served && claim.Owner.Namespace == "" {
		// Without its CRD, nothing says that the kind was cluster-scoped.
		t = f.byMark[Mark{Ref: Ref{Kind: claim.Owner.Kind, Namespace: f.child.Namespace, Name: claim.Owner.Name}}]
	}
	if t != nil {
		ties = append(ties, t)
	}
	return ties
}

// recall gives the ties the states that the child's own binding records. Where
// two marks name one owner, each has its own claim: a mark by name may have
// moved on to a successor. A new mark for a known owner shares the other's state.
func (f *family) recall(stored Binding) {
	take := func(claim Claim, fits func(*tie) bool) bool {
		for _, t := range f.marked(claim) {
			if fits(t) {
				t.Claim, t.stored = claim, true
				return true
			}
		}
		return false
	}
	vacant := func(t *tie) bool { return !t.stored }
	left := slices.DeleteFunc(slices.Clone(stored.Claims), func(claim Claim) bool {
		return take(claim, func(t *tie) bool { return vacant(t) && slices.Equal(f.policyNames(t), claim.Policies) })
	})
	for _, claim := range left {
		if len(f.marked(claim)) == 0 {
			f.recallUnmarked(claim)
		} else if !take(claim, vacant) && (claim.State == Kept || claim.State == Copied) {
			take(claim, func(*tie) bool { return true })
		}
	}
	for _, claim := range stored.Claims {
		if claim.State != Pending {
			take(claim, vacant)
		}
	}
}

// recallUnmarked keeps a claim whose mark has gone for reasons other than a
// release: the collector strips references to an owner that is being deleted,
// and an invalid policy can't say what its marks are.
func (f *family) recallUnmarked(claim Claim) {
	t := &tie{Claim: claim, mark: Mark{Ref: claim.Owner, UID: claim.UID}, stored: true}
	for _, name := range claim.Policies {
		p := f.set.Policy(name)
		switch {
		case p == nil || !slices.Contains(p.ChildKinds, f.child.Kind):
		case p.broken():
			t.policies, t.marked, t.doubt = append(t.policies, p), true, fmt.Errorf("policy %s is invalid", p.Name)
		case p.references && f.selected && p.OwnerKind == claim.Owner.Kind && (claim.State.Binds() || claim.State == Kept):
			t.policies = append(t.policies, p)
		}
	}
	if len(t.policies) > 0 {
		f.ties = append(f.ties, t)
	}
}

// markCopies leaves unbound every new claim that another object's binding has.
// Namespaces are not compared, since a mark without one means another owner in each.
func (f *family) markCopies(foreign Binding) {
	copied := map[Mark]bool{}
	for _, claim := range foreign.Claims {
		copied[Mark{Ref: Ref{Kind: claim.Owner.Kind, Name: claim.Owner.Name}}] = true
		copied[Mark{UID: claim.UID}] = claim.UID != ""
	}
	for _, t := range f.ties {
		key := Mark{UID: t.mark.UID}
		if t.mark.UID == "" {
			key.Ref = Ref{Kind: t.mark.Kind, Name: t.mark.Name}
		}
		if !t.stored && copied[key] {
			t.State = Copied
		}
	}
}

// admitOwner drops the policies that don't allow the tie's owner. What isn't known about the owner is no reason to.
func (f *family) admitOwner(t *tie) error {
	var failed error
	t.policies = slices.DeleteFunc(t.policies, func(p *Ownership) bool {
		allowed, err := f.allows(p, t)
		failed = cmp.Or(failed, err)
		return !allowed && err == nil
	})
	return failed
}

func (f *family) allows(p *Ownership, t *tie) (bool, error) {
	if p.broken() {
		return true, nil
	}
	if t.owner != nil && !p.owners.Matches(labels.Set(t.owner.Labels)) {
		return false, nil
	}
	switch {
	case t.Owner.Namespace == "":
		return true, nil
	case p.Spec.Owner.NamespaceSelector == nil:
		return t.Owner.Namespace == f.child.Namespace, nil
	case p.ownerNamespaces.Empty():
		return true, nil
	}
	ns, err := namespaceOf(f.cluster, t.Owner.Namespace)
	if ns == nil {
		return !t.stored || slices.Contains(t.Policies, p.Name), err
	}
	return p.ownerNamespaces.Matches(labels.Set(ns.Labels)), nil
}

func (f *family) enforced(t *tie) bool { return slices.ContainsFunc(t.policies, f.set.enforces) }

// some says whether an enforcing policy of the tie passes the test.
func (f *family) some(t *tie, test func(*v1alpha1.OwnershipPolicySpec) bool) bool {
	return slices.ContainsFunc(t.policies, func(p *Ownership) bool { return f.set.enforces(p) && test(&p.Spec) })
}

func (f *family) policyNames(t *tie) []string {
	var names []string
	for _, p := range t.policies {
		if f.set.enforces(p) {
			names = append(names, p.Name)
		}
	}
	return names
}

// claims lists what the binding should record, in an order that the marks' order doesn't change.
func (f *family) claims() []Claim {
	var claims []Claim
	for _, t := range f.ties {
		if claim := t.Claim; f.enforced(t) {
			claim.Policies = f.policyNames(t)
			claims = append(claims, claim)
		}
	}
	slices.SortFunc(claims, func(a, b Claim) int {
		return cmp.Or(cmp.Compare(a.Owner.Name, b.Owner.Name), cmp.Compare(a.Owner.Namespace, b.Owner.Namespace),
			cmp.Compare(a.Owner.Kind.Kind, b.Owner.Kind.Kind), cmp.Compare(a.Owner.Kind.Group, b.Owner.Kind.Group),
			cmp.Compare(a.UID, b.UID), cmp.Compare(a.State, b.State), slices.Compare(a.Policies, b.Policies))
	})
	return claims
}

func (f *family) wantsFinalizer() bool {
	return f.set.Finalizable(f.child) && slices.ContainsFunc(f.ties, func(t *tie) bool {
		return t.State.Binds() && f.some(t, func(spec *v1alpha1.OwnershipPolicySpec) bool {
			return spec.ChildFinalizer != v1alpha1.ChildFinalizerNone
		})
	})
}

func (t *tie) bind(owner *Object) {
	t.owner = owner
	t.Claim = Claim{Policies: t.Policies, Owner: owner.Ref, UID: owner.UID, State: Bound}
}

// names says whether the object is one that the tie's mark could mean.
func (t *tie) names(o *Object) bool {
	return o != nil && (t.mark.UID == "" || t.mark.UID == o.UID)
}
