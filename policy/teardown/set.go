package teardown

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"belay.dev/belay/policy/object"
	"belay.dev/belay/policy/protection"
	"belay.dev/belay/policy/v1alpha1"
)

// Set is a cluster's TeardownPolicies, compiled. It never changes, and is safe for concurrent use.
type Set struct {
	// Policies lists them by name, without those that are being deleted.
	Policies []*Policy

	// protection has the ProtectionPolicies, which take part in the hold of a namespace.
	protection *protection.Set
	kinds      object.Kinds
	namespace  string
	// audit makes Audit policies count as enforcing.
	audit bool
}

// NewSet compiles policies. One that is invalid stays in the set, with its errors.
func NewSet(policies []v1alpha1.TeardownPolicy, protections *protection.Set, kinds object.Kinds, belayNamespace string) Set {
	s := Set{protection: protections, kinds: kinds, namespace: belayNamespace}
	for i := range policies {
		if policies[i].DeletionTimestamp == nil {
			s.Policies = append(s.Policies, Compile(&policies[i]))
		}
	}
	slices.SortFunc(s.Policies, func(a, b *Policy) int { return strings.Compare(a.Name, b.Name) })
	return s
}

// Audited returns the set as it would be with every policy enforcing.
// Its decisions are for reports, and must never be carried out.
func (s *Set) Audited() Set {
	out := *s
	out.audit = true
	return out
}

// AddWatched adds the kinds that the policies' decisions read, with the keys that they read.
func (s *Set) AddWatched(watched object.KeysByKind) {
	var namespace object.Keys
	namespace.Annotations.Add(v1alpha1.AnnotationHeldBack)
	for _, p := range s.Policies {
		namespace.AddSelector(p.Spec.NamespaceSelector)
	}
	watched.Add(object.KindNamespace, namespace)
}

// NeededKinds lists the kinds of which a terminating namespace's dependents may need an object: every
// namespaced one but Events. It is empty unless a policy holds what is needed.
func (s *Set) NeededKinds() (kinds []schema.GroupKind) {
	holdsNeeded := func(p *Policy) bool { return p.Spec.HoldNeeded && !ForHelm(p) && !p.Audit() }
	if !slices.ContainsFunc(s.Policies, holdsNeeded) && !slices.ContainsFunc(s.protection.Policies, (*protection.Policy).Holds) {
		return nil
	}
	for kind, served := range s.kinds {
		if Surveyed(kind, served) {
			kinds = append(kinds, kind)
		}
	}
	return object.SortKinds(kinds)
}

// Surveyed says whether objects of a kind can matter in a terminating namespace. Events are many, and nothing finalizes one.
func Surveyed(kind schema.GroupKind, served object.Served) bool {
	isEvent := kind == schema.GroupKind{Kind: "Event"} || kind == schema.GroupKind{Group: "events.k8s.io", Kind: "Event"}
	return served.Namespaced && served.Deletable && !isEvent
}

// Rights lists what a policy needs for its deletes. In a namespace it makes none. In a Helm release they are made as Helm's user.
func (s *Set) Rights(p *Policy) []object.Right {
	if ForHelm(p) {
		return impersonation(p)
	}
	return nil
}
