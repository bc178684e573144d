package teardown

import (
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"belay.dev/belay/policy/object"
	"belay.dev/belay/policy/protection"
	"belay.dev/belay/policy/v1alpha1"
)

// podsGrace is how long after the last timeout NetworkPolicies still wait for the Pods that were held.
const podsGrace = time.Minute

// Teardown is the one hold of a namespace: all the policies that apply to it, added up.
type Teardown struct {
	Namespace *object.Object
	// Policies are the enforcing TeardownPolicies, and Protections the ProtectionPolicies that may hold something.
	Policies    []*Policy
	Protections []*protection.Policy

	protection *protection.Set
}

// ForNamespace returns what governs a namespace's deletion, whether or not that has begun.
func (s *Set) ForNamespace(namespace *object.Object) Teardown {
	t := Teardown{Namespace: namespace, protection: s.protection}
	if object.Independent(namespace.Name, s.namespace) {
		return t
	}
	for _, p := range s.Policies {
		inForce := len(p.Errors) == 0 && (s.audit || !p.Audit())
		if inForce && !ForHelm(p) && p.namespaces.Matches(labels.Set(namespace.Labels)) {
			t.Policies = append(t.Policies, p)
		}
	}
	for _, p := range s.protection.Policies {
		if p.Holds() {
			t.Protections = append(t.Protections, p)
		}
	}
	return t
}

// Holding says whether the namespace is terminating under a policy, and not yet released.
func (t Teardown) Holding() bool {
	released := t.Namespace.Labels[v1alpha1.LabelTeardown] == v1alpha1.TeardownReleased
	return len(t.Policies)+len(t.Protections) > 0 && t.Namespace.Terminating() && !released
}

// SamePolicies says whether two teardowns have the same versions of the same policies.
func (t Teardown) SamePolicies(other Teardown) bool {
	return SamePolicies(t.Policies, other.Policies) &&
		slices.EqualFunc(t.Protections, other.Protections, func(a, b *protection.Policy) bool { return a.UID == b.UID && a.Generation == b.Generation })
}

// Deadline is when the last of the policies gives up.
func (t Teardown) Deadline() time.Time {
	var longest time.Duration
	for _, p := range t.Policies {
		longest = max(longest, p.timeout)
	}
	for _, p := range t.Protections {
		longest = max(longest, p.Timeout())
	}
	return t.Namespace.Deleted.Add(longest)
}

// End is the time after which nothing is held, not even a NetworkPolicy.
func (t Teardown) End() time.Time {
	if t.MayHoldPods() {
		return t.Deadline().Add(podsGrace)
	}
	return t.Deadline()
}

// followsNeeds says whether what is held depends on the dependents, so that it may be of any kind.
func (t Teardown) followsNeeds() bool { return len(t.Protections) > 0 || t.holdsNeeded() }

func (t Teardown) holdsNeeded() bool {
	return slices.ContainsFunc(t.Policies, func(p *Policy) bool { return p.Spec.HoldNeeded })
}

func (t Teardown) listsKind(kind schema.GroupKind) bool {
	return slices.ContainsFunc(t.Policies, func(p *Policy) bool { return slices.Contains(p.HeldKinds(), kind) })
}

// MayHoldPods says whether any Pod can be held. A verdict then needs [Teardown.FindNeeds].
func (t Teardown) MayHoldPods() bool { return t.followsNeeds() || t.listsKind(object.KindPod) }

// Lists says whether a policy's hold list keeps an object, for as long as that policy has dependents.
func (t Teardown) Lists(o *object.Object) bool {
	return slices.ContainsFunc(t.Policies, func(p *Policy) bool { return p.keeps(o) })
}

// MayHold is a quick test that spares most objects a survey.
func (t Teardown) MayHold(o *object.Object) bool { return t.followsNeeds() || t.Lists(o) }

// Reads says whether a survey has to list a kind.
func (t Teardown) Reads(kind schema.GroupKind) bool {
	awaited := slices.ContainsFunc(t.Policies, func(p *Policy) bool { return p.awaited == nil || slices.Contains(p.AwaitedKinds(), kind) })
	// Holding all of a kind that grants access takes no list of it.
	partlyHeld := slices.ContainsFunc(t.Policies, func(p *Policy) bool { return slices.Contains(p.HeldKinds(), kind) && !p.keepsAll(kind) })
	return t.followsNeeds() || awaited || partlyHeld
}

// Matters says whether an object could change the verdict, so that a survey needs to keep it.
func (t Teardown) Matters(o *object.Object) bool {
	return t.followsNeeds() || len(o.Finalizers) > 0 || t.listsKind(o.Kind)
}

// Explain gives the text of a hold: what is awaited, the deadline and the override.
func (t Teardown) Explain(w Wait) string { return t.explain(w.String(), w.Deadline) }

// ExplainBriefly is Explain without any object's name, for readers outside the namespace.
func (t Teardown) ExplainBriefly(w Wait) string { return t.explain(w.Summary(), w.Deadline) }

// Reported gives the text of a hold on every object of a kind, going by the policies' status. It is empty if none reports one.
func (t Teardown) Reported(kind schema.GroupKind) string {
	var last v1alpha1.HeldNamespace
	for _, p := range t.Policies {
		for _, held := range p.Status.Held {
			sameNamespace := held.Name == t.Namespace.Name && held.Since.Time.Equal(t.Namespace.Deleted)
			if sameNamespace && p.keepsAll(kind) && held.Deadline.After(last.Deadline.Time) {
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
	if deadline.IsZero() {
		deadline = t.Deadline()
	}
	return fmt.Sprintf("%s; until %s, or: kubectl label namespace %s %s=%s",
		awaited, deadline.UTC().Format("2006-01-02 15:04:05 UTC"), t.Namespace.Name, v1alpha1.LabelTeardown, v1alpha1.TeardownReleased)
}
