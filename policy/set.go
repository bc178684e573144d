package policy

import (
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"belay.dev/belay/policy/v1alpha1"
)

// Input is all that a Set is made from.
type Input struct {
	Ownership []v1alpha1.OwnershipPolicy
	Teardown  []v1alpha1.TeardownPolicy
	Kinds     Kinds
	// Namespace is Belay's own, if it has one.
	Namespace string
	// Previous, if set, lends the policies that it has already compiled.
	Previous *Set
}

// Set is a cluster's policies, compiled. It never changes, and is safe for concurrent use.
type Set struct {
	// Ownership and Teardowns list the policies by name, without those that are being deleted.
	Ownership []*Ownership
	Teardowns []*TeardownPolicy

	kinds     Kinds
	namespace string
	// rehearsal makes Audit policies count as enforcing.
	rehearsal        bool
	byChild, byOwner map[schema.GroupKind][]*Ownership
	spelt            map[string][]schema.GroupKind
	recorded         map[schema.GroupKind]bool
}

// Compile compiles policies. One that is invalid stays in the set, with its errors.
func Compile(in Input) *Set {
	s := &Set{
		kinds: in.Kinds, namespace: in.Namespace,
		byChild: map[schema.GroupKind][]*Ownership{}, byOwner: map[schema.GroupKind][]*Ownership{},
		spelt: map[string][]schema.GroupKind{}, recorded: map[schema.GroupKind]bool{},
	}
	for i := range in.Ownership {
		stored := &in.Ownership[i]
		for _, kind := range stored.Status.StampedKinds {
			s.recorded[kind.GroupKind()] = true
		}
		if stored.DeletionTimestamp == nil {
			s.Ownership = append(s.Ownership, in.Previous.recompile(stored))
		}
	}
	slices.SortFunc(s.Ownership, func(a, b *Ownership) int { return strings.Compare(a.Name, b.Name) })
	for _, p := range s.Ownership {
		s.byOwner[p.OwnerKind] = append(s.byOwner[p.OwnerKind], p)
		for _, kind := range p.ChildKinds {
			s.byChild[kind] = append(s.byChild[kind], p)
		}
	}
	for i := range in.Teardown {
		if in.Teardown[i].DeletionTimestamp == nil {
			s.Teardowns = append(s.Teardowns, compileTeardown(&in.Teardown[i]))
		}
	}
	slices.SortFunc(s.Teardowns, func(a, b *TeardownPolicy) int { return strings.Compare(a.Name, b.Name) })
	for _, kind := range sortKinds(slices.AppendSeq(slices.Collect(maps.Keys(s.kinds)), maps.Keys(s.byOwner))) {
		for _, spelling := range slices.Compact(s.kinds.spellings(kind)) {
			s.spelt[spelling] = append(s.spelt[spelling], kind)
		}
	}
	return s
}

func (s *Set) recompile(stored *v1alpha1.OwnershipPolicy) *Ownership {
	if s != nil && stored.UID != "" {
		if p := s.Policy(stored.Name); p != nil && p.UID == stored.UID && p.Generation == stored.Generation {
			reused := *p
			reused.OwnershipPolicy = stored
			return &reused
		}
	}
	return compileOwnership(stored)
}

// Policy returns the OwnershipPolicy of that name, or nil.
func (s *Set) Policy(name string) *Ownership {
	i, ok := slices.BinarySearchFunc(s.Ownership, name, func(p *Ownership, name string) int { return strings.Compare(p.Name, name) })
	if !ok {
		return nil
	}
	return s.Ownership[i]
}

// Rehearsal returns the set as it would be with every policy enforcing and in
// force. Its decisions are for reports, and must never be carried out.
func (s *Set) Rehearsal() *Set {
	out := *s
	out.rehearsal = true
	return &out
}

func (s *Set) enforces(p *Ownership) bool { return s.rehearsal || !p.Audit() }

// Kinds returns the kinds that the cluster serves.
func (s *Set) Kinds() Kinds { return s.kinds }

// ChildKinds lists the kinds of every policy's children.
func (s *Set) ChildKinds() []schema.GroupKind { return sortKinds(slices.Collect(maps.Keys(s.byChild))) }

// AsChild lists the policies that name the kind among their children.
func (s *Set) AsChild(kind schema.GroupKind) []*Ownership { return s.byChild[kind] }

// AsOwner lists the policies that name the kind as their owner.
func (s *Set) AsOwner(kind schema.GroupKind) []*Ownership { return s.byOwner[kind] }

// InForce says whether objects of the kind may be stamped and deleted: a
// policy's status records it, so Belay may write it and will find the stamps again.
func (s *Set) InForce(kind schema.GroupKind) bool { return s.rehearsal || s.recorded[kind] }

// Watched lists the kinds that decisions read, with the keys that they read.
func (s *Set) Watched() map[schema.GroupKind]Keys {
	watched := map[schema.GroupKind]Keys{KindNamespace: {}, KindDefinition: {}}
	for kind := range s.recorded {
		watched[kind] = Keys{}
	}
	add := func(kind schema.GroupKind, more Keys) {
		keys := watched[kind]
		keys.merge(more)
		watched[kind] = keys
	}
	var namespace Keys
	for _, p := range s.Ownership {
		child, owner := p.guardedKeys(), Keys{}
		child.addReads(varChild, p.expressions()...)
		owner.addReads(varOwner, p.expressions()...)
		owner.addSelector(p.Spec.Owner.Selector)
		namespace.addReads(varNamespace, p.expressions()...)
		namespace.addSelector(p.Spec.Children.NamespaceSelector)
		namespace.addSelector(p.Spec.Owner.NamespaceSelector)
		add(p.OwnerKind, owner)
		for _, kind := range p.ChildKinds {
			add(kind, child)
		}
	}
	for _, p := range s.Teardowns {
		namespace.addSelector(p.Spec.NamespaceSelector)
	}
	add(KindNamespace, namespace)
	return watched
}

// Independent lists the namespaces that never depend on Belay.
func (s *Set) Independent() []string {
	if s.namespace == "" || s.namespace == metav1.NamespaceSystem {
		return []string{metav1.NamespaceSystem}
	}
	return []string{metav1.NamespaceSystem, s.namespace}
}

func (s *Set) independent(namespace string) bool {
	return namespace == metav1.NamespaceSystem || namespace != "" && namespace == s.namespace
}

// protected says whether the object is one that Belay never deletes.
func (s *Set) protected(o *Object) bool {
	if o.Kind == KindNamespace {
		return o.Name == metav1.NamespaceDefault || strings.HasPrefix(o.Name, "kube-") || o.Name == s.namespace
	}
	return s.namespace != "" && o.Namespace == s.namespace
}

// Finalizable says whether the object may carry a finalizer of Belay's. One on
// RBAC would delay revocation, on a ServiceAccount would not keep it working,
// and on a Pod would freeze its namespace's teardown.
func (s *Set) Finalizable(o *Object) bool {
	return !grantsAccess(o.Kind) && o.Kind != kindPod && !s.independent(o.Namespace) && !s.protected(o)
}
