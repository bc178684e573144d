package ownership

import (
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"belay.dev/belay/policy/expr"
	"belay.dev/belay/policy/object"
	"belay.dev/belay/policy/v1alpha1"
)

// Set is a cluster's OwnershipPolicies, compiled. It never changes, and is safe for concurrent use.
type Set struct {
	// Policies lists them by name, without those that are being deleted.
	Policies []*Policy

	kinds     object.Kinds
	namespace string
	// audit makes Audit policies count as enforcing.
	audit            bool
	byChild, byOwner map[schema.GroupKind][]*Policy
	spelt            map[string][]schema.GroupKind
	recorded         map[schema.GroupKind]bool
}

// NewSet compiles policies. One that is invalid stays in the set, with its errors.
// Previous, which may be nil, lends the policies that it has already compiled.
func NewSet(policies []v1alpha1.OwnershipPolicy, kinds object.Kinds, belayNamespace string, previous *Set) Set {
	s := Set{
		kinds: kinds, namespace: belayNamespace,
		byChild: map[schema.GroupKind][]*Policy{}, byOwner: map[schema.GroupKind][]*Policy{},
		spelt: map[string][]schema.GroupKind{}, recorded: map[schema.GroupKind]bool{},
	}
	for i := range policies {
		stored := &policies[i]
		for _, kind := range stored.Status.StampedKinds {
			s.recorded[kind.GroupKind()] = true
		}
		if stored.DeletionTimestamp == nil {
			s.Policies = append(s.Policies, previous.recompile(stored))
		}
	}
	slices.SortFunc(s.Policies, func(a, b *Policy) int { return strings.Compare(a.Name, b.Name) })
	for _, p := range s.Policies {
		s.byOwner[p.OwnerKind] = append(s.byOwner[p.OwnerKind], p)
		for _, kind := range p.ChildKinds {
			s.byChild[kind] = append(s.byChild[kind], p)
		}
	}
	for _, kind := range object.SortKinds(slices.AppendSeq(slices.Collect(maps.Keys(s.kinds)), maps.Keys(s.byOwner))) {
		for _, spelling := range slices.Compact(object.Spellings(s.kinds, kind)) {
			s.spelt[spelling] = append(s.spelt[spelling], kind)
		}
	}
	return s
}

func (s *Set) recompile(stored *v1alpha1.OwnershipPolicy) *Policy {
	if s != nil && stored.UID != "" {
		if p := s.Policy(stored.Name); p != nil && p.UID == stored.UID && p.Generation == stored.Generation {
			reused := *p
			reused.OwnershipPolicy = stored
			return &reused
		}
	}
	return Compile(stored)
}

// Policy returns the OwnershipPolicy of that name, or nil.
func (s *Set) Policy(name string) *Policy {
	i, ok := slices.BinarySearchFunc(s.Policies, name, func(p *Policy, name string) int { return strings.Compare(p.Name, name) })
	if !ok {
		return nil
	}
	return s.Policies[i]
}

// SamePolicies says whether two sets have the same versions of the same policies.
func (s *Set) SamePolicies(other *Set) bool {
	return slices.EqualFunc(s.Policies, other.Policies, func(a, b *Policy) bool { return a.UID == b.UID && a.Generation == b.Generation })
}

// hasChildKind says whether a policy of that name exists, and lists the kind among its children.
func (s *Set) hasChildKind(name string, kind schema.GroupKind) bool {
	p := s.Policy(name)
	return p != nil && slices.Contains(p.ChildKinds, kind)
}

// Audited returns the set as it would be with every policy enforcing and in
// force. Its decisions are for reports, and must never be carried out.
func (s *Set) Audited() Set {
	out := *s
	out.audit = true
	return out
}

func (s *Set) enforces(p *Policy) bool { return s.audit || !p.Audit() }

// ChildKinds lists the kinds of every policy's children.
func (s *Set) ChildKinds() []schema.GroupKind {
	return object.SortKinds(slices.Collect(maps.Keys(s.byChild)))
}

// AsChild lists the policies that name the kind among their children.
func (s *Set) AsChild(kind schema.GroupKind) []*Policy { return s.byChild[kind] }

// AsOwner lists the policies that name the kind as their owner.
func (s *Set) AsOwner(kind schema.GroupKind) []*Policy { return s.byOwner[kind] }

// InForce says whether objects of the kind may be stamped and deleted: a
// policy's status records it, so Belay may write it and will find the stamps again.
func (s *Set) InForce(kind schema.GroupKind) bool { return s.audit || s.recorded[kind] }

// exempt says whether the object is one that Belay never deletes.
func (s *Set) exempt(o *object.Object) bool {
	if o.Kind == object.KindNamespace {
		return o.Name == metav1.NamespaceDefault || strings.HasPrefix(o.Name, "kube-") || o.Name == s.namespace
	}
	return s.namespace != "" && o.Namespace == s.namespace
}

// Finalizable says whether the object may carry a finalizer of Belay's. One on
// RBAC would delay revocation, on a ServiceAccount would not keep it working,
// and on a Pod would freeze its namespace's teardown.
func (s *Set) Finalizable(o *object.Object) bool {
	return !object.GrantsAccess(o.Kind) && o.Kind != object.KindPod && !object.Independent(o.Namespace, s.namespace) && !s.exempt(o)
}

// AddWatched adds the kinds that the policies' decisions read, with the keys that they read.
func (s *Set) AddWatched(watched object.KeysByKind) {
	for kind := range s.recorded {
		watched.Add(kind, object.Keys{})
	}
	for _, p := range s.Policies {
		child, owner, namespace := p.guardedKeys(), expr.KeysOf(expr.Owner, p.expressions()...), expr.KeysOf(expr.Namespace, p.expressions()...)
		child.Merge(expr.KeysOf(expr.Child, p.expressions()...))
		owner.AddSelector(p.Spec.Owner.Selector)
		namespace.AddSelector(p.Spec.Children.NamespaceSelector)
		namespace.AddSelector(p.Spec.Owner.NamespaceSelector)
		if p.relatedMatch != nil {
			watched.Add(p.related.kind, expr.KeysOf(expr.Related, p.keepIf, p.relatedMatch))
		}
		watched.Add(p.OwnerKind, owner)
		watched.Add(object.KindNamespace, namespace)
		for _, kind := range p.ChildKinds {
			watched.Add(kind, child)
		}
	}
}

// atHome says whether the object is Belay's own namespace, or in it. The stamp webhook is never called there.
func (s *Set) atHome(o *object.Object) bool {
	return s.namespace != "" && (o.Namespace == s.namespace || o.Ref == object.NamespaceRef(s.namespace))
}
