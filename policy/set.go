package policy

import (
	"cmp"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"belay.dev/belay/policy/object"
	"belay.dev/belay/policy/ownership"
	"belay.dev/belay/policy/protection"
	"belay.dev/belay/policy/recovery"
	"belay.dev/belay/policy/teardown"
	"belay.dev/belay/policy/v1alpha1"
)

// MaxPolicies is how many policies of each kind a cluster may have.
const MaxPolicies = 200

// Input is all that a Set is made from.
type Input struct {
	Ownership  []v1alpha1.OwnershipPolicy
	Teardown   []v1alpha1.TeardownPolicy
	Protection []v1alpha1.ProtectionPolicy
	Recovery   []v1alpha1.RecoveryPolicy
	Kinds      object.Kinds
	// Parents are the kinds of the native owners of objects that have children, at any depth.
	Parents []schema.GroupKind
	// Namespace is Belay's own, if it has one.
	Namespace string
	// Previous, if set, lends the policies that it has already compiled.
	Previous *Set
}

// Set is a cluster's policies, compiled. It never changes, and is safe for concurrent use.
type Set struct {
	Ownership  ownership.Set
	Teardown   teardown.Set
	Protection protection.Set
	Recovery   recovery.Set
	// Parents is as in the Input.
	Parents []schema.GroupKind

	kinds     object.Kinds
	namespace string
}

// Compile compiles policies. One that is invalid stays in the set, with its errors.
func Compile(in Input) *Set {
	previous := cmp.Or(in.Previous, &Set{})
	owners := ownership.NewSet(in.Ownership, in.Kinds, in.Namespace, &previous.Ownership)
	protections := protection.NewSet(in.Protection, &owners, in.Kinds, in.Namespace)
	return &Set{
		Ownership:  owners,
		Parents:    in.Parents,
		Teardown:   teardown.NewSet(in.Teardown, &protections, in.Kinds, in.Namespace),
		Protection: protections,
		Recovery:   recovery.NewSet(in.Recovery),
		kinds:      in.Kinds,
		namespace:  in.Namespace,
	}
}

// Audited returns the set as it would be with every policy enforcing and in force,
// which is what Audit mode reports. Its decisions must never be carried out.
func (s *Set) Audited() *Set {
	out := *s
	out.Ownership, out.Teardown = s.Ownership.Audited(), s.Teardown.Audited()
	return &out
}

// ProtectingKinds returns the set with other kinds for its ProtectionPolicies to search.
func (s *Set) ProtectingKinds(kinds object.Kinds) *Set {
	out := *s
	out.kinds, out.Protection = kinds, s.Protection.WithKinds(kinds)
	return &out
}

// Kinds returns the kinds that the cluster serves.
func (s *Set) Kinds() object.Kinds { return s.kinds }

// Watched lists the kinds that decisions read, with the keys that they read.
func (s *Set) Watched() object.KeysByKind {
	watched := object.KeysByKind{object.KindNamespace: {}, object.KindDefinition: {}}
	s.Ownership.AddWatched(watched)
	s.Teardown.AddWatched(watched)
	s.Protection.AddWatched(watched)
	for _, kind := range s.Parents {
		watched.Add(kind, object.Keys{})
	}
	return watched
}

// Fields lists the parts of each kind's whole objects that decisions read.
func (s *Set) Fields() map[schema.GroupKind][]object.FieldPath {
	fields := s.Ownership.Fields()
	for kind := range s.Watched() {
		for _, path := range s.Protection.Paths(kind) {
			fields[kind] = append(fields[kind], object.ParseFieldPath(path))
		}
	}
	return fields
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
func (s *Set) Rights() []object.Right {
	var rights []object.Right
	for _, p := range s.Ownership.Policies {
		for _, kind := range p.Kinds() {
			rights = append(rights, s.Ownership.Rights(p, kind)...)
		}
	}
	for _, p := range s.Teardown.Policies {
		rights = append(rights, s.Teardown.Rights(p)...)
	}
	for _, right := range rights {
		if right.Verb == "patch" {
			rights = append(rights, object.Right{Resource: right.Resource, Verb: "update"})
		}
	}
	// A RecoveryPolicy puts no finalizer on a volume, so it has no use for update.
	if len(s.Recovery.Policies) > 0 {
		rights = append(rights, recovery.Rights()...)
	}
	slices.SortFunc(rights, func(a, b object.Right) int {
		return cmp.Or(cmp.Compare(a.Resource.Group, b.Resource.Group), cmp.Compare(a.Resource.Resource, b.Resource.Resource), cmp.Compare(a.Verb, b.Verb))
	})
	return slices.Compact(rights)
}
