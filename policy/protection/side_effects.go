package protection

import (
	"slices"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"belay.dev/belay/policy/graph"
	"belay.dev/belay/policy/object"
)

// RegistrationKinds are those whose objects have the API server call a Service.
var RegistrationKinds = []schema.GroupKind{graph.KindValidatingWebhook, graph.KindMutatingWebhook, graph.KindAPIService}

// sideEffectKinds are watched, so that a delete with no side effect costs no request.
var sideEffectKinds = append([]schema.GroupKind{object.KindClaim}, RegistrationKinds...)

// ProtectsOperators says whether some policy has spec.operators, in either mode.
func (s *Set) ProtectsOperators() bool {
	return slices.ContainsFunc(s.Policies, (*Policy).ProtectsOperators)
}

// WarnsOfSideEffects says whether a delete in a namespace gets a warning if it destroys data indirectly, or takes a webhook's server.
// That is so wherever a policy protects operators. The namespace is nil for a cluster-scoped object, or if it isn't known.
func (s *Set) WarnsOfSideEffects(namespace *object.Object) bool {
	return slices.ContainsFunc(s.Policies, func(p *Policy) bool {
		if !p.ProtectsOperators() {
			return false
		}
		return p.operators.namespaces.Empty() || (namespace != nil && p.operators.namespaces.Matches(labels.Set(namespace.Labels)))
	})
}
