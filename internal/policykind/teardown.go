package policykind

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/policy"
	"belay.dev/belay/policy/teardown"
	"belay.dev/belay/policy/v1alpha1"
)

// Teardown describes TeardownPolicy.
var Teardown = &Kind{
	Name:     "TeardownPolicy",
	Resource: v1alpha1.GroupVersion.WithResource("teardownpolicies"),
	New:      func() client.Object { return &v1alpha1.TeardownPolicy{} },
	NewList:  func() client.ObjectList { return &v1alpha1.TeardownPolicyList{} },
	Validate: func(p client.Object) field.ErrorList { return teardown.Compile(p.(*v1alpha1.TeardownPolicy)).Errors },
	Status: func(p client.Object) (*int64, *[]metav1.Condition) {
		status := &p.(*v1alpha1.TeardownPolicy).Status
		return &status.ObservedGeneration, &status.Conditions
	},
	Add: func(in *policy.Input, p client.Object) {
		in.Teardown = append(in.Teardown, *p.(*v1alpha1.TeardownPolicy))
	},
	Stored: func(in policy.Input) []client.Object { return pointers(in.Teardown) },
	Compiled: func(set *policy.Set) []Policy {
		var policies []Policy
		for _, p := range set.Teardown.Policies {
			policies = append(policies, Policy{
				Object: p.TeardownPolicy, Errors: p.Errors, Audit: p.Audit(),
				Named: slices.Concat(p.HeldKinds(), p.AwaitedKinds()), Rights: set.Teardown.Rights(p),
			})
		}
		return policies
	},
}
