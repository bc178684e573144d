package protection

import (
	"slices"
	"strings"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	flowcontrolv1 "k8s.io/api/flowcontrol/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"belay.dev/belay/policy/object"
	"belay.dev/belay/policy/ownership"
	"belay.dev/belay/policy/spec"
	"belay.dev/belay/policy/v1alpha1"
)

// Set is a cluster's ProtectionPolicies, compiled. It never changes, and is safe for concurrent use.
type Set struct {
	// Policies lists them by name, without those that are being deleted.
	Policies []*Policy

	ownership *ownership.Set
	kinds     object.Kinds
	namespace string
}

// NewSet compiles policies. One that is invalid stays in the set, with its errors.
func NewSet(policies []v1alpha1.ProtectionPolicy, owners *ownership.Set, kinds object.Kinds, belayNamespace string) Set {
	s := Set{ownership: owners, kinds: kinds, namespace: belayNamespace}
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

// enforcing lists the valid policies that are not in Audit mode.
func (s *Set) enforcing() []*Policy { return slices.DeleteFunc(s.valid(), (*Policy).Audit) }

// exempt says whether no policy protects the object: it is part of Belay, its protection is lifted, or it is already going.
func (s *Set) exempt(o *object.Object) bool {
	return s.partOfBelay(o) || Lifted(o) || o.Terminating()
}

func (s *Set) partOfBelay(o *object.Object) bool {
	inOwnNamespace := s.namespace != "" && namespaceOf(o) == s.namespace
	ownDefinition := o.Kind == object.KindDefinition && strings.HasSuffix(o.Name, "."+v1alpha1.GroupVersion.Group)
	installed := o.Namespace == "" && slices.Contains(installedGroups, o.Kind.Group) && o.Labels[labelName] == "belay"
	return inOwnNamespace || ownDefinition || installed
}

const labelName = "app.kubernetes.io/name"

// installedGroups have the cluster-scoped objects of Belay's chart. On a Namespace or a volume, Belay's label must not lift protection.
var installedGroups = []string{object.RBACGroup, admissionregistrationv1.GroupName, flowcontrolv1.GroupName}

func (e *entry) sources() []*source {
	return slices.DeleteFunc([]*source{e.name, e.namespace}, func(s *source) bool { return !s.varies() })
}

// Paths lists, in order, what the policies read from the bodies of objects of a kind.
func (s *Set) Paths(kind schema.GroupKind) []string {
	var paths []string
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
