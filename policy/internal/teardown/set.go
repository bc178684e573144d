package teardown

import (
	"slices"
	"strings"

	"belay.dev/belay/policy/internal/object"
	"belay.dev/belay/policy/v1alpha1"
)

// Set is a cluster's TeardownPolicies, compiled. It never changes, and is safe for concurrent use.
type Set struct {
	// Policies lists them by name, without those that are being deleted.
	Policies []*Policy

	kinds     object.Kinds
	namespace string
	// audit makes Audit policies count as enforcing.
	audit bool
}

// NewSet compiles policies. One that is invalid stays in the set, with its errors.
func NewSet(policies []v1alpha1.TeardownPolicy, kinds object.Kinds, belayNamespace string) Set {
	s := Set{kinds: kinds, namespace: belayNamespace}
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
	for _, p := range s.Policies {
		namespace.AddSelector(p.Spec.NamespaceSelector)
	}
	watched.Add(object.KindNamespace, namespace)
}

// Rights lists what a policy needs for its deletes. In a namespace those are of the unheld
// objects of the kinds that it holds. In a Helm release they are of the held objects themselves.
func (s *Set) Rights(p *Policy) []object.Right {
	deleted := p.sweeps()
	if ForHelm(p) {
		deleted = p.HeldKinds()
	}
	var rights []object.Right
	for _, kind := range deleted {
		rights = append(rights, object.Right{Resource: object.Resource(s.kinds, kind), Verb: "delete"})
	}
	return rights
}
