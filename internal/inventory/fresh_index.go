package inventory

import (
	"cmp"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"belay.dev/belay/policy/object"
	"belay.dev/belay/policy/v1alpha1"
)

// FreshIndex is the index by which the guard weighs an update of one object. Where the cache shows nothing
// that depends on that object it asks the API server, since a child that was created a moment ago counts too.
type FreshIndex struct {
	*View
	Updated *object.Object
	// Err is the first failure to ask.
	Err error

	// inside has what the API server listed in the updated Namespace, which several policies may ask for.
	inside map[schema.GroupKind][]*object.Object
}

// Children implements ownership.Index.
func (f *FreshIndex) Children(owner *object.Object) []*object.Object {
	children := f.View.Children(owner)
	if len(children) > 0 || owner.UID != f.Updated.UID {
		return children
	}
	bound := metav1.ListOptions{LabelSelector: v1alpha1.LabelOwnerPrefix + string(owner.UID)}
	asked := map[schema.GroupKind]bool{}
	for _, p := range f.Set.Ownership.AsOwner(owner.Kind) {
		for _, kind := range p.ChildKinds {
			if asked[kind] || p.Audit() || f.Problem(kind) != nil {
				continue
			}
			asked[kind] = true
			_, err := f.inv.api.Each(f.ctx, f.Set.Kinds()[kind].Resource, "", bound, func(m *metav1.ObjectMeta) {
				children = append(children, object.NewObject(kind, m))
			})
			f.Err = cmp.Or(f.Err, err)
		}
	}
	return children
}

// InNamespace implements ownership.Index.
func (f *FreshIndex) InNamespace(name string, kind schema.GroupKind) []*object.Object {
	cached := f.View.InNamespace(name, kind)
	mayBeChildren := len(f.Set.Ownership.AsChild(kind)) > 0 && f.Problem(kind) == nil && f.Set.Kinds()[kind].Namespaced
	if !mayBeChildren || f.Updated.Ref != object.NamespaceRef(name) || slices.ContainsFunc(cached, f.Set.Ownership.Concerns) {
		return cached
	}
	if _, asked := f.inside[kind]; !asked {
		listed, err := f.Live().List(kind, name)
		if f.inside == nil {
			f.inside = map[schema.GroupKind][]*object.Object{}
		}
		f.inside[kind] = slices.DeleteFunc(listed, func(o *object.Object) bool { return !f.Set.Ownership.Concerns(o) })
		f.Err = cmp.Or(f.Err, err)
	}
	return append(cached, f.inside[kind]...)
}
