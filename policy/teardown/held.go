package teardown

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"belay.dev/belay/policy/object"
)

// Reason is why one policy holds an object in a terminating namespace.
type Reason struct {
	// Policy names a TeardownPolicy or, with Protection, a ProtectionPolicy.
	// It is empty for the wait of NetworkPolicies for Pods, which follows from any hold of a Pod.
	Policy     string
	Protection bool
	Wait

	strength strength
	// forPods marks that wait of the NetworkPolicies.
	forPods bool
	// covers is asked again at each delete, since labels may have changed.
	covers func(*object.Object) bool
	// keepsAll, if set, says whether the reason covers every object of a kind.
	keepsAll func(schema.GroupKind) bool
}

// strength says which reasons give way first where objects would wait for each other.
type strength int

const (
	// nothingStranded: no dependent has a finalizer, so none can get stuck if the object goes first.
	nothingStranded strength = iota
	// wildcard: the policy waits for whatever has a finalizer.
	wildcard
	// namedBySpec: a field of the dependent looks like the object's name.
	namedBySpec
	// explicit: the policy names both what is held and what is awaited.
	explicit
	// operatorNeeded: the dependent's operator can't work without the object.
	operatorNeeded
	// listedAccess: RBAC and ServiceAccounts in a hold list, without which no operator can work.
	listedAccess
)

// By names the policy with its kind. It is empty if the reason has none.
func (r *Reason) By() string {
	switch {
	case r.forPods:
		return ""
	case r.Protection:
		return "ProtectionPolicy " + r.Policy
	}
	return "TeardownPolicy " + r.Policy
}

// policiesOf names the policies behind some reasons, in order.
func policiesOf(reasons []*Reason) []string {
	var names []string
	for _, r := range reasons {
		if !r.forPods {
			names = append(names, r.By())
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// sum adds up what some reasons wait for.
func sum(reasons []*Reason) Wait {
	var total Wait
	added, known := map[*Reason]bool{}, map[object.Ref]bool{}
	for _, r := range reasons {
		if added[r] {
			continue
		}
		added[r] = true
		for _, dependent := range r.Dependents {
			if !known[dependent.Object.Ref] {
				known[dependent.Object.Ref] = true
				total.Dependents = append(total.Dependents, dependent)
			}
		}
		total.addAllButDependents(r.Wait)
	}
	return total
}

// holdsEverything says whether one of the general reasons is that the dependents' needs aren't known.
func holdsEverything(general []*Reason) bool {
	return slices.ContainsFunc(general, func(r *Reason) bool { return r.Unknown != nil })
}

// Held is an object that stays for now.
type Held struct {
	Object  *object.Object
	Reasons []*Reason
}

// Wait adds up what the object is held for.
func (h Held) Wait() Wait { return sum(h.Reasons) }

// String says what the object is held for, and by which policies.
func (h Held) String() string {
	policies := policiesOf(h.Reasons)
	if len(policies) == 0 {
		return h.Wait().String()
	}
	return fmt.Sprintf("%s, under %s", h.Wait(), strings.Join(policies, " and "))
}

// Holds says why an object is held at a time after the verdict. The result has no Reasons if it isn't.
func (v Verdict) Holds(o *object.Object, now time.Time) Held {
	reasons, judged := v.reasons[o.Ref]
	if !judged {
		reasons = v.general
	}
	return Held{Object: o, Reasons: filter(reasons, func(r *Reason) bool { return !o.Terminating() && now.Before(r.Deadline) && r.covers(o) })}
}

// HoldsAll says whether every object of a kind is held.
func (v Verdict) HoldsAll(kind schema.GroupKind) bool {
	return slices.ContainsFunc(v.general, func(r *Reason) bool { return r.keepsAll != nil && r.keepsAll(kind) })
}

// Policies names, with their kinds, the policies that hold something.
func (v Verdict) Policies() []string {
	reasons := slices.Clone(v.general)
	for _, held := range v.Held {
		reasons = append(reasons, held.Reasons...)
	}
	return policiesOf(reasons)
}

// Skips says whether a collection delete should pass over a held object, given the others of its kind. Otherwise it is refused.
//
// A refusal ends the collection delete, and so would shield the unheld objects that sort after this one. The namespace
// controller takes it, for a Pod, as its cue to delete the other kinds, which must wait until the unheld Pods have gone.
func (v Verdict) Skips(o *object.Object, others []*object.Object, now time.Time) bool {
	unheld := func(other *object.Object) bool { return other.Name != o.Name && len(v.Holds(other, now).Reasons) == 0 }
	if o.Kind == object.KindPod {
		return holdsEverything(v.general) || slices.ContainsFunc(others, unheld)
	}
	return slices.ContainsFunc(others, func(other *object.Object) bool { return other.Name > o.Name && !other.Terminating() && unheld(other) })
}

// HeldBack lists the held objects that something waits for: Pods, and dependents that are themselves held.
// The namespace's deletion goes no further until they have been let go and deleted.
func (v Verdict) HeldBack() []Held {
	awaited := map[object.Ref]bool{}
	for _, dependent := range v.Dependents {
		awaited[dependent.Object.Ref] = true
	}
	return filter(v.Held, func(h Held) bool { return h.Object.Kind == object.KindPod || awaited[h.Object.Ref] })
}

// Next returns a dependent that is not held itself, and must change before anything more can be let go. It is nil if there is none.
func (v Verdict) Next() *object.Object {
	waits := []Wait{v.Wait}
	if heldBack := v.HeldBack(); len(heldBack) > 0 {
		// A dependent that is held back goes before the Pods of its operator.
		first := max(slices.IndexFunc(heldBack, func(h Held) bool { return h.Object.Kind != object.KindPod }), 0)
		waits = []Wait{heldBack[first].Wait(), v.Wait}
	}
	for _, wait := range waits {
		for _, dependent := range wait.Dependents {
			if dependent.Outside || len(v.reasons[dependent.Object.Ref]) == 0 {
				return dependent.Object
			}
		}
	}
	return nil
}

// Deadlines lists the times at which a reason to hold something ends.
func (v Verdict) Deadlines() []time.Time {
	var deadlines []time.Time
	add := func(reasons []*Reason) {
		for _, r := range reasons {
			if !slices.Contains(deadlines, r.Deadline) {
				deadlines = append(deadlines, r.Deadline)
			}
		}
	}
	add(v.general)
	for _, held := range v.Held {
		add(held.Reasons)
	}
	return deadlines
}
