// Package v1alpha1 holds Belay's API: the policy kinds, and the labels,
// annotations and finalizers that it reads and writes.
//
// +kubebuilder:object:generate=true
// +groupName=belay.dev
package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// GroupVersion is the API group and version of every policy kind.
var GroupVersion = schema.GroupVersion{Group: "belay.dev", Version: "v1alpha1"}

// AddToScheme registers every kind of this package.
func AddToScheme(s *runtime.Scheme) error {
	s.AddKnownTypes(GroupVersion,
		&OwnershipPolicy{}, &OwnershipPolicyList{},
		&TeardownPolicy{}, &TeardownPolicyList{},
		&ProtectionPolicy{}, &ProtectionPolicyList{},
		&RecoveryPolicy{}, &RecoveryPolicyList{},
	)
	metav1.AddToGroupVersion(s, GroupVersion)
	return nil
}
