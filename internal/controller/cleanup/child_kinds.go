package cleanup

import (
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"belay.dev/belay/internal/inventory"
	"belay.dev/belay/policy/object"
	"belay.dev/belay/policy/ownership"
)

// policiesOver lists the enforcing policies under which an owner may have children.
func policiesOver(view *inventory.View, owner *object.Object) []*ownership.Policy {
	namespace := view.Cached(object.Mark{Ref: object.NamespaceRef(owner.Namespace)})
	// The labels of an owner that this process never saw are not known, so any policy may have covered it.
	neverSeen := owner.ResourceVersion == ""
	var policies []*ownership.Policy
	for _, p := range view.Set.Ownership.AsOwner(owner.Kind) {
		if p.Audit() {
			continue
		}
		if neverSeen || p.Admits(owner, namespace) {
			policies = append(policies, p)
		}
	}
	return policies
}

// childKinds lists the kinds in which an owner may have bound children.
func childKinds(view *inventory.View, owner *object.Object) []schema.GroupKind {
	var kinds []schema.GroupKind
	for _, p := range policiesOver(view, owner) {
		for _, kind := range p.ChildKinds {
			served := !errors.Is(view.Problem(kind), object.ErrNotServed)
			if served && view.Set.Ownership.InForce(kind) && !slices.Contains(kinds, kind) {
				kinds = append(kinds, kind)
			}
		}
	}
	return kinds
}

// listingProblem says why some of an owner's children may not be known, or is nil.
func listingProblem(view *inventory.View, owner *object.Object) error {
	for _, kind := range childKinds(view, owner) {
		if err := view.Problem(kind); err != nil {
			return fmt.Errorf("%s: %w", kind, err)
		}
	}
	return nil
}

// policiesWithUnlistedKinds names the policies under which an owner may have children that are not known.
func policiesWithUnlistedKinds(view *inventory.View, owner *object.Object) []string {
	unlisted := func(kind schema.GroupKind) bool {
		err := view.Problem(kind)
		return err != nil && !errors.Is(err, object.ErrNotServed)
	}
	var names []string
	for _, p := range policiesOver(view, owner) {
		if slices.ContainsFunc(p.ChildKinds, unlisted) {
			names = append(names, p.Name)
		}
	}
	return names
}
