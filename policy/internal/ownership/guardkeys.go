package ownership

import (
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"belay.dev/belay/policy/internal/object"
	"belay.dev/belay/policy/internal/spec"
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
	// Keys are guarded on every child, and NamespaceKeys also on a child that is a Namespace.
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
