package teardown

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"belay.dev/belay/policy/internal/object"
	"belay.dev/belay/policy/internal/spec"
	"belay.dev/belay/policy/v1alpha1"
)

// Teardown is the policies that select one namespace, added up.
type Teardown struct {
	Namespace *object.Object
	// Policies are the enforcing ones.
	Policies []*Policy
}

// Teardown returns what governs a namespace's deletion, whether or not that has begun.
func (s *Set) Teardown(namespace *object.Object) Teardown {
	t := Teardown{Namespace: namespace}
	for _, p := range s.Policies {
		if !ForHelm(p) && len(p.Errors) == 0 && (s.audit || !p.Audit()) && !object.Independent(namespace.Name, s.namespace) && p.namespaces.Matches(labels.Set(namespace.Labels)) {
			t.Policies = append(t.Policies, p)
		}
	}
	return t
}

// Holding says whether the namespace is terminating under a policy, and not yet released.
func (t Teardown) Holding() bool {
	return len(t.Policies) > 0 && t.Namespace.Terminating() && t.Namespace.Labels[v1alpha1.LabelTeardown] != v1alpha1.TeardownReleased
}

// Deadline is when the last of the policies gives up.
func (t Teardown) Deadline() time.Time {
	var longest time.Duration
	for _, p := range t.Policies {
		longest = max(longest, p.timeout)
	}
	return t.Namespace.Deleted.Add(longest)
}

// Holds says whether an object in the namespace stays until the release. A dependent never does.
func (t Teardown) Holds(o *object.Object) bool {
	return t.selects(o) && (object.GrantsAccess(o.Kind) || !slices.ContainsFunc(t.Policies, func(p *Policy) bool { return p.awaits(o) != "" }))
}

func (t Teardown) selects(o *object.Object) bool {
	return slices.ContainsFunc(t.Policies, func(p *Policy) bool { return p.selects(o) })
}

// Reads says whether objects of the kind may be dependents, or may need sweeping.
func (t Teardown) Reads(kind schema.GroupKind) bool {
	return slices.ContainsFunc(t.Policies, func(p *Policy) bool {
		swept := p.sweeps()
		return p.awaited == nil || slices.Contains(p.AwaitedKinds(), kind) || slices.Contains(swept, kind) ||
			kind == object.KindPod && slices.Contains(swept, object.KindNetworkPolicy)
	})
}

// Matters says whether an object could change the verdict, so that a survey needs to keep it.
func (t Teardown) Matters(o *object.Object) bool {
	return len(o.Finalizers) > 0 || o.Kind == object.KindPod ||
		slices.ContainsFunc(t.Policies, func(p *Policy) bool {
			return slices.ContainsFunc(p.hold, func(s spec.KindSelector) bool { return s.Kind == o.Kind })
		})
}

// Survey is what a live list found in a namespace.
type Survey struct {
	Objects []*object.Object
	// Blind lists what couldn't be listed.
	Blind []BlindSpot
}

// BlindSpot is a kind that couldn't be listed or, with no Kind.Kind, an API group that couldn't be discovered.
type BlindSpot struct {
	Kind schema.GroupKind
	Err  error
}

// Dependent is an object whose finalizer a namespace waits for or, with no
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

// Verdict says where a namespace's teardown stands.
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

// Judge weighs a survey of the namespace.
func (t Teardown) Judge(survey Survey, now time.Time) Verdict {
	v := Verdict{ByPolicy: map[string]Wait{}}
	var expired Wait
	for _, p := range t.Policies {
		switch wait := t.wait(p, survey); {
		case len(wait.Dependents)+len(wait.Blind) == 0:
		case now.Before(wait.Deadline):
			v.ByPolicy[p.Name] = wait
			v.add(wait)
		default:
			v.TimedOut = true
			expired.add(wait)
		}
	}
	if len(v.ByPolicy) == 0 {
		v.Wait = expired
		t.endPods(&v, survey, now)
		v.Release = len(v.ByPolicy) == 0
		return v
	}
	pods := survey.mayHave(object.KindPod)
	var swept []schema.GroupKind
	for _, p := range t.Policies {
		swept = append(swept, p.sweeps()...)
	}
	for _, o := range survey.Objects {
		if slices.Contains(swept, o.Kind) && !o.Terminating() && !t.Holds(o) && (o.Kind != object.KindNetworkPolicy || !pods) {
			v.Sweep = append(v.Sweep, o)
		}
	}
	return v
}

// endPods puts off the release until the Pods have gone. A pass of the namespace controller that was
// refused a Pod goes on to the other kinds, so a release in its midst would cost running Pods their NetworkPolicies.
func (t Teardown) endPods(v *Verdict, survey Survey, now time.Time) {
	holders := slices.DeleteFunc(slices.Clone(t.Policies), func(p *Policy) bool { return !slices.Contains(p.HeldKinds(), object.KindPod) })
	if len(holders) == 0 || !survey.mayHave(object.KindNetworkPolicy) || !survey.mayHave(object.KindPod) {
		return
	}
	wait := Wait{Deadline: t.Deadline()}
	for _, o := range survey.Objects {
		if o.Kind != object.KindPod {
			continue
		}
		wait.Dependents = append(wait.Dependents, Dependent{Object: o})
		if !o.Terminating() {
			v.Sweep = append(v.Sweep, o)
		}
	}
	wait.Blind = slices.DeleteFunc(slices.Clone(survey.Blind), func(b BlindSpot) bool { return b.Kind != object.KindPod })
	if !now.Before(wait.Deadline) {
		v.TimedOut = true
		v.add(wait)
		return
	}
	v.Wait = wait
	for _, p := range holders {
		v.ByPolicy[p.Name] = wait
	}
}

// mayHave says whether an object of the kind was found, or the kind couldn't be listed.
func (s Survey) mayHave(kind schema.GroupKind) bool {
	return slices.ContainsFunc(s.Objects, func(o *object.Object) bool { return o.Kind == kind }) ||
		slices.ContainsFunc(s.Blind, func(b BlindSpot) bool { return b.Kind == kind })
}

func (t Teardown) wait(p *Policy, survey Survey) Wait {
	wait := Wait{Deadline: t.Namespace.Deleted.Add(p.timeout)}
	for _, o := range survey.Objects {
		// Held access is never deleted before the release, so its finalizers can't clear.
		if finalizer := p.awaits(o); finalizer != "" && (!object.GrantsAccess(o.Kind) || !t.selects(o)) {
			wait.Dependents = append(wait.Dependents, Dependent{o, finalizer})
		}
	}
	for _, blind := range survey.Blind {
		if p.awaited == nil || slices.ContainsFunc(p.awaited, func(s spec.KindSelector) bool {
			return s.Kind == blind.Kind || blind.Kind.Kind == "" && s.Kind.Group == blind.Kind.Group
		}) {
			wait.Blind = append(wait.Blind, blind)
		}
	}
	return wait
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

// Explain gives the text of a hold: what is awaited, the deadline and the override.
func (t Teardown) Explain(w Wait) string {
	deadline := w.Deadline
	if deadline.IsZero() {
		deadline = t.Deadline()
	}
	return fmt.Sprintf("%s; until %s, or: kubectl label namespace %s %s=%s",
		w, deadline.UTC().Format("2006-01-02 15:04:05 UTC"), t.Namespace.Name, v1alpha1.LabelTeardown, v1alpha1.TeardownReleased)
}
