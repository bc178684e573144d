package world

import (
	"context"
	"errors"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"belay.dev/belay/internal/kube"
	"belay.dev/belay/policy/object"
	"belay.dev/belay/policy/ownership"
	"belay.dev/belay/policy/teardown"
)

// scope is every object, of every kind, in one namespace or in the cluster.
type scope struct {
	byUID       map[types.UID]*object.Object
	byRef       map[object.Ref]*object.Object
	byKind      map[schema.GroupKind][]*object.Object
	byNamespace map[string][]*object.Object
	// referring and claimed index objects by the UIDs in their ownerReferences and in their bindings.
	referring, claimed map[types.UID][]*object.Object
	// finalized keeps the managed fields of the objects that have finalizers, which tell who set those.
	finalized map[types.UID]*kube.Object
	failures  []kube.Failure
}

// scopeOf lists the first namespace that is asked for alone, since most owners
// and their children share one. After that, one list of the whole cluster is cheaper than many.
func (w *World) scopeOf(ctx context.Context, namespace string) *scope {
	if s := w.scopes[namespace]; s != nil {
		return s
	}
	if len(w.scopes) == 0 || namespace == "" {
		return w.list(ctx, namespace)
	}
	whole := w.scopeOf(ctx, "")
	if slices.ContainsFunc(whole.failures, func(f kube.Failure) bool { return f.Kind.Namespaced && apierrors.IsForbidden(f.Err) }) {
		// The user may have rights in that namespace which they lack across the cluster.
		return w.list(ctx, namespace)
	}
	return whole
}

func (w *World) list(ctx context.Context, namespace string) *scope {
	s := &scope{
		byUID: map[types.UID]*object.Object{}, byNamespace: map[string][]*object.Object{},
		byRef: map[object.Ref]*object.Object{}, byKind: map[schema.GroupKind][]*object.Object{},
		referring: map[types.UID][]*object.Object{}, claimed: map[types.UID][]*object.Object{},
		finalized: map[types.UID]*kube.Object{},
	}
	w.client.NoteUndiscovered()
	kinds := slices.DeleteFunc(w.client.Kinds(), func(k kube.Kind) bool { return !isListed(k) })
	var objects []*kube.Object
	objects, s.failures = w.client.List(ctx, kube.Query{Namespace: namespace, Kinds: kinds, Keep: func(o *kube.Object) bool {
		if len(o.Finalizers) == 0 {
			o.ManagedFields = nil
		}
		delete(o.Annotations, corev1.LastAppliedConfigAnnotation)
		return true
	}})
	for i, listed := range objects {
		// A copy lets the rest of what was listed be freed.
		o := new(listed.Object)
		objects[i] = nil
		s.byUID[o.UID], s.byNamespace[o.Namespace] = o, append(s.byNamespace[o.Namespace], o)
		s.byRef[o.Ref], s.byKind[o.Kind] = o, append(s.byKind[o.Kind], o)
		if len(o.Finalizers) > 0 {
			s.finalized[o.UID] = listed
		}
		for _, owner := range o.OwnerReferences {
			s.referring[owner.UID] = append(s.referring[owner.UID], o)
		}
		stored, _ := ownership.ReadBinding(o)
		for _, claim := range stored.Claims {
			s.claimed[claim.UID] = append(s.claimed[claim.UID], o)
		}
	}
	w.scopes[namespace] = s
	return s
}

// covering returns a scope that has every object of a kind in a namespace, or nil if none has been listed.
func (w *World) covering(kind schema.GroupKind, namespace string) *scope {
	served, known := w.client.Kind(kind)
	if !known || !isListed(served) {
		return nil
	}
	for _, s := range []*scope{w.scopes[namespace], w.scopes[""]} {
		if s != nil && !slices.ContainsFunc(s.failures, func(f kube.Failure) bool { return f.Kind.GroupKind == kind }) {
			return s
		}
	}
	return nil
}

// isListed leaves out events, which are many and own nothing, and the kinds that can't be deleted.
func isListed(kind kube.Kind) bool {
	return kind.GroupKind != schema.GroupKind{Kind: "Event"} && kind.Supports("list") && kind.Supports("delete")
}

// claimants lists the objects that name an owner or are bound to it. Without the
// right to read policies, it falls back on the bindings near the owner.
func (w *World) claimants(ctx context.Context, owner *object.Object) []*object.Object {
	children := w.Children(owner)
	for _, o := range w.scopeOf(ctx, owner.Namespace).claimed[owner.UID] {
		if w.Problem(o.Kind) != nil {
			children = append(children, o)
		}
	}
	return Sorted(children)
}

// Everything lists every object in the cluster, in order.
func (w *World) Everything(ctx context.Context) []*object.Object {
	return Sorted(slices.Collect(maps.Values(w.scopeOf(ctx, "").byUID)))
}

// Detailed gives an object in the form that package diagnose examines. Only one that has finalizers gets its managed fields.
func (w *World) Detailed(ctx context.Context, o *object.Object) *kube.Object {
	if len(o.Finalizers) > 0 {
		if listed := w.scopeOf(ctx, o.Namespace).finalized[o.UID]; listed != nil {
			return listed
		}
	}
	detailed := &kube.Object{Object: *o}
	if kind, served := w.client.Kind(o.Kind); served {
		detailed.Kind, detailed.Version = kind, kind.Versions[0]
	}
	return detailed
}

// Survey lists a namespace's contents.
func (w *World) Survey(ctx context.Context, namespace string) teardown.Survey {
	s := w.scopeOf(ctx, namespace)
	return teardown.Survey{Objects: s.byNamespace[namespace], Blind: Blind(w.client, s.failures)}
}

// Blind picks the failures that the service would meet too. It leaves out those that
// come of the user's rights, since the service has its own.
func Blind(c *kube.Reader, failures []kube.Failure) []teardown.BlindSpot {
	var blind []teardown.BlindSpot
	for _, f := range failures {
		if f.Kind.Namespaced && !apierrors.IsForbidden(f.Err) {
			blind = append(blind, teardown.BlindSpot{Kind: f.Kind.GroupKind, Err: f.Err})
		}
	}
	for _, gv := range c.Undiscovered() {
		blind = append(blind, teardown.BlindSpot{Kind: schema.GroupKind{Group: gv.Group}, Err: errors.New(kube.DownAPI(gv).Reason)})
	}
	return blind
}

// instances lists the objects that a CRD defines.
func (w *World) instances(ctx context.Context, definition *object.Object) []*object.Object {
	kind, err := w.client.Resolve(definition.Name)
	if err != nil {
		w.client.Note(definition.Name, err)
		return nil
	}
	listed, _ := w.client.List(ctx, kube.Query{Kinds: []kube.Kind{kind}})
	objects := make([]*object.Object, len(listed))
	for i, o := range listed {
		objects[i] = &o.Object
	}
	return objects
}
