package teardown

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"belay.dev/belay/policy/object"
	"belay.dev/belay/policy/protection"
)

// Survey is what a live list found in a namespace, or of a Helm release.
type Survey struct {
	Objects []*object.Object
	// Blind lists what couldn't be listed.
	Blind []BlindSpot
	// GivenUp has the time from which an object is no longer awaited, for those whose
	// controller says that it can't finish in a terminating namespace.
	GivenUp map[types.UID]time.Time
	// Needs and Protected are what [Teardown.FindNeeds] and [Teardown.FindProtected] say of a namespace's objects.
	Needs     *Needs
	Protected map[string][]*protection.Need
}

// Updated returns a survey with what a later one found of some kinds. Nothing can be created
// in a terminating namespace, so what it still has of the other kinds is at worst too much.
func (s Survey) Updated(later Survey, listed object.Kinds) Survey {
	unlisted := filter(s.Objects, func(o *object.Object) bool {
		_, ok := listed[o.Kind]
		return !ok
	})
	s.Objects, s.Blind = append(unlisted, later.Objects...), later.Blind
	s.Sort()
	return s
}

// Sort puts the survey in order. A message that changed with the order would have the namespace controller rewrite its conditions.
func (s Survey) Sort() {
	slices.SortFunc(s.Objects, func(a, b *object.Object) int { return cmp.Compare(a.String(), b.String()) })
	slices.SortFunc(s.Blind, func(a, b BlindSpot) int { return cmp.Compare(a.Kind.String(), b.Kind.String()) })
}

func (s Survey) givenUp(o *object.Object, now time.Time) bool {
	from, ok := s.GivenUp[o.UID]
	return ok && !now.Before(from)
}

// BlindSpot is a kind that couldn't be listed or, with no Kind.Kind, an API group that couldn't be discovered.
type BlindSpot struct {
	Kind schema.GroupKind
	Err  error
}

// Dependent is an object that a teardown waits for.
type Dependent struct {
	Object *object.Object
	// Finalizer is the one that is awaited. A ProtectionPolicy's dependent may have none.
	Finalizer string
	// Running says that it is a Pod that must end before the NetworkPolicies go.
	Running bool
	// Outside says that it is not in the held namespace, whose readers must not learn its name.
	Outside bool
}

// Wait is what one policy, or all of them, still waits for.
type Wait struct {
	Dependents []Dependent
	Blind      []BlindSpot
	// Unknown says why Belay can't tell what is needed.
	Unknown  error
	Deadline time.Time
}

// Verdict says where a teardown stands.
type Verdict struct {
	// Wait adds up the policies that still wait. If none does, it adds up those that timed out.
	Wait
	// ByPolicy has an entry for each TeardownPolicy that still waits.
	ByPolicy map[string]Wait
	// Release says that no policy waits any longer, and TimedOut that one gave up.
	Release, TimedOut bool
	// Sweep lists the objects of a Helm release to delete now, ahead of Helm.
	Sweep []*object.Object
	// Held lists the objects of a namespace that stay for now, and Cycles those that would have waited for each other.
	Held   []Held
	Cycles []Cycle

	// general and reasons are as in a judgement.
	general []*Reason
	reasons map[object.Ref][]*Reason
}

// mayHave says whether an object of the kind was found, or the kind couldn't be listed.
func (s Survey) mayHave(kind schema.GroupKind) bool {
	return slices.ContainsFunc(s.Objects, func(o *object.Object) bool { return o.Kind == kind }) ||
		slices.ContainsFunc(s.Blind, func(b BlindSpot) bool { return b.Kind == kind })
}

func (w *Wait) add(other Wait) {
	known := map[*object.Object]bool{}
	for _, d := range w.Dependents {
		known[d.Object] = true
	}
	for _, d := range other.Dependents {
		if !known[d.Object] {
			w.Dependents = append(w.Dependents, d)
		}
	}
	w.addAllButDependents(other)
}

func (w *Wait) addAllButDependents(other Wait) {
	w.Unknown = cmp.Or(w.Unknown, other.Unknown)
	for _, blind := range other.Blind {
		if !slices.ContainsFunc(w.Blind, func(b BlindSpot) bool { return b.Kind == blind.Kind }) {
			w.Blind = append(w.Blind, blind)
		}
	}
	if other.Deadline.After(w.Deadline) {
		w.Deadline = other.Deadline
	}
}

func (w Wait) empty() bool { return len(w.Dependents) == 0 && len(w.Blind) == 0 && w.Unknown == nil }

// String names what is awaited, briefly.
func (w Wait) String() string { return w.describe(true) }

// Summary is String without the objects' names and the errors, which may quote them.
// It is for events on a Namespace, which Kubernetes keeps in the namespace default.
func (w Wait) Summary() string { return w.describe(false) }

func (w Wait) describe(inFull bool) string {
	const shown = 3
	var parts []string
	if n := len(w.Dependents); n > 0 {
		var names []string
		for _, d := range w.Dependents[:min(n, shown)] {
			names = append(names, d.describe(inFull))
		}
		names = slices.Compact(names)
		noun := "dependents"
		if n == 1 {
			noun = "dependent"
		} else if n > shown {
			names = append(names, "…")
		}
		parts = append(parts, fmt.Sprintf("%d %s left (%s)", n, noun, strings.Join(names, "; ")))
	}
	cause := func(err error) string {
		if !inFull {
			return ""
		}
		return fmt.Sprintf(" (%.160s)", err)
	}
	for _, blind := range w.Blind[:min(len(w.Blind), shown)] {
		what := blind.Kind.String()
		if blind.Kind.Kind == "" {
			what = fmt.Sprintf("API group %q", blind.Kind.Group)
		}
		parts = append(parts, what+" can't be listed"+cause(blind.Err))
	}
	if w.Unknown != nil {
		parts = append(parts, "Belay can't tell what is still needed"+cause(w.Unknown))
	}
	if len(parts) == 0 {
		return "Belay is about to confirm that no dependent is left"
	}
	return strings.Join(parts, ", and ")
}

func (d Dependent) describe(named bool) string {
	name := d.Object.Kind.Kind
	if d.Outside {
		return name + " outside this namespace"
	}
	if named {
		name += "/" + d.Object.Name
	}
	switch {
	case d.Running:
		return name + ", which must end before the NetworkPolicies go"
	case d.Finalizer != "":
		return name + ", finalizer " + d.Finalizer
	}
	return name
}
