package teardown

import (
	"fmt"
	"slices"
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
func (t Teardown) Deadline() time.Time { return group(t.Policies).deadline(t.Namespace.Deleted) }

// Holds says whether an object in the namespace stays until the release. A dependent never does.
func (t Teardown) Holds(o *object.Object) bool { return group(t.Policies).holds(o) }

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

// Judge weighs a survey of the namespace.
func (t Teardown) Judge(survey Survey, now time.Time) Verdict {
	v := group(t.Policies).weigh(t.Namespace.Deleted, survey, now)
	if len(v.ByPolicy) == 0 {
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

// Explain gives the text of a hold: what is awaited, the deadline and the override.
func (t Teardown) Explain(w Wait) string {
	deadline := w.Deadline
	if deadline.IsZero() {
		deadline = t.Deadline()
	}
	return t.explain(w.String(), deadline)
}

// Reported gives the text of a hold from what the policies' status says of it, or is empty if none lists it.
func (t Teardown) Reported() string {
	var last v1alpha1.HeldNamespace
	for _, p := range t.Policies {
		for _, held := range p.Status.Held {
			if held.Name == t.Namespace.Name && held.Since.Time.Equal(t.Namespace.Deleted) && held.Deadline.After(last.Deadline.Time) {
				last = held
			}
		}
	}
	if last.Name == "" {
		return ""
	}
	return t.explain(last.Awaiting, last.Deadline.Time)
}

func (t Teardown) explain(awaited string, deadline time.Time) string {
	return fmt.Sprintf("%s; until %s, or: kubectl label namespace %s %s=%s",
		awaited, deadline.UTC().Format("2006-01-02 15:04:05 UTC"), t.Namespace.Name, v1alpha1.LabelTeardown, v1alpha1.TeardownReleased)
}
