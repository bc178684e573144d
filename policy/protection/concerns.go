package protection

import (
	"cmp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"belay.dev/belay/policy/graph"
	"belay.dev/belay/policy/object"
)

// Concern describes the objects of requests that Belay must be asked about. An empty field means any.
type Concern struct {
	Kind            schema.GroupKind
	Namespace, Name string
	// Namespaces, unless it is empty, confines the concern to those.
	Namespaces []string
	Labels     labels.Requirements
	// Swept says that only the deletes of the namespace controller and the garbage collector matter.
	Swept bool
	// OnlyWarns says that such a delete is never refused.
	OnlyWarns bool
}

func (c Concern) describes(o *object.Object) bool {
	named := cmp.Or(c.Name, o.Name) == o.Name && cmp.Or(c.Namespace, o.Namespace) == o.Namespace
	placed := len(c.Namespaces) == 0 || slices.Contains(c.Namespaces, o.Namespace)
	return c.Kind == o.Kind && named && placed && labels.NewSelector().Add(c.Labels...).Matches(labels.Set(o.Labels))
}

// Concerns lists the deletes that Belay must be asked about for a policy.
func (s *Set) Concerns(p *Policy) (concerns []Concern) {
	for _, e := range p.entries {
		for _, kind := range p.kindsUnder(e) {
			own := s.ownConcern(e, kind)
			concerns = append(append(concerns, own), s.containerConcerns(own)...)
		}
		if e.anyKind {
			concerns = append(concerns, Concern{Kind: object.KindNamespace}, Concern{Kind: object.KindDefinition})
		}
		if e.withSupport {
			concerns = append(concerns, s.supportConcerns(e.namespace.fixed())...)
		}
	}
	for _, kind := range p.Status.OwnerKinds {
		concerns = append(concerns, Concern{Kind: kind.GroupKind()})
	}
	return append(concerns, s.operatorConcerns(p)...)
}

// ChangeConcerns lists the objects that an update could take a policy's protection from, by their labels or their owners.
func (s *Set) ChangeConcerns(p *Policy) (concerns []Concern) {
	for _, e := range p.selecting() {
		for _, kind := range p.kindsUnder(e) {
			concerns = append(concerns, s.ownConcern(e, kind))
			switch kind {
			case object.KindVolume:
				concerns = append(concerns, Concern{Kind: object.KindClaim})
			case object.KindClaim:
				concerns = append(concerns, Concern{Kind: object.KindVolume})
			}
		}
		if requirements, _ := e.namespaces.Requirements(); len(requirements) > 0 {
			concerns = append(concerns, Concern{Kind: object.KindNamespace, Name: e.namespace.fixed(), Labels: requirements})
		}
	}
	return concerns
}

func (s *Set) ownConcern(e *entry, kind schema.GroupKind) Concern {
	requirements, _ := e.Selector.Requirements()
	own := Concern{Kind: kind, Name: e.name.fixed(), Labels: requirements}
	if s.kinds[kind].Namespaced {
		own.Namespace = e.namespace.fixed()
	}
	return own
}

// containerConcerns describes what the objects go with by their kind alone, and what empties them.
func (s *Set) containerConcerns(own Concern) (concerns []Concern) {
	switch {
	case own.Kind == object.KindClaim:
		concerns = []Concern{{Kind: object.KindNamespace, Name: own.Namespace}, {Kind: object.KindVolume}}
	case s.kinds[own.Kind].Namespaced:
		concerns = []Concern{{Kind: object.KindNamespace, Name: own.Namespace}}
	case own.Kind == object.KindVolume:
		concerns = []Concern{{Kind: object.KindClaim}, {Kind: object.KindNamespace}}
	case own.Kind == object.KindNamespace:
		concerns = []Concern{{Kind: object.KindClaim, Namespace: own.Name, OnlyWarns: true}}
	}
	// The group of a CRD always has a dot.
	if strings.Contains(own.Kind.Group, ".") {
		concerns = append(concerns, Concern{Kind: object.KindDefinition, Name: object.DefinitionOf(s.kinds, own.Kind).Name})
	}
	return concerns
}

// supportConcerns describes what a workload in a namespace, or in any, may run on.
func (s *Set) supportConcerns(namespace string) (concerns []Concern) {
	for _, kind := range slices.Concat(graph.SupportKinds, runningKinds) {
		support := Concern{Kind: kind, Swept: slices.Contains(runningKinds, kind)}
		if s.kinds[kind].Namespaced && kind.Group != object.RBACGroup {
			support.Namespace = namespace
		}
		concerns = append(concerns, support)
	}
	return concerns
}
