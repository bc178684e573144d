package ownership

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"belay.dev/belay/policy/internal/object"
	"belay.dev/belay/policy/v1alpha1"
)

// Action is what becomes of a child.
type Action int

// The actions.
const (
	// Stay: the child remains, with the metadata and keys that the decision gives it.
	Stay Action = iota
	// Delete: write the decision's metadata, if it changed, then delete the child.
	Delete
	// Await: the child would be deleted, and its deletion has already begun.
	Await
	// Leave: the child would be deleted, and its namespace's teardown will do that.
	Leave
)

// Circumstances is what a decision depends on beside the cluster.
type Circumstances struct {
	Now time.Time
	// Prune lists the owners whose lapsed claims on this child may end now.
	Prune []types.UID
	// PrunedBefore lists the owners for which an earlier object of this name was pruned.
	PrunedBefore []types.UID
	// Asked says that a person asked for this child's deletion, so claims whose
	// owners are confirmed absent end without a grace period.
	Asked bool
}

// Decision says what should happen to one child, and why.
type Decision struct {
	Action Action
	// Want is the child's metadata as it should be; Changed says that it differs.
	Want    *object.Object
	Changed bool
	// Keys lists the keys to remove from a shared child's data and binaryData.
	Keys []string
	// Claims are the child's claims after the decision. If it goes, they are as before it.
	Claims []Claim
	// Departing lists the owners whose deletion has begun, and whose claims were open until now.
	Departing []types.UID
	// Deferred lists those of them that must be gone before their claims end.
	Deferred []types.UID
	// Lapses lists the claims that a prune may end.
	Lapses []Lapse
	// Pruned says that a prune or a person's request, not an owner's deletion, ended a claim.
	Pruned bool
	// Spared says that the child outlives a claim that ended, for the Reason given.
	Spared bool
	// Held says that the child's finalizer waits for its owner's other finalizers.
	Held   bool
	Reason string
	// Problems lists what can't be read or evaluated, and Policies the policies that it concerns.
	Problems []string
	Policies []string
}

// Decide says what happens to a child. An error means that some question went
// unanswered and Decide should be asked again; the decision is safe even so.
func (s *Set) Decide(child *object.Object, c object.Cluster, when Circumstances) (Decision, error) {
	out, err := s.decide(child, c, when)
	if child.Terminating() || out.Action == Delete {
		// Nothing is stamped on an object that is going, and its finalizer never waits for an unrelated answer.
		var holdErr error
		if child.HasFinalizer(v1alpha1.FinalizerChild) {
			out.Held, holdErr = s.holdsChild(child, c)
		}
		if holdErr != nil && out.Action == Delete {
			return Decision{Want: child, Claims: out.Claims, Departing: out.Departing}, holdErr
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
	f, err := s.gather(s.moveMisread(child, c), c)
	if err != nil {
		return unchanged, err
	}
	if storedErr != nil && len(f.concerned()) > 0 {
		return Decision{Want: child, Problems: []string{storedErr.Error()}, Policies: f.concerned()}, nil
	}
	if stored.issuedFor(child) {
		f.recall(stored)
	} else {
		f.markCopies(stored)
	}
	if len(f.ties) == 0 && len(f.unreadable) == 0 && !child.Stamped() {
		return unchanged, nil
	}
	if f.unstampable() {
		return Decision{Want: stamp(child, f.careful(), false), Problems: f.unreadable, Policies: f.concerned()}, nil
	}
	d := &evaluation{childClaims: f, Circumstances: when, problems: f.unreadable}
	return d.conclude(unchanged)
}

func (d *evaluation) conclude(unchanged Decision) (Decision, error) {
	var errs []error
	for _, t := range d.ties {
		if t.mark.UID == "" || t.stored {
			errs = append(errs, d.admitOwner(t))
		}
		errs = append(errs, d.observe(t, false))
	}
	out := Decision{}
	ending := d.ending()
	if len(ending) > 0 && d.keeper() == "" {
		// A claim that ended earlier comes back with its owner, which the cache may not show yet.
		for _, t := range d.ties {
			if !t.ending && t.marked {
				errs = append(errs, d.observe(t, true))
			}
		}
	}
	for _, t := range d.ties {
		if t.departing && d.enforced(t) {
			out.Departing = append(out.Departing, t.UID)
		}
		if t.deferred {
			out.Deferred = append(out.Deferred, t.UID)
		}
		if t.doubt != nil {
			d.problems = append(d.problems, t.doubt.Error())
		}
	}
	unchanged.Departing = out.Departing
	out.Lapses, out.Problems, out.Policies = d.lapses, d.problems, d.concerned()
	out.Pruned = slices.ContainsFunc(ending, func(t *claimState) bool { return t.pruning })
	if len(ending) > 0 {
		keeper := d.keeper()
		if keeper == "" {
			var err error
			if err = errors.Join(errs...); err == nil {
				keeper, err = d.keeperInside()
			}
			if err != nil {
				return unchanged, err
			}
		}
		if keeper == "" {
			out.Action, out.Reason, out.Want, out.Claims = d.departure(), ending[0].cause(), d.child, d.claims()
			if out.Action == Leave {
				out.Want = unchanged.Want
			}
			return out, nil
		}
		out.Spared, out.Reason = true, keeper
	}
	if i := slices.IndexFunc(d.ties, func(t *claimState) bool { return t.departing && t.State == Kept }); i >= 0 && !out.Spared {
		out.Spared, out.Reason = true, d.ties[i].keeps()
	}
	var err error
	if out.Keys, err = d.departedKeys(); err != nil {
		return unchanged, err
	}
	out.Problems = d.problems
	d.endClaims()
	out.Claims = d.claims()
	if out.Want = stamp(d.child, out.Claims, d.wantsFinalizer()); !fits(out.Want) {
		return Decision{Want: unchanged.Want, Problems: []string{tooLarge}, Policies: out.Policies}, nil
	}
	return out, errors.Join(errs...)
}

// ending lists the claims whose end could take the child along. One whose mark
// is gone can't: whoever removed the mark took the child out of its reach.
func (d *evaluation) ending() []*claimState {
	return slices.DeleteFunc(slices.Clone(d.ties), func(t *claimState) bool { return !t.ending || !t.marked || !d.enforced(t) })
}

// departure says how a child that nothing keeps goes.
func (d *evaluation) departure() Action {
	switch {
	case d.child.Terminating():
		return Await
	case d.inTerminatingNamespace():
		return Leave
	}
	return Delete
}

func (d *evaluation) inTerminatingNamespace() bool {
	return d.child.Namespace != "" && d.cluster.Cached(object.Mark{Ref: object.NamespaceRef(d.child.Namespace)}).Terminating()
}

// endClaims records the claims that end on a child that stays.
func (d *evaluation) endClaims() {
	outlives := slices.ContainsFunc(d.ties, func(t *claimState) bool { return t.marked && !t.native && !t.ending && t.State != Ended })
	open := slices.ContainsFunc(d.ties, func(t *claimState) bool { return t.marked && !t.ending && t.State != Ended })
	d.ties = slices.DeleteFunc(d.ties, func(t *claimState) bool {
		switch {
		case !t.ending || t.State == Pending:
		case t.pruning && t.State.Binds():
			t.end(Pruned)
		default:
			t.end(Ended)
			if t.keepIfFailed && open {
				// It is never asked again, and must not count as false when the other claims end.
				t.end(Kept)
			}
			if t.native && outlives {
				d.dropReference(t)
			}
		}
		return !t.marked && !t.State.Binds() && t.State != Kept
	})
}

// dropReference takes a departed owner's reference off a child that stays. The
// collector knows nothing of the other claims, and would delete it with this owner.
func (d *evaluation) dropReference(t *claimState) {
	d.child = object.WithoutReference(d.child, t.UID)
	// A policy that reads the same UID from a label or an annotation still finds its mark.
	others := slices.DeleteFunc(slices.Clone(t.policies), func(p *Policy) bool { return p.references })
	if t.marked = len(others) > 0; t.marked {
		t.policies = others
	}
}

func (t *claimState) cause() string {
	switch {
	case !t.pruning:
		return fmt.Sprintf("its owner %s is deleted", t.Owner)
	case t.State.Binds():
		return fmt.Sprintf("keepWhile is false for its owner %s", t.Owner)
	case t.Undefined:
		return fmt.Sprintf("its owner %s went with its CRD", t.Owner)
	}
	return fmt.Sprintf("its owner %s doesn't exist", object.Mark{Ref: t.Owner, UID: t.UID})
}

// concerned names the enforcing policies of the child's ties or, with none, those that read its marks.
func (f *childClaims) concerned() []string {
	var names []string
	for _, t := range f.ties {
		names = append(names, f.policyNames(t)...)
	}
	for _, p := range f.set.byChild[f.child.Kind] {
		if len(f.unreadable) > 0 && f.set.enforces(p) && p.selects(f.child) {
			_, _, err := f.set.sourceMark(p, f.child)
			if inside, _ := f.inChildNamespaces(p); inside && (err != nil || p.readsDefaultMark()) {
				names = append(names, p.Name)
			}
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}
