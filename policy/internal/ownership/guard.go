package ownership

import (
	"maps"
	"slices"

	"belay.dev/belay/policy/internal/object"
	"belay.dev/belay/policy/v1alpha1"
)

// Guard names what an update changes that takes the right to delete the object:
// a mark, keep, a label that a policy selects children by, or the binding. It is
// empty if the update changes none of them, or no enforcing policy cares.
func (s *Set) Guard(old, child *object.Object, c object.Cluster) string {
	var keys object.Keys
	concerned, references := false, false
	for _, p := range s.byChild[child.Kind] {
		if s.enforces(p) && (s.mayClaim(p, old, c) || s.mayClaim(p, child, c)) {
			concerned, references = true, references || p.references
			keys.Merge(p.guardedKeys())
			if child.Kind == object.KindNamespace {
				keys.AddSelector(p.Spec.Children.NamespaceSelector)
			}
		}
	}
	if !concerned {
		return ""
	}
	if key := changedKey(old.Annotations, child.Annotations, func(key string) bool {
		return keys.Annotations.Has(key) || object.IsDefaultMark(key) || key == v1alpha1.AnnotationKeep || key == v1alpha1.AnnotationHelmPolicy
	}); key != "" {
		return "annotation " + key
	}
	if key := changedKey(old.Labels, child.Labels, func(key string) bool { return keys.Labels.Has(key) }); key != "" {
		return "label " + key
	}
	if references && !object.SameReferences(old, child) {
		return "ownerReferences"
	}
	// The stamp webhook fails open, so a binding that differs from its answer was written around it.
	if binding, ok := child.Annotations[v1alpha1.AnnotationBindings]; binding != old.Annotations[v1alpha1.AnnotationBindings] && !child.Terminating() {
		issued, _ := s.Admit(old, child, c)
		stored, err := ReadBinding(old)
		careful := err != nil || !stored.issuedFor(old) && len(stored.Claims) > 0 ||
			slices.ContainsFunc(stored.Claims, func(claim Claim) bool { return claim.State == Kept || claim.State == Copied })
		if (ok || careful) && (err != nil || issued == child || issued.Annotations[v1alpha1.AnnotationBindings] != binding) {
			return "annotation " + v1alpha1.AnnotationBindings
		}
	}
	return ""
}

// mayClaim says whether the policy selects the object and finds a mark on it. Match is no part of that.
func (s *Set) mayClaim(p *Policy, o *object.Object, c object.Cluster) bool {
	if !s.findsMark(p, o) {
		return false
	}
	inside, err := (&childClaims{set: s, cluster: c, child: o}).inChildNamespaces(p)
	return inside || err != nil
}

func (s *Set) findsMark(p *Policy, o *object.Object) bool {
	if !p.selects(o) {
		return false
	}
	if _, ok, err := s.sourceMark(p, o); ok || err != nil {
		return true
	}
	return p.readsDefaultMark() && slices.ContainsFunc(slices.Collect(maps.Keys(o.Annotations)), object.IsDefaultMark) ||
		p.references && len(ofKind(referenceMarks(o), p.OwnerKind)) > 0
}

// changedKey returns the first watched key whose value or presence differs.
func changedKey(before, after map[string]string, watched func(string) bool) string {
	first := ""
	for _, pair := range [][2]map[string]string{{before, after}, {after, before}} {
		for key, value := range pair[0] {
			if other, ok := pair[1][key]; (!ok || other != value) && watched(key) && (first == "" || key < first) {
				first = key
			}
		}
	}
	return first
}
