package protection

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"belay.dev/belay/policy/graph"
	"belay.dev/belay/policy/object"
	"belay.dev/belay/policy/v1alpha1"
)

// Census works out a policy's status, with its lists in full and no conditions. With an error it has what could be found.
func (s *Set) Census(p *Policy, world World, now time.Time) (v1alpha1.ProtectionPolicyStatus, error) {
	e := s.evaluate(world, now, "")
	var errs []error
	var protected []v1alpha1.ProtectedObject
	held, ownerKinds, visited := 0, map[schema.GroupKind]bool{}, map[types.UID]bool{}
	objects, selectedKinds, err := e.everyCandidate(p)
	errs = append(errs, err)
	for _, o := range objects {
		listed, err := e.describe(p, o, now)
		errs = append(errs, err)
		if listed == nil {
			continue
		}
		protected = append(protected, *listed)
		if listed.Deadline != nil {
			held++
		}
		errs = append(errs, e.addOwnerKinds(o, ownerKinds, visited))
	}
	forOperators, err := e.describeOperators(p, now, ownerKinds)
	learned, failed := e.operatorsStatus(p)
	errs = append(errs, err, failed)
	for _, listed := range forOperators {
		if slices.ContainsFunc(protected, func(other v1alpha1.ProtectedObject) bool { return other.UID == listed.UID }) {
			continue
		}
		protected = append(protected, listed)
		if listed.Deadline != nil {
			held++
		}
	}
	slices.SortFunc(protected, func(a, b v1alpha1.ProtectedObject) int {
		switch {
		case a.Deadline != nil && b.Deadline == nil:
			return -1
		case a.Deadline == nil && b.Deadline != nil:
			return 1
		}
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Kind.Kind, b.Kind.Kind), cmp.Compare(a.Name, b.Name))
	})
	unresolved, err := e.unresolved(p)
	status := v1alpha1.ProtectionPolicyStatus{
		ProtectedCount: new(int32(len(protected))), HeldCount: new(int32(held)), Protected: protected,
		UnresolvedCount: new(int32(len(unresolved))), Unresolved: unresolved, Operators: learned,
	}
	status.OwnerKinds, status.SelectedKinds = writtenKinds(slices.Collect(maps.Keys(ownerKinds))), writtenKinds(selectedKinds)
	return status, cmp.Or(append(errs, err)...)
}

func writtenKinds(kinds []schema.GroupKind) (written []v1alpha1.Kind) {
	for _, kind := range object.SortKinds(kinds) {
		written = append(written, v1alpha1.Kind{Group: kind.Group, Kind: kind.Kind})
	}
	return written
}

// everyCandidate lists, once each, the objects that a policy may protect. Under a spec that
// has no status yet it searches every kind, and returns those in which it found something.
func (e *evaluation) everyCandidate(p *Policy) (objects []*object.Object, selectedKinds []schema.GroupKind, err error) {
	if p.Status.ProtectedCount == nil || p.Status.ObservedGeneration != p.Generation {
		// A kind that can't be listed now must not keep the policy from protecting the rest. Its watch finds it later.
		objects, _ = e.selected(p, e.set.SelectableKinds(), "")
	}
	for _, o := range objects {
		selectedKinds = append(selectedKinds, o.Kind)
	}
	for _, kind := range p.objectKinds() {
		listed, failed := e.selectable(kind, "")
		objects, err = append(objects, listed...), cmp.Or(err, failed)
	}
	support, failed := e.support(p)

	seen := map[types.UID]bool{}
	return slices.DeleteFunc(append(objects, support...), func(o *object.Object) bool {
		repeated := seen[o.UID]
		seen[o.UID] = true
		return repeated
	}), selectedKinds, cmp.Or(err, failed)
}

// describe is nil for an object that the policy doesn't protect now.
func (e *evaluation) describe(p *Policy, o *object.Object, now time.Time) (*v1alpha1.ProtectedObject, error) {
	if !p.mayProtect(o) {
		return nil, nil
	}
	n, err := e.need(p, o)
	if n == nil {
		return nil, err
	}
	listed := &v1alpha1.ProtectedObject{
		Kind: v1alpha1.Kind{Group: o.Kind.Group, Kind: o.Kind.Kind}, Namespace: o.Namespace, Name: o.Name, UID: o.UID,
		Reason: n.Reason(func(*object.Object) bool { return true }),
	}
	if o.Namespace == "" {
		return listed, n.Blind
	}
	if ns, _ := e.get(object.NamespaceRef(o.Namespace)); ns.Terminating() {
		if n, err := e.held(p, o, ns, now); n == nil {
			return nil, err
		}
		listed.HeldSince, listed.Deadline = new(metav1.NewTime(ns.Deleted)), new(metav1.NewTime(ns.Deleted.Add(p.timeout).Truncate(time.Second)))
	}
	return listed, n.Blind
}

// addOwnerKinds adds the kinds of all that could take an object along. It leaves out
// the object's own Namespace and CRD, whose deletes the policy's spec already concerns.
func (e *evaluation) addOwnerKinds(o *object.Object, kinds map[schema.GroupKind]bool, visited map[types.UID]bool) error {
	own := []object.Ref{object.NamespaceRef(o.Namespace), object.DefinitionOf(e.set.kinds, o.Kind)}
	return e.graph.Above(o, visited, func(_ *object.Object, edge graph.Edge) {
		isContainer := edge.Relation == graph.InNamespace || edge.Relation == graph.OfDefinition
		if !isContainer || !slices.Contains(own, edge.To.Ref) {
			kinds[edge.To.Kind] = true
		}
	})
}

// unresolved names, in order, the dependents that lack something which the policy reads.
func (e *evaluation) unresolved(p *Policy) (lines []string, err error) {
	lacking := map[types.UID]string{}
	for _, en := range p.entries {
		in, failed := e.index(p, indexKey{entry: en})
		err = cmp.Or(err, failed)
		for dependent, what := range in.unresolved {
			lacking[dependent.UID] = cmp.Or(lacking[dependent.UID], fmt.Sprintf("%s lacks %s", dependent.Ref, what))
		}
	}
	return slices.Sorted(maps.Values(lacking)), err
}
