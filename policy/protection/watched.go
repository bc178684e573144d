package protection

import (
	"slices"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"belay.dev/belay/policy/graph"
	"belay.dev/belay/policy/object"
	"belay.dev/belay/policy/spec"
	"belay.dev/belay/policy/v1alpha1"
)

// AddWatched adds the kinds that the policies' status is made from, with the keys that they read.
func (s *Set) AddWatched(watched object.KeysByKind) {
	for _, p := range s.valid() {
		for _, kind := range p.wholeKinds() {
			watched.Add(kind, p.read)
		}
		for _, e := range p.entries {
			selected := p.read
			selected.OnlyWith = e.requiredLabel()
			for _, kind := range p.kindsUnder(e) {
				watched.Add(kind, selected)
			}
		}
	}
}

// wholeKinds lists the kinds of which a policy reads objects that it doesn't select.
func (p *Policy) wholeKinds() []schema.GroupKind {
	kinds := slices.Concat(spec.KindsOf(p.dependents), groupKinds(p.Status.OwnerKinds), []schema.GroupKind{object.KindNamespace, object.KindDefinition})
	if p.operators != nil {
		kinds = append(kinds, sideEffectKinds...)
	}
	return kinds
}

// requiredLabel has a label that every object which the entry selects must have, or is empty. It spares
// Belay a copy of each Secret of the cluster. A claim and its volume are looked up from each other, so all of those count.
func (e *entry) requiredLabel() (label object.KeySet) {
	if e.withSupport || e.Kind == object.KindClaim || e.Kind == object.KindVolume {
		return label
	}
	requirements, _ := e.Selector.Requirements()
	i := slices.IndexFunc(requirements, func(r labels.Requirement) bool { return !r.Matches(labels.Set{}) })
	if i >= 0 {
		label.Add(requirements[i].Key())
	}
	return label
}

// ReadsOnly says whether the policies read no label or annotation but those.
func (s *Set) ReadsOnly(kept object.Keys) bool {
	return !slices.ContainsFunc(s.Policies, func(p *Policy) bool { return len(p.Errors) == 0 && !kept.Covers(p.read) })
}

// keys lists the labels and annotations that a valid policy reads.
func (p *Policy) keys() object.Keys {
	keys := graph.Keys()
	keys.Labels.Add(v1alpha1.LabelAllowDelete)
	keys.Labels.Add(labelName)
	for i, e := range p.entries {
		keys.AddSelector(p.Spec.Objects[i].Selector)
		keys.AddSelector(p.Spec.Objects[i].NamespaceSelector)
		for _, from := range e.sources() {
			keys.Labels.Add(from.Label)
			keys.Annotations.Add(from.Annotation)
		}
	}
	if p.operators != nil {
		keys.AddSelector(p.Spec.Operators.Selector)
		keys.AddSelector(p.Spec.Operators.NamespaceSelector)
	}
	for i := range p.dependents {
		keys.AddSelector(p.Spec.NeededBy.Kinds[i].Selector)
	}
	return keys
}
