package policy

import (
	"cmp"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"belay.dev/belay/policy/internal/object"
	"belay.dev/belay/policy/internal/ownership"
	"belay.dev/belay/policy/internal/protection"
	"belay.dev/belay/policy/internal/teardown"
	"belay.dev/belay/policy/v1alpha1"
)

// MaxPolicies is how many policies of each kind a cluster may have.
const MaxPolicies = 200

// Input is all that a Set is made from.
type Input struct {
	Ownership  []v1alpha1.OwnershipPolicy
	Teardown   []v1alpha1.TeardownPolicy
	Protection []v1alpha1.ProtectionPolicy
	Kinds      Kinds
	// Namespace is Belay's own, if it has one.
	Namespace string
	// Previous, if set, lends the policies that it has already compiled.
	Previous *Set
}

// Set is a cluster's policies, compiled. It never changes, and is safe for concurrent use.
type Set struct {
	// Ownership, Teardowns and Protections list the policies by name, without those that are being deleted.
	Ownership   []*Ownership
	Teardowns   []*TeardownPolicy
	Protections []*ProtectionPolicy

	ownership  ownership.Set
	teardown   teardown.Set
	protection protection.Set
	kinds      Kinds
	namespace  string
}

// Compile compiles policies. One that is invalid stays in the set, with its errors.
func Compile(in Input) *Set {
	previous := cmp.Or(in.Previous, &Set{})
	s := &Set{
		ownership:  ownership.NewSet(in.Ownership, in.Kinds, in.Namespace, &previous.ownership),
		teardown:   teardown.NewSet(in.Teardown, in.Kinds, in.Namespace),
		protection: protection.NewSet(in.Protection, in.Kinds, in.Namespace),
		kinds:      in.Kinds,
		namespace:  in.Namespace,
	}
	s.Ownership, s.Teardowns, s.Protections = s.ownership.Policies, s.teardown.Policies, s.protection.Policies
	return s
}

// Rehearsal returns the set as it would be with every policy enforcing and in force,
// which is what Audit mode reports. Its decisions must never be carried out.
func (s *Set) Rehearsal() *Set {
	out := *s
	out.ownership, out.teardown = s.ownership.Audited(), s.teardown.Audited()
	return &out
}

// Kinds returns the kinds that the cluster serves.
func (s *Set) Kinds() Kinds { return s.kinds }

// Watched lists the kinds that decisions read, with the keys that they read.
func (s *Set) Watched() map[schema.GroupKind]Keys {
	read := object.KeysByKind{KindNamespace: {}, KindDefinition: {}}
	s.ownership.AddWatched(read)
	s.teardown.AddWatched(read)
	s.protection.AddWatched(read)
	watched := make(map[schema.GroupKind]Keys, len(read))
	for kind, keys := range read {
		watched[kind] = Keys{keys}
	}
	return watched
}

// Independent lists the namespaces that never depend on Belay.
func (s *Set) Independent() []string {
	if s.namespace == "" || s.namespace == metav1.NamespaceSystem {
		return []string{metav1.NamespaceSystem}
	}
	return []string{metav1.NamespaceSystem, s.namespace}
}

// Rights lists what to grant for the set's policies: what they need in order to be enforced,
// and update wherever they patch, which makes the removal of a last finalizer safe.
// The name of a resource is guessed where its kind is not served.
func (s *Set) Rights() []Right {
	var rights []Right
	for _, p := range s.Ownership {
		for _, kind := range p.Kinds() {
			rights = append(rights, s.OwnershipRights(p, kind)...)
		}
	}
	for _, p := range s.Teardowns {
		rights = append(rights, s.TeardownRights(p)...)
	}
	for _, right := range rights {
		if right.Verb == "patch" {
			rights = append(rights, Right{Resource: right.Resource, Verb: "update"})
		}
	}
	slices.SortFunc(rights, func(a, b Right) int {
		return cmp.Or(cmp.Compare(a.Resource.Group, b.Resource.Group), cmp.Compare(a.Resource.Resource, b.Resource.Resource), cmp.Compare(a.Verb, b.Verb))
	})
	return slices.Compact(rights)
}
