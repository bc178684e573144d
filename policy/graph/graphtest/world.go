// Package graphtest is a cluster in memory, for table tests of pure decisions.
package graphtest

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"belay.dev/belay/policy/graph"
	"belay.dev/belay/policy/object"
	"belay.dev/belay/policy/ownership"
	"belay.dev/belay/policy/v1alpha1"
)

// Custom kinds. A Tenant is cluster-scoped.
var (
	Database      = schema.GroupKind{Group: "example.com", Kind: "Database"}
	Topic         = schema.GroupKind{Group: "example.com", Kind: "Topic"}
	Tenant        = schema.GroupKind{Group: "example.com", Kind: "Tenant"}
	Kustomization = schema.GroupKind{Group: "kustomize.toolkit.fluxcd.io", Kind: "Kustomization"}
	Application   = schema.GroupKind{Group: "argoproj.io", Kind: "Application"}
)

// ErrDown is the error of every question about a failing kind.
var ErrDown = errors.New("the API server doesn't answer")

// Now is when everything happens.
var Now = time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)

// World is a graph.World, a graph.Index and a graph.Operators.
type World struct {
	Kinds     object.Kinds
	Ownership ownership.Set
	Objects   []*object.Object
	// Failing has the kinds that can't be read.
	Failing map[schema.GroupKind]bool
	// Finalizers has the operator behind each finalizer, and Supports the support of each workload.
	Finalizers map[string]graph.Operator
	Supports   map[*object.Object][]*object.Object

	bodies map[types.UID]object.Content
}

// New returns an empty world, with an OwnershipPolicy in force for each spec, which is in YAML's flow style.
func New(ownershipSpecs ...string) *World {
	w := &World{
		Kinds: object.Kinds{}, Failing: map[schema.GroupKind]bool{}, bodies: map[types.UID]object.Content{},
		Finalizers: map[string]graph.Operator{}, Supports: map[*object.Object][]*object.Object{},
	}
	w.serve(false, object.KindNamespace, object.KindDefinition, object.KindVolume, object.KindClusterRole, object.KindClusterRoleBinding, graph.KindValidatingWebhook, Tenant)
	w.serve(true, object.KindSecret, object.KindConfigMap, object.KindClaim, object.KindService, object.KindServiceAccount, object.KindRole, object.KindRoleBinding,
		object.KindPod, object.KindReplicaSet, object.KindDeployment, object.KindNetworkPolicy, Database, Topic, Kustomization, Application, graph.KindHelmRelease)

	policies := make([]v1alpha1.OwnershipPolicy, len(ownershipSpecs))
	for i, spec := range ownershipSpecs {
		p := &policies[i]
		p.Name, p.Spec = fmt.Sprint("p", i), Decode[v1alpha1.OwnershipPolicySpec](spec)
		p.Status.StampedKinds = append(slices.Clone(p.Spec.Children.Kinds), v1alpha1.Kind{Group: p.Spec.Owner.Group, Kind: p.Spec.Owner.Kind})
	}
	w.Ownership = ownership.NewSet(policies, w.Kinds, "belay-system", nil)
	return w
}

func (w *World) serve(namespaced bool, kinds ...schema.GroupKind) {
	for _, kind := range kinds {
		w.Kinds[kind] = object.Served{Resource: object.Resource(nil, kind).WithVersion("v1"), Namespaced: namespaced, Deletable: true}
	}
}

// Decode reads YAML that is known to be valid.
func Decode[T any](text string) (into T) {
	if err := yaml.UnmarshalStrict([]byte(text), &into); err != nil {
		panic(fmt.Sprintf("%s: %v", text, err))
	}
	return into
}

// Graph returns a graph of the world as it is now.
func (w *World) Graph() *graph.Graph {
	return &graph.Graph{World: w, Kinds: w.Kinds, Ownership: &w.Ownership, Operators: w, Now: Now}
}

// Add makes an object named [NAMESPACE/]NAME, and its Namespace and its CRD if need be. Its marks are bound, as by Belay's webhook.
func (w *World) Add(kind schema.GroupKind, name string, edits ...Edit) *object.Object {
	o := &object.Object{
		Ref: object.Ref{Kind: kind, Name: name}, Created: Now.Add(-time.Hour),
		Labels: map[string]string{}, Annotations: map[string]string{},
	}
	if namespace, name, namespaced := strings.Cut(name, "/"); namespaced {
		o.Namespace, o.Name = namespace, name
		w.Namespace(namespace)
	}
	if slices.Contains([]schema.GroupKind{Database, Topic, Tenant}, kind) {
		w.CRD(kind)
	}
	o.UID = types.UID(fmt.Sprintf("00000000-0000-4000-8000-%012d", len(w.Objects)))
	body := object.Content{}
	for _, edit := range edits {
		edit(o, body)
	}
	o, _ = w.Ownership.Admit(nil, o, w)
	w.Objects, w.bodies[o.UID] = append(w.Objects, o), body
	for _, mark := range w.Ownership.Marks(o) {
		if owner := w.Cached(mark); owner != nil {
			*owner = *owner.WithFinalizer(v1alpha1.FinalizerCascade, true)
		}
	}
	return o
}

// Namespace returns the Namespace of that name, which it makes if need be.
func (w *World) Namespace(name string) *object.Object { return w.ensure(object.NamespaceRef(name)) }

// CRD returns a kind's CustomResourceDefinition, which it makes if need be.
func (w *World) CRD(kind schema.GroupKind) *object.Object {
	return w.ensure(object.DefinitionOf(w.Kinds, kind))
}

func (w *World) ensure(ref object.Ref) *object.Object {
	if o := w.Cached(object.Mark{Ref: ref}); o != nil {
		return o
	}
	return w.Add(ref.Kind, ref.Name)
}

// Volume makes a volume that is bound to a claim.
func (w *World) Volume(claim *object.Object, reclaimPolicy string, edits ...Edit) *object.Object {
	name := "of-" + claim.Namespace + "-" + claim.Name
	w.bodies[claim.UID]["spec"] = object.Content{"volumeName": name}
	spec := Body(`{spec: {persistentVolumeReclaimPolicy: %s, claimRef: {namespace: %s, name: %s, uid: %s}}}`, reclaimPolicy, claim.Namespace, claim.Name, claim.UID)
	return w.Add(object.KindVolume, name, append(edits, spec)...)
}

// Edit shapes a new object.
type Edit func(o *object.Object, body object.Content)

// OwnedBy adds ownerReferences.
func OwnedBy(owners ...*object.Object) Edit {
	return func(o *object.Object, _ object.Content) {
		for _, owner := range owners {
			apiVersion := owner.Kind.WithVersion("v1").GroupVersion().String()
			o.OwnerReferences = append(o.OwnerReferences, metav1.OwnerReference{APIVersion: apiVersion, Kind: owner.Kind.Kind, Name: owner.Name, UID: owner.UID})
		}
	}
}

// ChildOf adds the default mark.
func ChildOf(owners ...*object.Object) Edit {
	var marks []string
	for _, owner := range owners {
		marks = append(marks, owner.String())
	}
	return Annotated(v1alpha1.AnnotationOwner, strings.Join(marks, ","))
}

// Annotated adds an annotation.
func Annotated(key, value string) Edit {
	return func(o *object.Object, _ object.Content) { o.Annotations[key] = value }
}

// Labelled adds a label.
func Labelled(key, value string) Edit {
	return func(o *object.Object, _ object.Content) { o.Labels[key] = value }
}

// Finalized adds a finalizer.
func Finalized(name string) Edit {
	return func(o *object.Object, body object.Content) {
		o.Finalizers, body["metadata"] = append(o.Finalizers, name), object.Content{"finalizers": []any{name}}
	}
}

// Body adds top-level fields, in YAML.
func Body(format string, args ...any) Edit {
	return func(_ *object.Object, body object.Content) {
		for key, value := range Decode[object.Content](fmt.Sprintf(format, args...)) {
			body[key] = value
		}
	}
}
