package policykind

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/policy"
	"belay.dev/belay/policy/protection"
	"belay.dev/belay/policy/v1alpha1"
)

// Protection describes ProtectionPolicy. It only reads, so it needs no rights of its own.
var Protection = &Kind{
	Name:     "ProtectionPolicy",
	Resource: v1alpha1.GroupVersion.WithResource("protectionpolicies"),
	New:      func() client.Object { return &v1alpha1.ProtectionPolicy{} },
	NewList:  func() client.ObjectList { return &v1alpha1.ProtectionPolicyList{} },
	Validate: func(p client.Object) field.ErrorList {
		return protection.Compile(p.(*v1alpha1.ProtectionPolicy)).Errors
	},
	Status: func(p client.Object) (*int64, *[]metav1.Condition) {
		status := &p.(*v1alpha1.ProtectionPolicy).Status
		return &status.ObservedGeneration, &status.Conditions
	},
	Add: func(in *policy.Input, p client.Object) {
		in.Protection = append(in.Protection, *p.(*v1alpha1.ProtectionPolicy))
	},
	Stored: func(in policy.Input) []client.Object { return pointers(in.Protection) },
	Compiled: func(set *policy.Set) []Policy {
		var policies []Policy
		for _, p := range set.Protection.Policies {
			policies = append(policies, Policy{Object: p.ProtectionPolicy, Errors: p.Errors, Audit: p.Audit(), Named: p.NamedKinds(), Watched: p.WatchedKinds()})
		}
		return policies
	},
}
