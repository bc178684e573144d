package v1alpha1

import (
	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// TeardownPolicy holds RBAC, or whatever else it lists, in a terminating namespace or
// in a Helm release that is being uninstalled, until the finalizers that need it have cleared.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,shortName=tpol,categories=belay
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="Mode",type=string,JSONPath=`.spec.mode`
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Held",type=integer,JSONPath=`.status.heldCount`
// +kubebuilder:printcolumn:name="Timeout",type=string,JSONPath=`.spec.timeout`
// +kubebuilder:printcolumn:name="Scope",type=string,JSONPath=`.spec.scope`
// +kubebuilder:printcolumn:name="Message",type=string,priority=1,JSONPath=`.status.conditions[?(@.type=="Ready")].message`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
type TeardownPolicy struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// Spec says what is held, where, and until when. Every field is optional.
	// +optional
	// +kubebuilder:default={}
	Spec TeardownPolicySpec `json:"spec"`
	// Status says whether the policy is in force, and what it holds now.
	// +optional
	Status TeardownPolicyStatus `json:"status,omitzero"`
}

// TeardownPolicyList is a list of TeardownPolicy.
// +kubebuilder:object:root=true
type TeardownPolicyList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []TeardownPolicy `json:"items"`
}

// TeardownScope says whose removal a TeardownPolicy puts in order.
// +kubebuilder:validation:Enum=Namespace;HelmRelease
type TeardownScope string

// The scopes.
const (
	ScopeNamespace   TeardownScope = "Namespace"
	ScopeHelmRelease TeardownScope = "HelmRelease"
)

// TeardownPolicySpec says what is held, where, and until when.
type TeardownPolicySpec struct {
	// Scope is Namespace, for the deletion of a namespace, or HelmRelease, for the
	// uninstall of a Helm release, whose cluster-scoped objects count too.
	// +optional
	// +kubebuilder:default=Namespace
	Scope TeardownScope `json:"scope,omitempty"`

	// Mode is Enforce, or Audit: report what would be held in status and events,
	// and hold nothing.
	// +optional
	// +kubebuilder:default=Enforce
	Mode Mode `json:"mode,omitempty"`

	// NamespaceSelector selects the namespaces, or the Helm releases by their namespace.
	// Belay's own is never held, and neither is the namespace kube-system.
	// +optional
	NamespaceSelector *metav1.LabelSelector `json:"namespaceSelector,omitempty"`

	// Hold lists what stays until the dependents have gone. With neither this nor HoldNeeded, that is every
	// Role, RoleBinding and ServiceAccount. In a namespace, holding Pods holds NetworkPolicies too.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=64
	Hold []Hold `json:"hold,omitempty"`

	// HoldNeeded holds what each dependent needs, beside what Hold lists: the operator behind
	// its finalizer, whatever that operator runs on, and the objects that its spec names.
	// +optional
	HoldNeeded bool `json:"holdNeeded,omitempty"`

	// WaitFor says which finalizers make an object a dependent.
	// +optional
	// +kubebuilder:default={}
	WaitFor WaitFor `json:"waitFor,omitzero"`

	// Timeout is how long after the deletion or the uninstall began the hold ends in any case.
	// +optional
	// +kubebuilder:default="1h"
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:XValidation:rule="duration(self) > duration('0s')",message="must be a duration above zero, such as 90s or 1h"
	Timeout *metav1.Duration `json:"timeout,omitempty"`

	// FailurePolicy says what happens to namespace deletions while Belay is down.
	// Fail: they wait. Ignore: they go on unprotected, as a Helm uninstall always does.
	// +optional
	// +kubebuilder:default=Fail
	// +kubebuilder:validation:Enum=Fail;Ignore
	FailurePolicy admissionregistrationv1.FailurePolicyType `json:"failurePolicy,omitempty"`
}

// Hold selects objects that stay until the dependents have gone.
type Hold struct {
	Kind `json:",inline"`

	// Selector selects objects of the kind by their labels. Absent, all are held.
	// +optional
	Selector *metav1.LabelSelector `json:"selector,omitempty"`
}

// Awaited selects objects whose finalizers a teardown waits for.
type Awaited struct {
	Kind `json:",inline"`

	// Selector selects objects of the kind by their labels. Absent, all count.
	// +optional
	Selector *metav1.LabelSelector `json:"selector,omitempty"`
}

// WaitFor says which finalizers make an object a dependent.
type WaitFor struct {
	// Kinds lists the kinds of dependents. The default is every kind.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=64
	Kinds []Awaited `json:"kinds,omitempty"`

	// Finalizers lists the awaited finalizers as globs, in which * matches a slash too.
	// +optional
	// +listType=atomic
	// +kubebuilder:default={"*"}
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=64
	// +kubebuilder:validation:items:MinLength=1
	// +kubebuilder:validation:items:MaxLength=317
	Finalizers []string `json:"finalizers,omitempty"`

	// ExceptFinalizers lists, as globs, finalizers that are not awaited.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=64
	// +kubebuilder:validation:items:MinLength=1
	// +kubebuilder:validation:items:MaxLength=317
	ExceptFinalizers []string `json:"exceptFinalizers,omitempty"`
}

// TeardownPolicyStatus says whether a policy is in force, and what it holds now.
type TeardownPolicyStatus struct {
	// ObservedGeneration is the generation that this status describes.
	// +optional
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`

	// Conditions has Ready: the policy is in force, and Degraded: one of Belay's writes is refused.
	// +optional
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`

	// HeldCount is the number of namespaces or Helm releases held now, or in Audit mode, that would be.
	// +optional
	HeldCount *int32 `json:"heldCount,omitempty"`

	// Held lists the 50 oldest of them.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=50
	Held []HeldNamespace `json:"held,omitempty"`
}

// HeldNamespace is a terminating namespace that waits for its dependents, or a Helm release in a namespace that does.
type HeldNamespace struct {
	// Name is the namespace's name.
	Name string `json:"name"`
	// HelmRelease is the name of the Helm release, under a policy of that scope.
	// +optional
	HelmRelease string `json:"helmRelease,omitempty"`
	// Deferred is no longer set.
	// +optional
	Deferred int32 `json:"deferred,omitempty"`
	// Since is when its deletion began.
	Since metav1.Time `json:"since"`
	// Deadline is when it is released in any case.
	Deadline metav1.Time `json:"deadline"`
	// Dependents is the number of objects that it waits for.
	Dependents int32 `json:"dependents"`
	// Awaiting names the first of them with their finalizers, and any kind that can't be listed.
	Awaiting string `json:"awaiting"`
}
