package ownership

import (
	"cmp"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/labels"

	"belay.dev/belay/policy/expr"
	"belay.dev/belay/policy/object"
	"belay.dev/belay/policy/v1alpha1"
)

// Guard names what an update changes that decides whether Belay deletes the object
// itself. It is empty if the update changes nothing of the sort, or no enforcing
// policy cares. The cluster's Content must tell the old object from the new.
func (s *Set) Guard(old, child *object.Object, c object.Cluster) string {
	// A terminating child's fate is settled, and its operator must be able to finish with it.
	if old.Terminating() {
		return ""
	}
	// A claim under a policy in Audit mode keeps a child, so that policy's keys count too.
	concerned := slices.DeleteFunc(slices.Clone(s.byChild[child.Kind]), func(p *Policy) bool { return !s.mayClaim(p, old, c) && !s.mayClaim(p, child, c) })
	if !slices.ContainsFunc(concerned, s.enforces) {
		return ""
	}
	for _, p := range concerned {
		if changed := cmp.Or(changedMark(p, old, child), changedInput(p.childInputs(child.Kind), old, child)); changed != "" {
			return changed
		}
	}
	if s.forgesBinding(old, child, c) {
		return "annotation " + v1alpha1.AnnotationBindings
	}
	for _, p := range concerned {
		if s.enforces(p) && s.changesResult(p, p.expressions(), expr.Child, old, child, old, c) {
			return changedAnything(old, child)
		}
	}
	return ""
}

// GuardUnselected names a mark that an update changes under a policy that would
// select the child, if only the child's namespace had other labels.
func (s *Set) GuardUnselected(old, child *object.Object, c object.Cluster) string {
	if child.Namespace == "" || old.Terminating() {
		return ""
	}
	for _, p := range s.byChild[child.Kind] {
		if s.enforces(p) && (s.findsMark(p, old) || s.findsMark(p, child)) && couldSelect(p.childNamespaces, child.Namespace) {
			if changed := changedMark(p, old, child); changed != "" && !s.mayClaim(p, old, c) && !s.mayClaim(p, child, c) {
				return changed
			}
		}
	}
	return ""
}

// couldSelect says whether a selector can match the namespace of that name. Nobody can change the label that holds the name.
func couldSelect(selector labels.Selector, namespace string) bool {
	requirements, _ := selector.Requirements()
	return !slices.ContainsFunc(requirements, func(r labels.Requirement) bool {
		return r.Key() == corev1.LabelMetadataName && !r.Matches(labels.Set{r.Key(): namespace})
	})
}

// forgesBinding says whether an update changes the binding to anything but what Belay
// would issue. The stamp webhook fails open, so such a binding was written around it.
func (s *Set) forgesBinding(old, child *object.Object, c object.Cluster) bool {
	binding, ok := child.Annotations[v1alpha1.AnnotationBindings]
	if binding == old.Annotations[v1alpha1.AnnotationBindings] {
		return false
	}
	// A copy follows its source's binding, and stays a copy.
	if CarriesCopy(old) && CarriesCopy(child) && slices.Equal(s.copiedIn(old, c), s.copiedIn(child, c)) {
		return false
	}
	issued, _ := s.Admit(old, child, c)
	stored, err := ReadBinding(old)
	// A dropped binding is issued again, unless it was all that said that the child stays.
	irreplaceable := err != nil || !stored.issuedFor(old) && len(stored.Claims) > 0 ||
		slices.ContainsFunc(stored.Claims, func(claim Claim) bool { return claim.State == Kept || claim.State == Copied })
	return (ok || irreplaceable) && (err != nil || issued == child || issued.Annotations[v1alpha1.AnnotationBindings] != binding)
}

// copiedIn lists the marks of an object that the binding of another, which it carries, shows to be copies.
func (s *Set) copiedIn(o *object.Object, c object.Cluster) (marks []object.Mark) {
	cc, _ := s.gather(o, c)
	foreign, _ := ReadBinding(o)
	copied := copiedMarks(foreign)
	for _, cs := range cc.states {
		if copied.has(cs.mark) {
			marks = append(marks, cs.mark)
		}
	}
	slices.SortFunc(marks, func(a, b object.Mark) int { return cmp.Compare(a.String(), b.String()) })
	return marks
}

// mayClaim says whether the policy selects the object and finds a mark on it.
// It leaves match out, which may read fields that the guard doesn't cover.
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

// changedMark names a change to what makes the object a policy's child.
func changedMark(p *Policy, old, now *object.Object) string {
	if key := changedKey(old.Annotations, now.Annotations, object.IsDefaultMark); key != "" {
		return "annotation " + key
	}
	if p.references && !object.SameReferences(old, now) {
		return "ownerReferences"
	}
	return changedInput(expr.Inputs{Keys: p.markKeys()}, old, now)
}

// changedInput names a change to one of the inputs that are known by name.
func changedInput(in expr.Inputs, old, now *object.Object) string {
	if key := changedKey(old.Annotations, now.Annotations, in.Keys.Annotations.Has); key != "" {
		return "annotation " + key
	}
	if key := changedKey(old.Labels, now.Labels, in.Keys.Labels.Has); key != "" {
		return "label " + key
	}
	if in.References && !equality.Semantic.DeepEqual(old.OwnerReferences, now.OwnerReferences) {
		return "ownerReferences"
	}
	return ""
}

// changedAnything names a change to any label, annotation or reference.
func changedAnything(old, now *object.Object) string {
	every := object.KeySet{All: true}
	// A label comes first, since kubectl apply changes an annotation along with anything else.
	return cmp.Or(changedInput(expr.Inputs{Keys: object.Keys{Labels: every}}, old, now), changedInput(expr.Inputs{Keys: object.Keys{Annotations: every}, References: true}, old, now))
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
