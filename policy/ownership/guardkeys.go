package ownership

import (
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"belay.dev/belay/policy/expr"
	"belay.dev/belay/policy/object"
	"belay.dev/belay/policy/spec"
	"belay.dev/belay/policy/v1alpha1"
)

// markKeys are the keys that make an object this policy's child, beside the default mark.
func (p *Policy) markKeys() object.Keys {
	var keys object.Keys
	keys.AddSelector(p.Spec.Children.Selector)
	keys.Merge(spec.KeysOf(p.uid, p.named.name, p.named.namespace))
	return keys
}

// guardedKeys adds the keys that choose the object by which keepIf spares a child.
func (p *Policy) guardedKeys() object.Keys {
	keys := p.markKeys()
	keys.Merge(spec.KeysOf(p.related.name, p.related.namespace))
	return keys
}

// childInputs are what the policy's decisions read on a child of that kind, beside its marks.
func (p *Policy) childInputs(kind schema.GroupKind) expr.Inputs {
	in := expr.InputsOf(expr.Child, p.expressions()...)
	in.Keys.Merge(p.guardedKeys())
	in.Keys.Annotations.Add(v1alpha1.AnnotationKeep)
	in.Keys.Annotations.Add(v1alpha1.AnnotationHelmPolicy)
	if kind == object.KindNamespace {
		in.Keys.AddSelector(p.Spec.Children.NamespaceSelector)
	}
	return in
}

// GuardedKind describes the updates of one kind that the guard must see, for its matchConditions.
type GuardedKind struct {
	Kind schema.GroupKind
	// Marks recognise the objects of the kind that are children, on which AsChild is guarded.
	Marks   []Marks
	AsChild expr.Inputs
	// Owner says that the kind owns children.
	Owner bool
	// Selectors choose the owners or namespaces whose keys are read. A related object has an empty one.
	Selectors []labels.Requirements
	// Others is what is read of the kind to decide about other objects.
	Others expr.Inputs
}

// Guarded describes, in order, every kind of which the guard covers something.
func (s *Set) Guarded() []GuardedKind {
	byKind := map[schema.GroupKind]*GuardedKind{}
	of := func(kind schema.GroupKind) *GuardedKind {
		if byKind[kind] == nil {
			byKind[kind] = &GuardedKind{Kind: kind}
		}
		return byKind[kind]
	}
	for _, enforced := range s.Enforced() {
		g := of(enforced.Kind)
		g.Marks = enforced.Policies
		for _, p := range s.byChild[g.Kind] {
			in := p.childInputs(g.Kind)
			in.References, in.Computed = in.References || p.references, in.Computed && s.enforces(p)
			g.AsChild.Merge(in)
		}
	}
	reads := func(kind schema.GroupKind, selector labels.Selector, in expr.Inputs) {
		if requirements, _ := selector.Requirements(); len(requirements) > 0 || !in.Empty() {
			of(kind).Selectors = append(of(kind).Selectors, requirements)
			of(kind).Others.Merge(in)
		}
	}
	for _, p := range s.Policies {
		if s.guards(p) {
			of(p.OwnerKind).Owner = true
			reads(p.OwnerKind, p.owners, expr.InputsOf(expr.Owner, p.expressions()...))
			reads(object.KindNamespace, p.childNamespaces, expr.InputsOf(expr.Namespace, p.expressions()...))
			reads(object.KindNamespace, p.ownerNamespaces, expr.Inputs{})
			reads(p.related.kind, labels.Everything(), expr.InputsOf(expr.Related, p.keepIf, p.relatedMatch))
		}
	}
	var kinds []GuardedKind
	for _, kind := range object.SortKinds(slices.Collect(maps.Keys(byKind))) {
		kinds = append(kinds, *byKind[kind])
	}
	return kinds
}

// KindMarks describes how the children of one kind are recognised, for the webhooks' matchConditions.
type KindMarks struct {
	Kind     schema.GroupKind
	Policies []Marks
}

// Marks describes how one enforcing policy recognises its children.
type Marks struct {
	Policy   string
	Selector labels.Requirements
	// DefaultMark says that the policy reads belay.dev/owner.
	DefaultMark bool
	// ReferenceKind is the owner's kind if ownerReferences are marks, and otherwise empty.
	ReferenceKind string
	// Sources give the owner's UID or name.
	Sources []*spec.Source
	// A change to Keys has a child stamped again, and so has one to NamespaceKeys if the child is a Namespace.
	Keys, NamespaceKeys object.Keys
}

// Enforced describes the kinds of children that are in force under an enforcing policy.
func (s *Set) Enforced() []KindMarks {
	var kinds []KindMarks
	for _, kind := range s.ChildKinds() {
		described := KindMarks{Kind: kind}
		for _, p := range s.byChild[kind] {
			if s.enforces(p) {
				described.Policies = append(described.Policies, p.marks())
			}
		}
		if len(described.Policies) > 0 && s.InForce(kind) {
			kinds = append(kinds, described)
		}
	}
	return kinds
}

func (p *Policy) marks() Marks {
	m := Marks{Policy: p.Name, DefaultMark: p.readsDefaultMark(), Sources: []*spec.Source{p.uid, p.named.name}, Keys: p.guardedKeys()}
	m.Selector, _ = p.children.Requirements()
	m.NamespaceKeys.AddSelector(p.Spec.Children.NamespaceSelector)
	if p.references {
		m.ReferenceKind = p.OwnerKind.Kind
	}
	return m
}
