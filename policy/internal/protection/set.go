package protection

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"belay.dev/belay/policy/internal/object"
	"belay.dev/belay/policy/internal/spec"
	"belay.dev/belay/policy/v1alpha1"
)

// Set is a cluster's ProtectionPolicies, compiled. It never changes, and is safe for concurrent use.
type Set struct {
	// Policies lists them by name, without those that are being deleted.
	Policies []*Policy

	kinds     object.Kinds
	namespace string
}

// NewSet compiles policies. One that is invalid stays in the set, with its errors.
func NewSet(policies []v1alpha1.ProtectionPolicy, kinds object.Kinds, belayNamespace string) Set {
	s := Set{kinds: kinds, namespace: belayNamespace}
	for i := range policies {
		if policies[i].DeletionTimestamp == nil {
			s.Policies = append(s.Policies, Compile(&policies[i]))
		}
	}
	slices.SortFunc(s.Policies, func(a, b *Policy) int { return strings.Compare(a.Name, b.Name) })
	return s
}

func (s *Set) valid() []*Policy {
	return slices.DeleteFunc(slices.Clone(s.Policies), func(p *Policy) bool { return len(p.Errors) > 0 })
}

// exempt says whether no policy protects the object: it is part of Belay, its protection is lifted, or it is already going.
func (s *Set) exempt(o *object.Object) bool {
	own := s.namespace != "" && (o.Namespace == s.namespace || o.Ref == object.NamespaceRef(s.namespace)) ||
		o.Kind == object.KindDefinition && strings.HasSuffix(o.Name, "."+v1alpha1.GroupVersion.Group) ||
		o.Namespace == "" && o.Labels[labelName] == "belay"
	return own || o.Labels[v1alpha1.LabelAllowDelete] == "true" || o.Terminating()
}

const labelName = "app.kubernetes.io/name"

// AddWatched adds the kinds that the policies' status is made from, with the keys that they read.
func (s *Set) AddWatched(watched object.KeysByKind) {
	for _, p := range s.valid() {
		var keys object.Keys
		keys.Labels.Add(v1alpha1.LabelAllowDelete)
		keys.Labels.Add(labelName)
		for i, e := range p.entries {
			keys.AddSelector(p.Spec.Objects[i].Selector)
			keys.AddSelector(p.Spec.Objects[i].NamespaceSelector)
			for _, from := range e.sources() {
				keys.Labels.Add(from.Label)
				keys.Annotations.Add(from.Annotation)
			}
		}
		for i := range p.dependents {
			keys.AddSelector(p.Spec.NeededBy.Kinds[i].Selector)
		}
		for _, kind := range append(p.WatchedKinds(), object.KindNamespace) {
			watched.Add(kind, keys)
		}
	}
}

func (e *entry) sources() []*source {
	return slices.DeleteFunc([]*source{e.name, e.namespace}, func(s *source) bool { return !s.varies() })
}

// Paths lists, in order, what the policies read from the bodies of objects of a kind.
func (s *Set) Paths(kind schema.GroupKind) []string {
	paths := supportPaths(kind)
	for _, p := range s.valid() {
		if slices.Contains(spec.KindsOf(p.dependents), kind) {
			for _, e := range p.entries {
				paths = append(paths, e.paths()...)
			}
		}
	}
	slices.Sort(paths)
	return slices.Compact(paths)
}

func (e *entry) paths() (paths []string) {
	for _, from := range e.sources() {
		if from.Path != "" {
			paths = append(paths, from.Path)
		}
	}
	return paths
}

// Concern describes deletes that a policy may have to refuse. An empty field means any.
type Concern struct {
	Kind            schema.GroupKind
	Namespace, Name string
	Labels          labels.Requirements
	// Swept says that only the deletes of the namespace controller and the garbage collector matter.
	Swept bool
}

// Concerns lists the deletes that Belay must be asked about for a policy.
func (s *Set) Concerns(p *Policy) (concerns []Concern) {
	for _, e := range p.entries {
		requirements, _ := e.Selector.Requirements()
		own := Concern{Kind: e.Kind, Name: e.name.fixed(), Labels: requirements}
		if s.kinds[e.Kind].Namespaced {
			own.Namespace = e.namespace.fixed()
			concerns = append(concerns, Concern{Kind: object.KindNamespace, Name: own.Namespace})
		}
		// The group of a CRD always has a dot.
		if concerns = append(concerns, own); strings.Contains(e.Kind.Group, ".") {
			concerns = append(concerns, Concern{Kind: object.KindDefinition, Name: object.DefinitionOf(s.kinds, e.Kind).Name})
		}
		for _, kind := range slices.Concat(supportKinds, runningKinds) {
			support := Concern{Kind: kind, Namespace: own.Namespace, Swept: slices.Contains(runningKinds, kind)}
			if kind.Group == object.RBACGroup {
				support.Namespace = ""
			}
			if e.withSupport {
				concerns = append(concerns, support)
			}
		}
	}
	for _, kind := range p.Status.OwnerKinds {
		concerns = append(concerns, Concern{Kind: kind.GroupKind()})
	}
	return concerns
}
