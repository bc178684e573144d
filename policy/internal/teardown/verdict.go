package teardown

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"belay.dev/belay/policy/internal/object"
)

// Survey is what a live list found in a namespace, or of a Helm release.
type Survey struct {
	Objects []*object.Object
	// Blind lists what couldn't be listed.
	Blind []BlindSpot
	// GivenUp has the time from which an object is no longer awaited, for those whose
	// controller says that it can't finish in a terminating namespace.
	GivenUp map[types.UID]time.Time
}

// BlindSpot is a kind that couldn't be listed or, with no Kind.Kind, an API group that couldn't be discovered.
type BlindSpot struct {
	Kind schema.GroupKind
	Err  error
}

// Dependent is an object whose finalizer a teardown waits for or, with no
// Finalizer, a Pod that must end before the NetworkPolicies are released.
type Dependent struct {
	Object    *object.Object
	Finalizer string
}

// Wait is what one policy, or all of them, still waits for.
type Wait struct {
	Dependents []Dependent
	Blind      []BlindSpot
	Deadline   time.Time
}

// Verdict says where a teardown stands.
type Verdict struct {
	// Wait adds up the policies that still wait. If none does, it adds up those that timed out.
	Wait
	// ByPolicy has an entry for each policy that still waits.
	ByPolicy map[string]Wait
	// Release says that no policy waits any longer, and TimedOut that one gave up.
	Release, TimedOut bool
	// Sweep lists the unheld objects of held kinds. A collection delete stops at
	// the first refusal, so Belay must delete them itself. Once no finalizer is
	// awaited, it lists the Pods that must end before the release.
	Sweep []*object.Object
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
	for _, blind := range other.Blind {
		if !slices.ContainsFunc(w.Blind, func(b BlindSpot) bool { return b.Kind == blind.Kind }) {
			w.Blind = append(w.Blind, blind)
		}
	}
	if other.Deadline.After(w.Deadline) {
		w.Deadline = other.Deadline
	}
}

// String names what is awaited, briefly.
func (w Wait) String() string {
	const shown = 3
	var parts []string
	if n := len(w.Dependents); n > 0 {
		var names []string
		for _, d := range w.Dependents[:min(n, shown)] {
			cause := "finalizer " + d.Finalizer
			if d.Finalizer == "" {
				cause = "which must end before the NetworkPolicies go"
			}
			names = append(names, fmt.Sprintf("%s/%s, %s", d.Object.Kind.Kind, d.Object.Name, cause))
		}
		noun := "dependents"
		if n == 1 {
			noun = "dependent"
		} else if n > shown {
			names = append(names, "…")
		}
		parts = append(parts, fmt.Sprintf("%d %s left (%s)", n, noun, strings.Join(names, "; ")))
	}
	for _, blind := range w.Blind[:min(len(w.Blind), shown)] {
		what := blind.Kind.String()
		if blind.Kind.Kind == "" {
			what = fmt.Sprintf("API group %q", blind.Kind.Group)
		}
		parts = append(parts, fmt.Sprintf("%s can't be listed (%.160s)", what, blind.Err))
	}
	if len(parts) == 0 {
		return "Belay is about to confirm that no dependent is left"
	}
	return strings.Join(parts, ", and ")
}
