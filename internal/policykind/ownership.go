package policykind

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/policy"
	"belay.dev/belay/policy/ownership"
	"belay.dev/belay/policy/v1alpha1"
)

// Ownership describes OwnershipPolicy.
var Ownership = &Kind{
	Name:     "OwnershipPolicy",
	Resource: v1alpha1.GroupVersion.WithResource("ownershippolicies"),
	New:      func() client.Object { return &v1alpha1.OwnershipPolicy{} },
	NewList:  func() client.ObjectList { return &v1alpha1.OwnershipPolicyList{} },
	Validate: func(p client.Object) field.ErrorList { return ownership.Compile(p.(*v1alpha1.OwnershipPolicy)).Errors },
	Status: func(p client.Object) (*int64, *[]metav1.Condition) {
		status := &p.(*v1alpha1.OwnershipPolicy).Status
		return &status.ObservedGeneration, &status.Conditions
	},
	Add: func(in *policy.Input, p client.Object) {
		in.Ownership = append(in.Ownership, *p.(*v1alpha1.OwnershipPolicy))
	},
	Stored: func(in policy.Input) []client.Object { return pointers(in.Ownership) },
	Compiled: func(set *policy.Set) []Policy {
		var policies []Policy
		for _, p := range set.Ownership.Policies {
			described := Policy{Object: p.OwnershipPolicy, Errors: p.Errors, Warnings: ownershipWarnings(set, p), Audit: p.Audit(), Named: p.Kinds(), Watched: p.Kinds()}
			for _, kind := range p.Kinds() {
				described.Rights = append(described.Rights, set.Ownership.Rights(p, kind)...)
			}
			policies = append(policies, described)
		}
		return policies
	},
}

func ownershipWarnings(set *policy.Set, p *ownership.Policy) []string {
	owner := p.Spec.Owner
	served, known := set.Kinds()[p.OwnerKind]
	if owner.From == nil || owner.From.Namespace == nil || owner.NamespaceSelector != nil || known && !served.Namespaced {
		return nil
	}
	return []string{"spec.owner.from.namespace says where the owner lives, but without spec.owner.namespaceSelector only an owner " +
		"in the child's own namespace is bound; set spec.owner.namespaceSelector, to {} for every namespace"}
}
