package graph

import (
	"context"
	"errors"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"belay.dev/belay/internal/kube"
	"belay.dev/belay/policy"
)

// scope is every object, of every kind, in one namespace or in the cluster.
type scope struct {
	byUID       map[types.UID]*policy.Object
	byNamespace map[string][]*policy.Object
	// referring and claimed index objects by the UIDs in their ownerReferences and in their bindings.
	referring, claimed map[types.UID][]*policy.Object
	// finalized keeps the managed fields of the objects that have finalizers, which tell who set those.
	finalized map[types.UID]*kube.Object
	failures  []kube.Failure
}

// scopeOf lists the first namespace that is asked for alone, since most owners
// and their children share one. After that, one list of the whole cluster is cheaper than many.
func (g *Graph) scopeOf(ctx context.Context, namespace string) *scope {
	if s := g.scopes[namespace]; s != nil {
		return s
	}
	if len(g.scopes) == 0 || namespace == "" {
		return g.list(ctx, namespace)
	}
	whole := g.scopeOf(ctx, "")
	if slices.ContainsFunc(whole.failures, func(f kube.Failure) bool { return f.Kind.Namespaced && apierrors.IsForbidden(f.Err) }) {
		// The user may have rights in that namespace which they lack across the cluster.
		return g.list(ctx, namespace)
	}
	return whole
}

func (g *Graph) list(ctx context.Context, namespace string) *scope {
	s := &scope{
		byUID: map[types.UID]*policy.Object{}, byNamespace: map[string][]*policy.Object{},
		referring: map[types.UID][]*policy.Object{}, claimed: map[types.UID][]*policy.Object{},
		finalized: map[types.UID]*kube.Object{},
	}
	g.client.NoteUndiscovered()
	// Events are many, and own nothing.
	kinds := slices.DeleteFunc(g.client.Kinds(), func(k kube.Kind) bool { return k.GroupKind == schema.GroupKind{Kind: "Event"} })
	var objects []*kube.Object
	objects, s.failures = g.client.List(ctx, kube.Query{Namespace: namespace, Kinds: kinds, Keep: func(o *kube.Object) bool {
		if len(o.Finalizers) == 0 {
			o.ManagedFields = nil
		}
		delete(o.Annotations, corev1.LastAppliedConfigAnnotation)
		return true
	}})
	for _, listed := range objects {
		// A copy lets the rest of what was listed be freed.
		o := new(listed.Object)
		s.byUID[o.UID], s.byNamespace[o.Namespace] = o, append(s.byNamespace[o.Namespace], o)
		if len(o.Finalizers) > 0 {
			s.finalized[o.UID] = listed
		}
		for _, owner := range o.OwnerReferences {
			s.referring[owner.UID] = append(s.referring[owner.UID], o)
		}
		stored, _ := policy.ReadBinding(o)
		for _, claim := range stored.Claims {
			s.claimed[claim.UID] = append(s.claimed[claim.UID], o)
		}
	}
	g.scopes[namespace] = s
	return s
}

// Dependents lists the objects that Kubernetes' garbage collector takes to be an owner's.
func (g *Graph) Dependents(ctx context.Context, owner *policy.Object) []*policy.Object {
	return slices.DeleteFunc(slices.Clone(g.scopeOf(ctx, owner.Namespace).referring[owner.UID]), func(o *policy.Object) bool {
		return owner.Namespace != "" && o.Namespace != owner.Namespace
	})
}

// Claimants lists the objects that name an owner or are bound to it. Without the
// right to read policies, it falls back on the bindings near the owner.
func (g *Graph) Claimants(ctx context.Context, owner *policy.Object) []*policy.Object {
	children := g.Children(owner)
	for _, o := range g.scopeOf(ctx, owner.Namespace).claimed[owner.UID] {
		if g.Problem(o.Kind) != nil {
			children = append(children, o)
		}
	}
	return Sorted(children)
}

// Finalized lists every object in the cluster that has a finalizer.
func (g *Graph) Finalized(ctx context.Context) []*kube.Object {
	return slices.SortedFunc(maps.Values(g.scopeOf(ctx, "").finalized), func(a, b *kube.Object) int { return a.Ref().Compare(b.Ref()) })
}

// Detailed gives an object in the form that package why examines. Only one that has finalizers gets its managed fields.
func (g *Graph) Detailed(ctx context.Context, o *policy.Object) *kube.Object {
	if len(o.Finalizers) > 0 {
		if listed := g.scopeOf(ctx, o.Namespace).finalized[o.UID]; listed != nil {
			return listed
		}
	}
	detailed := &kube.Object{Object: *o}
	if kind, served := g.client.Kind(o.Kind); served {
		detailed.Kind, detailed.Version = kind, kind.Versions[0]
	}
	return detailed
}

// Survey lists a namespace's contents.
func (g *Graph) Survey(ctx context.Context, namespace string) policy.Survey {
	s := g.scopeOf(ctx, namespace)
	return policy.Survey{Objects: s.byNamespace[namespace], Blind: Blind(g.client, s.failures)}
}

// Blind picks the failures that the service would meet too. It leaves out those that
// come of the user's rights, since the service has its own.
func Blind(c *kube.Reader, failures []kube.Failure) []policy.BlindSpot {
	var blind []policy.BlindSpot
	for _, f := range failures {
		if f.Kind.Namespaced && !apierrors.IsForbidden(f.Err) {
			blind = append(blind, policy.BlindSpot{Kind: f.Kind.GroupKind, Err: f.Err})
		}
	}
	for _, gv := range c.Undiscovered() {
		blind = append(blind, policy.BlindSpot{Kind: schema.GroupKind{Group: gv.Group}, Err: errors.New(kube.DownAPI(gv).Reason)})
	}
	return blind
}

// Instances lists the objects that a CRD defines.
func (g *Graph) Instances(ctx context.Context, definition *policy.Object) []*policy.Object {
	kind, err := g.client.Resolve(definition.Name)
	if err != nil {
		g.client.Note(definition.Name, err)
		return nil
	}
	listed, _ := g.client.List(ctx, kube.Query{Kinds: []kube.Kind{kind}})
	objects := make([]*policy.Object, len(listed))
	for i, o := range listed {
		objects[i] = &o.Object
	}
	return objects
}

// Referent is the object that the garbage collector takes a reference to mean.
func (g *Graph) Referent(dependent *policy.Object, reference metav1.OwnerReference) policy.Ref {
	ref := policy.Ref{Kind: schema.FromAPIVersionAndKind(reference.APIVersion, reference.Kind).GroupKind(), Name: reference.Name}
	if kind, served := g.client.Kind(ref.Kind); !served || kind.Namespaced {
		ref.Namespace = dependent.Namespace
	}
	return ref
}
