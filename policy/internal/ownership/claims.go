package ownership

import (
	"cmp"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/labels"

	"belay.dev/belay/policy/internal/expr"
	"belay.dev/belay/policy/internal/object"
	"belay.dev/belay/policy/v1alpha1"
)

// claimState is a claim while it is being decided.
type claimState struct {
	Claim
	// mark is how the child names the owner; it is the stored claim's for a tie without one.
	mark object.Mark
	// policies are those that cover the tie, in Audit mode too. With none it only keeps the child.
	policies []*Policy
	marked   bool
	native   bool
	stored   bool
	// doubt is why the tie can't be evaluated, and so can't take its child along.
	doubt        error
	keepIfFailed bool
	owner        *object.Object
	// departing: the owner's deletion has begun. ending: the claim ends now.
	departing, ending bool
	// pruning says that it ends without anyone having deleted the owner.
	pruning bool
	// deferred says that it ends only after the owner has gone.
	deferred bool
}

// childClaims is a child with its ties.
type childClaims struct {
	set     *Set
	cluster object.Cluster
	child   *object.Object
	ties    []*claimState
	byMark  map[object.Mark]*claimState
	// unreadable lists marks that can't be read. Any of them may name a live owner.
	unreadable []string
	warnings   []string
	// selected says that a policy selects the child, so its marks are meant for Belay.
	selected bool
}

// gather reads a child's marks under every policy.
func (s *Set) gather(child *object.Object, c object.Cluster) (*childClaims, error) {
	f := &childClaims{set: s, cluster: c, child: child}
	if len(s.byChild[child.Kind]) == 0 {
		return f, nil
	}
	defaults, unreadable := s.defaultMarks(child)
	references, native := referenceMarks(child), false
	for _, p := range s.byChild[child.Kind] {
		if !p.selects(child) {
			continue
		}
		var marks []object.Mark
		mark, ok, markErr := s.sourceMark(p, child)
		switch {
		case ok:
			marks = []object.Mark{mark}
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
func (f *childClaims) covers(p *Policy) (covered bool, doubt, err error) {
	if covered, err = f.inChildNamespaces(p); !covered || err != nil {
		return false, nil, err
	}
	if p.broken() {
		return true, fmt.Errorf("policy %s is invalid", p.Name), nil
	}
	if p.match == nil {
		return true, nil, nil
	}
	covered, err = p.match.Bool(f.cluster, expr.Scope{Child: f.child})
	if expr.Failed(err) {
		return true, fmt.Errorf("policy %s: %w", p.Name, err), nil
	}
	return covered, nil, err
}

func (f *childClaims) inChildNamespaces(p *Policy) (bool, error) {
	if f.child.Kind == object.KindNamespace {
		return p.childNamespaces.Matches(labels.Set(f.child.Labels)), nil
	}
	if f.child.Namespace == "" || p.childNamespaces.Empty() {
		return true, nil
	}
	ns, err := object.NamespaceOf(f.cluster, f.child.Namespace)
	if ns == nil {
		return false, cmp.Or(err, fmt.Errorf("namespace %s is not known", f.child.Namespace))
	}
	return p.childNamespaces.Matches(labels.Set(ns.Labels)), nil
}

// tieFor returns the one tie of a mark, or nil if the child names itself.
func (f *childClaims) tieFor(mark object.Mark) *claimState {
	if mark.UID == "" && mark.Ref == f.child.Ref || mark.UID != "" && mark.UID == f.child.UID {
		return nil
	}
	key := mark
	if mark.UID != "" {
		key.Name = ""
	}
	t := f.byMark[key]
	if t == nil {
		t = &claimState{Claim: Claim{Owner: mark.Ref, UID: mark.UID, State: Pending}, mark: mark, marked: true}
		if f.byMark == nil {
			f.byMark = map[object.Mark]*claimState{}
		}
		f.byMark[key], f.ties = t, append(f.ties, t)
	}
	t.native = t.native || mark.UID != "" && mark.Name != ""
	return t
}

// marked returns the ties whose marks name a stored claim's owner.
func (f *childClaims) marked(claim Claim) (ties []*claimState) {
	if t := f.byMark[object.Mark{Ref: object.Ref{Kind: claim.Owner.Kind}, UID: claim.UID}]; t != nil && claim.UID != "" {
		ties = append(ties, t)
	}
	t := f.byMark[object.Mark{Ref: claim.Owner}]
	if _, served := f.set.kinds[claim.Owner.Kind]; t == nil && !served && claim.Owner.Namespace == "" {
		// Without its CRD, nothing says that the kind was cluster-scoped.
		t = f.byMark[object.Mark{Ref: object.Ref{Kind: claim.Owner.Kind, Namespace: f.child.Namespace, Name: claim.Owner.Name}}]
	}
	if t != nil {
		ties = append(ties, t)
	}
	return ties
}

// recall gives the ties the states that the child's own binding records. Where
// two marks name one owner, each has its own claim: a mark by name may have
// moved on to a successor. A new mark for a known owner shares the other's state.
func (f *childClaims) recall(stored Binding) {
	take := func(claim Claim, fits func(*claimState) bool) bool {
		for _, t := range f.marked(claim) {
			if fits(t) {
				t.Claim, t.stored = claim, true
				return true
			}
		}
		return false
	}
	vacant := func(t *claimState) bool { return !t.stored }
	left := slices.DeleteFunc(slices.Clone(stored.Claims), func(claim Claim) bool {
		return take(claim, func(t *claimState) bool { return vacant(t) && slices.Equal(f.policyNames(t), claim.Policies) })
	})
	for _, claim := range left {
		if len(f.marked(claim)) == 0 {
			f.recallUnmarked(claim)
		} else if !take(claim, vacant) && (claim.State == Kept || claim.State == Copied) {
			take(claim, func(*claimState) bool { return true })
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
func (f *childClaims) recallUnmarked(claim Claim) {
	t := &claimState{Claim: claim, mark: object.Mark{Ref: claim.Owner, UID: claim.UID}, stored: true}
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
func (f *childClaims) markCopies(foreign Binding) {
	copied := map[object.Mark]bool{}
	for _, claim := range foreign.Claims {
		copied[object.Mark{Ref: object.Ref{Kind: claim.Owner.Kind, Name: claim.Owner.Name}}] = true
		copied[object.Mark{UID: claim.UID}] = claim.UID != ""
	}
	for _, t := range f.ties {
		key := object.Mark{UID: t.mark.UID}
		if t.mark.UID == "" {
			key.Ref = object.Ref{Kind: t.mark.Kind, Name: t.mark.Name}
		}
		if !t.stored && copied[key] {
			t.State = Copied
		}
	}
}

// admitOwner drops the policies that don't allow the tie's owner. What isn't known about the owner is no reason to.
func (f *childClaims) admitOwner(t *claimState) error {
	var failed error
	t.policies = slices.DeleteFunc(t.policies, func(p *Policy) bool {
		allowed, err := f.allows(p, t)
		failed = cmp.Or(failed, err)
		return !allowed && err == nil
	})
	return failed
}

func (f *childClaims) allows(p *Policy, t *claimState) (bool, error) {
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
	ns, err := object.NamespaceOf(f.cluster, t.Owner.Namespace)
	if ns == nil {
		return !t.stored || slices.Contains(t.Policies, p.Name), err
	}
	return p.ownerNamespaces.Matches(labels.Set(ns.Labels)), nil
}

func (f *childClaims) enforced(t *claimState) bool {
	return slices.ContainsFunc(t.policies, f.set.enforces)
}

// some says whether an enforcing policy of the tie passes the test.
func (f *childClaims) some(t *claimState, test func(*v1alpha1.OwnershipPolicySpec) bool) bool {
	return slices.ContainsFunc(t.policies, func(p *Policy) bool { return f.set.enforces(p) && test(&p.Spec) })
}

func (f *childClaims) policyNames(t *claimState) []string {
	var names []string
	for _, p := range t.policies {
		if f.set.enforces(p) {
			names = append(names, p.Name)
		}
	}
	return names
}

// claims lists what the binding should record, in an order that the marks' order doesn't change.
func (f *childClaims) claims() []Claim {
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

func (f *childClaims) wantsFinalizer() bool {
	return f.set.Finalizable(f.child) && slices.ContainsFunc(f.ties, func(t *claimState) bool {
		return t.State.Binds() && f.some(t, func(spec *v1alpha1.OwnershipPolicySpec) bool {
			return spec.ChildFinalizer != v1alpha1.ChildFinalizerNone
		})
	})
}

func (t *claimState) bind(owner *object.Object) {
	t.owner = owner
	t.Claim = Claim{Policies: t.Policies, Owner: owner.Ref, UID: owner.UID, State: Bound}
}

// names says whether the object is one that the tie's mark could mean.
func (t *claimState) names(o *object.Object) bool {
	return o != nil && (t.mark.UID == "" || t.mark.UID == o.UID)
}
