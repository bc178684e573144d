package ownership

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"belay.dev/belay/policy/object"
	"belay.dev/belay/policy/v1alpha1"
)

// Decide says what happens to a child. An error means that some question went
// unanswered and Decide should be asked again; the decision is safe even so.
func (s *Set) Decide(child *object.Object, c object.Cluster, when Circumstances) (Decision, error) {
	out, err := s.decide(child, c, when)
	if child.Terminating() || out.Action == Delete {
		// An object that is going gets no new stamps. It only loses its finalizer, even if the rest of the decision failed.
		var holdErr error
		if child.HasFinalizer(v1alpha1.FinalizerChild) {
			out.Held, holdErr = s.holdsChild(child, c)
		}
		if holdErr != nil && out.Action == Delete {
			return Decision{Want: child, Claims: out.Claims, DeletedOwners: out.DeletedOwners}, holdErr
		}
		out.Want, out.Keys = child, nil
		if !out.Held {
			out.Want = child.WithFinalizer(v1alpha1.FinalizerChild, false)
		}
		err = cmp.Or(err, holdErr)
	}
	out.Changed = len(out.Keys) > 0 || !object.SameMetadata(child, out.Want)
	return out, err
}

func (s *Set) decide(child *object.Object, c object.Cluster, when Circumstances) (Decision, error) {
	stored, storedErr := ReadBinding(child)
	unchanged := Decision{Want: child, Claims: stored.Claims}
	if len(s.byChild[child.Kind]) > 0 && !s.InForce(child.Kind) && slices.ContainsFunc(s.byChild[child.Kind], s.enforces) {
		return unchanged, nil
	}
	cc, err := s.gather(s.moveMisread(child, c), c)
	if err != nil {
		return unchanged, err
	}
	if storedErr != nil && len(cc.concerned()) > 0 {
		return Decision{Want: child, Problems: []string{storedErr.Error()}, Policies: cc.concerned()}, nil
	}
	cc.borrowed = !hasOwnBinding(child)
	cc.recall(stored, child)
	if len(cc.states) == 0 && len(cc.unreadable) == 0 && !child.Stamped() {
		return unchanged, nil
	}
	if cc.unstampable() {
		return Decision{Want: cc.stamped(cc.careful(), false), Problems: cc.unreadable, Policies: cc.concerned()}, nil
	}
	e := &evaluation{childClaims: cc, Circumstances: when, problems: cc.unreadable}
	return e.conclude(unchanged)
}

// conclude observes every claim, and then says whether the child goes or stays. Unchanged is the answer if that can't be told.
func (e *evaluation) conclude(unchanged Decision) (Decision, error) {
	observeErr := e.observeAll()
	out, ending := e.findings(), e.ending()
	unchanged.DeletedOwners = out.DeletedOwners
	if len(ending) > 0 {
		out.Pruned = slices.ContainsFunc(ending, func(cs *claimState) bool { return cs.outcome == endsByPrune })
		if out.Reason = e.keepReason(); out.Reason == "" {
			err := observeErr
			if err == nil {
				out.Reason, err = e.keepReasonInside()
			}
			if err != nil {
				return unchanged, err
			}
		}
		if out.Reason == "" {
			return e.goes(out, ending, unchanged), nil
		}
		out.Spared = true
	}
	out, err := e.stays(out, unchanged)
	return out, errors.Join(err, observeErr)
}

func (e *evaluation) observeAll() error {
	var errs []error
	for _, cs := range e.states {
		if cs.mark.UID == "" || cs.stored {
			errs = append(errs, e.admitOwner(cs))
		}
		errs = append(errs, e.observe(cs, false))
	}
	if len(e.ending()) > 0 && e.keepReason() == "" {
		// A claim that ended earlier comes back with its owner, which the cache may not show yet.
		for _, cs := range e.states {
			if !cs.ending() && cs.marked() {
				errs = append(errs, e.observe(cs, true))
			}
		}
		errs = append(errs, e.confirmNoOtherReading())
	}
	for _, cs := range e.states {
		e.leaveBehind(cs)
		e.timePending(cs)
	}
	return errors.Join(append(errs, e.considerPendingPrune())...)
}

// findings starts a decision with what holds whether the child goes or stays.
func (e *evaluation) findings() Decision {
	out, dated := Decision{PruneCandidates: e.candidates, Policies: e.concerned()}, true
	for _, cs := range e.states {
		if cs.ownerDeleted() && e.enforced(cs) {
			out.DeletedOwners = append(out.DeletedOwners, cs.UID)
		}
		if cs.outcome == afterOwner {
			out.Deferred, dated = append(out.Deferred, cs.UID), dated && !cs.due.IsZero()
		}
		if cs.doubt != nil {
			e.problems = append(e.problems, cs.doubt.Error())
		}
		out.Due = later(out.Due, cs.due)
	}
	if out.Problems = e.problems; !dated {
		out.Due = time.Time{}
	}
	return out
}

// goes completes the decision about a child that nothing keeps.
func (e *evaluation) goes(out Decision, ending []*claimState, unchanged Decision) Decision {
	out.FirstUnder = e.firstUnder(ending)
	out.Action, out.Reason, out.Want, out.Claims = e.removal(out.First()), ending[0].cause(), e.child, e.claims()
	out.Cause = ending[0].Claim
	out.Cause.Policies = e.policyNames(ending[0])
	if out.Action == Leave {
		out.Want = unchanged.Want
	}
	return out
}

// stays completes the decision about a child that remains, with the claims that end now recorded as over.
func (e *evaluation) stays(out, unchanged Decision) (Decision, error) {
	if i := slices.IndexFunc(e.states, func(cs *claimState) bool { return cs.ownerDeleted() && (cs.State == Kept || cs.Final) }); i >= 0 && !out.Spared {
		out.Spared, out.Reason = true, e.states[i].keeps()
	}
	var err error
	if out.Keys, err = e.departedKeys(); err != nil {
		return unchanged, err
	}
	e.endClaims()
	out.Problems, out.Claims = e.problems, e.claims()
	if out.Want = e.stamped(out.Claims, e.wantsFinalizer()); !fits(out.Want) {
		return Decision{Want: unchanged.Want, Problems: []string{tooLarge}, Policies: out.Policies}, nil
	}
	return out, nil
}

// ending lists the claims whose end could take the child along. One whose mark
// is gone can't: whoever removed the mark took the child out of its reach.
func (e *evaluation) ending() []*claimState {
	return slices.DeleteFunc(slices.Clone(e.states), func(cs *claimState) bool { return !cs.ending() || !cs.marked() || !e.enforced(cs) })
}

// removal says how a child that nothing keeps goes.
func (e *evaluation) removal(first bool) Action {
	switch {
	case e.child.Terminating():
		return Await
	case e.inTerminatingNamespace() && !first:
		return Leave
	}
	return Delete
}

func (e *evaluation) inTerminatingNamespace() bool {
	return e.child.Namespace != "" && e.cluster.Cached(object.Mark{Ref: object.NamespaceRef(e.child.Namespace)}).Terminating()
}

// endClaims records the claims that end on a child that stays.
func (e *evaluation) endClaims() {
	// The collector would delete a child whose last reference goes, though a written mark still claims it.
	claimed := slices.ContainsFunc(e.states, func(cs *claimState) bool { return cs.origin == writtenMark && !cs.ending() && cs.State != Ended })
	open := slices.ContainsFunc(e.states, func(cs *claimState) bool { return cs.marked() && !cs.ending() && cs.State != Ended })
	e.states = slices.DeleteFunc(e.states, func(cs *claimState) bool {
		switch {
		case !cs.ending() || cs.State == Pending:
		case cs.outcome == endsByPrune && cs.State.Binds():
			cs.on(unwanted)
		default:
			cs.on(outlived)
			if errors.As(cs.doubt, &keepIfFailure{}) && open {
				// keepIf is never evaluated again, and its failure must not count as false when the other claims end.
				cs.on(askedToStay)
			}
			if cs.origin == ownerReference && claimed {
				e.dropReference(cs)
			}
		}
		return !cs.marked() && !cs.State.Binds() && cs.State != Kept
	})
}

// dropReference takes a departed owner's reference off a child that stays. The
// collector knows nothing of the other claims, and would delete it with this owner.
func (e *evaluation) dropReference(cs *claimState) {
	e.child = object.WithoutReference(e.child, cs.UID)
	// A policy that reads the same UID from a label or an annotation still finds its mark.
	cs.origin = bindingOnly
	if others := slices.DeleteFunc(slices.Clone(cs.policies), func(p *Policy) bool { return p.references }); len(others) > 0 {
		cs.policies, cs.origin = others, writtenMark
	}
}

func (cs *claimState) cause() string {
	switch {
	case cs.outcome != endsByPrune:
		return fmt.Sprintf("its owner %s is deleted", cs.Owner)
	case cs.State.Binds():
		return fmt.Sprintf("keepWhile is false for its owner %s", cs.Owner)
	case cs.Undefined:
		return fmt.Sprintf("its owner %s went with its CRD", cs.Owner)
	}
	return fmt.Sprintf("its owner %s doesn't exist", object.Mark{Ref: cs.Owner, UID: cs.UID})
}

// concerned names the enforcing policies of the child's claims or, with none, those that read its marks.
func (cc *childClaims) concerned() []string {
	var names []string
	for _, cs := range cc.states {
		names = append(names, cc.policyNames(cs)...)
	}
	for _, p := range cc.set.byChild[cc.child.Kind] {
		if len(cc.unreadable) > 0 && cc.set.enforces(p) && p.selects(cc.child) {
			_, _, err := cc.set.sourceMark(p, cc.child)
			if inside, _ := cc.inChildNamespaces(p); inside && (err != nil || p.readsDefaultMark()) {
				names = append(names, p.Name)
			}
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}
