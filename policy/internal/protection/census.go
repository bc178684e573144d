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

	"belay.dev/belay/policy/internal/object"
	"belay.dev/belay/policy/internal/ownership"
	"belay.dev/belay/policy/v1alpha1"
)

// Census works out a policy's status, with its lists in full and no conditions. With an error it has what could be found.
func (s *Set) Census(p *Policy, world World, now time.Time) (v1alpha1.ProtectionPolicyStatus, error) {
	e := &evaluation{set: s, world: world}
	var errs []error
	var protected []v1alpha1.ProtectedObject
	held, ownerKinds, visited := 0, map[schema.GroupKind]bool{}, map[types.UID]bool{}
	for _, kind := range p.objectKinds() {
		objects, err := e.list(kind, "")
		errs = append(errs, err)
		for _, o := range objects {
			listed, err := e.describe(p, o, now)
			if errs = append(errs, err); listed == nil {
				continue
			}
			if protected = append(protected, *listed); listed.Deadline != nil {
				held++
			}
			errs = append(errs, e.addOwnerKinds(o, ownerKinds, visited))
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
		UnresolvedCount: new(int32(len(unresolved))), Unresolved: unresolved,
	}
	for _, kind := range object.SortKinds(slices.Collect(maps.Keys(ownerKinds))) {
		status.OwnerKinds = append(status.OwnerKinds, v1alpha1.Kind{Group: kind.Group, Kind: kind.Kind})
	}
	return status, cmp.Or(append(errs, err)...)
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

// addOwnerKinds adds the kinds of all that could take an object along, other than its own Namespace and CRD.
func (e *evaluation) addOwnerKinds(o *object.Object, kinds map[schema.GroupKind]bool, visited map[types.UID]bool) error {
	if o == nil || visited[o.UID] {
		return nil
	}
	visited[o.UID] = true
	above, err := e.owners(o)
	for _, owner := range above {
		kinds[owner.Kind] = true
	}
	var refs []object.Ref
	if o.Namespace != "" {
		refs = append(refs, object.NamespaceRef(o.Namespace))
	}
	stored, _ := ownership.ReadBinding(o)
	for _, claim := range stored.Claims {
		if claim.State.Binds() {
			// The owner's namespace takes the owner along.
			kinds[claim.Owner.Kind], kinds[object.KindNamespace], refs = true, true, append(refs, claim.Owner)
		}
	}
	for _, ref := range refs {
		next, failed := e.get(ref)
		above, err = append(above, next), cmp.Or(err, failed)
	}
	for _, next := range above {
		err = cmp.Or(err, e.addOwnerKinds(next, kinds, visited))
	}
	return err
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
