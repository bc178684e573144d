package policykind

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/policy"
	"belay.dev/belay/policy/object"
	"belay.dev/belay/policy/recovery"
	"belay.dev/belay/policy/v1alpha1"
)

// Recovery describes RecoveryPolicy. Its controller has watches of its own, so the inventory needs none.
var Recovery = &Kind{
	Name:     "RecoveryPolicy",
	Resource: v1alpha1.GroupVersion.WithResource("recoverypolicies"),
	New:      func() client.Object { return &v1alpha1.RecoveryPolicy{} },
	NewList:  func() client.ObjectList { return &v1alpha1.RecoveryPolicyList{} },
	Validate: func(p client.Object) field.ErrorList { return recovery.Compile(p.(*v1alpha1.RecoveryPolicy)).Errors },
	Status: func(p client.Object) (*int64, *[]metav1.Condition) {
		status := &p.(*v1alpha1.RecoveryPolicy).Status
		return &status.ObservedGeneration, &status.Conditions
	},
	Add: func(in *policy.Input, p client.Object) {
		in.Recovery = append(in.Recovery, *p.(*v1alpha1.RecoveryPolicy))
	},
	Stored: func(in policy.Input) []client.Object { return pointers(in.Recovery) },
	Compiled: func(set *policy.Set) []Policy {
		var policies []Policy
		for _, p := range set.Recovery.Policies {
			policies = append(policies, Policy{
				Object: p.RecoveryPolicy, Errors: p.Errors, Audit: p.Audit(),
				Named: []schema.GroupKind{object.KindVolume, object.KindClaim}, Rights: recovery.Rights(),
			})
		}
		return policies
	},
}
