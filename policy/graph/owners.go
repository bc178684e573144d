package graph

import (
	"cmp"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"belay.dev/belay/policy/object"
)

// NativeOwner is the object that the garbage collector takes a reference to mean.
func (g *Graph) NativeOwner(dependent *object.Object, reference metav1.OwnerReference) object.Mark {
	owner := object.Mark{Ref: object.Ref{Kind: object.ReferenceKind(reference), Name: reference.Name}, UID: reference.UID}
	if served, known := g.Kinds[owner.Kind]; served.Namespaced || !known {
		owner.Namespace = dependent.Namespace
	}
	return owner
}

// Owns says whether an object has an ownerReference to an owner.
func Owns(owner, dependent *object.Object) bool {
	return slices.ContainsFunc(dependent.OwnerReferences, func(r metav1.OwnerReference) bool { return r.UID == owner.UID })
}

// WaitsFor says whether the foreground deletion of an owner lasts until an object has gone.
func WaitsFor(owner, dependent *object.Object) bool {
	return slices.ContainsFunc(dependent.OwnerReferences, func(r metav1.OwnerReference) bool {
		return r.UID == owner.UID && ptr.Deref(r.BlockOwnerDeletion, false)
	})
}

// InForeground says that an object is being deleted, and waits for its dependents to go first. It is false for nil.
func InForeground(o *object.Object) bool {
	return o.Terminating() && o.HasFinalizer(metav1.FinalizerDeleteDependents)
}

// Collected says that the garbage collector is after an object: it has owners, and each has gone or is [InForeground].
func (g *Graph) Collected(o *object.Object) (bool, error) {
	var unread error
	for _, reference := range o.OwnerReferences {
		mark := g.NativeOwner(o, reference)
		if !g.located(mark.Ref) {
			return false, nil
		}
		owner, err := g.Find(mark)
		if owner != nil && !InForeground(owner) {
			return false, nil
		}
		unread = cmp.Or(unread, err)
	}
	return len(o.OwnerReferences) > 0 && unread == nil, unread
}
