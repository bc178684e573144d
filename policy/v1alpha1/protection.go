package v1alpha1

import (
	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// Labels that users write for a ProtectionPolicy.
const (
	// LabelAllowDelete, set to "true" on an object, lets it be deleted in spite of every ProtectionPolicy.
	LabelAllowDelete = "belay.dev/allow-delete"
	// LabelProtect, set to "true", "True" or "TRUE", is what the ready-made policy protect-labelled.yaml selects.
	LabelProtect = "belay.dev/protect"
)

// The types of the cause in the details of a refusal.
const (
	// CauseAlwaysProtected says that only an override lets the delete pass.
	CauseAlwaysProtected metav1.CauseType = "AlwaysProtected"
	// CauseStillNeeded says that the delete passes once other objects have gone.
	CauseStillNeeded metav1.CauseType = "StillNeeded"
)

// AnyKind, as both the group and the kind in a ProtectionPolicy's objects, stands for every kind.
const AnyKind = "*"

// ProtectionPolicy refuses the deletion of objects, always or while others
// need them, and of anything that would take them along.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,shortName=ppol,categories=belay
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="Mode",type=string,JSONPath=`.spec.mode`
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Protected",type=integer,JSONPath=`.status.protectedCount`
// +kubebuilder:printcolumn:name="Held",type=integer,JSONPath=`.status.heldCount`
// +kubebuilder:printcolumn:name="Unresolved",type=integer,JSONPath=`.status.unresolvedCount`
// +kubebuilder:printcolumn:name="Attributed",type=integer,JSONPath=`.status.operators.attributedCount`
// +kubebuilder:printcolumn:name="Unattributed",type=integer,JSONPath=`.status.operators.unattributedCount`
// +kubebuilder:printcolumn:name="Operators",type=string,priority=1,JSONPath=`.status.operators.summary`
// +kubebuilder:printcolumn:name="Message",type=string,priority=1,JSONPath=`.status.conditions[?(@.type=="Ready")].message`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
type ProtectionPolicy struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// Spec says what may not be deleted, and for how long.
	// +required
	Spec ProtectionPolicySpec `json:"spec"`
	// Status says whether the policy is in force, and what it protects now.
	// +optional
	Status ProtectionPolicyStatus `json:"status,omitzero"`
}

// ProtectionPolicyList is a list of ProtectionPolicy.
// +kubebuilder:object:root=true
type ProtectionPolicyList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []ProtectionPolicy `json:"items"`
}

// ProtectionPolicySpec says what may not be deleted, and for how long.
// +kubebuilder:validation:XValidation:rule="has(self.objects) || has(self.operators)",message="set objects, operators or both"
type ProtectionPolicySpec struct {
	// Operators protects each operator while objects carry its finalizers: its workload, what that runs on,
	// and the CRDs of those objects. Belay learns who is behind each finalizer, and says so in the status.
	// +optional
	Operators *Operators `json:"operators,omitempty"`

	// Objects lists what may not be deleted. It may be left out if operators is set.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=64
	Objects []Protect `json:"objects,omitempty"`

	// NeededBy selects the dependents. The objects are protected while one of
	// them exists. Absent, the objects are always protected.
	// +optional
	NeededBy *NeededBy `json:"neededBy,omitempty"`

	// Message is added to each refusal, such as whom to ask.
	// +optional
	// +kubebuilder:validation:MaxLength=256
	Message string `json:"message,omitempty"`

	// Override names who may lift the protection, by setting belay.dev/allow-delete or by removing a
	// label that protects. They need the right to delete the object too. Absent, that right is enough.
	// +optional
	Override *Override `json:"override,omitempty"`

	// Mode is Enforce, or Audit: warn about a delete, and let it go.
	// +optional
	// +kubebuilder:default=Enforce
	Mode Mode `json:"mode,omitempty"`

	// FailurePolicy says what happens to the deletes that the policy concerns
	// while Belay is down. Ignore: they pass. Fail: they are refused, except in kube-system.
	// +optional
	// +kubebuilder:default=Ignore
	// +kubebuilder:validation:Enum=Fail;Ignore
	FailurePolicy admissionregistrationv1.FailurePolicyType `json:"failurePolicy,omitempty"`

	// Timeout is how long a needed object is held while its namespace, or an owner that
	// is deleted in the foreground, waits for it. Any other refusal has no timeout.
	// +optional
	// +kubebuilder:default="1h"
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:XValidation:rule="duration(self) > duration('0s')",message="must be a duration above zero, such as 90s or 1h"
	Timeout *metav1.Duration `json:"timeout,omitempty"`
}

// Override names the users and groups that may lift a policy's protection.
type Override struct {
	// Users lists usernames, such as system:serviceaccount:ops:cleaner.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=64
	// +kubebuilder:validation:items:MinLength=1
	// +kubebuilder:validation:items:MaxLength=512
	Users []string `json:"users,omitempty"`

	// Groups lists groups.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=64
	// +kubebuilder:validation:items:MinLength=1
	// +kubebuilder:validation:items:MaxLength=512
	Groups []string `json:"groups,omitempty"`
}

// Protect selects objects of one kind that may not be deleted. With "*" as
// both group and kind, it selects those of every kind that have some label.
type Protect struct {
	Kind `json:",inline"`

	// Name is the object's name: fixed, or read from each dependent. Absent,
	// every object that the selectors match is protected.
	// +optional
	Name *DependentSource `json:"name,omitempty"`

	// Namespace is the object's namespace: fixed, or read from each dependent.
	// Absent with a name, or missing beside a name in a dependent, it is the dependent's own.
	// +optional
	Namespace *DependentSource `json:"namespace,omitempty"`

	// Selector selects objects by their labels.
	// +optional
	Selector *metav1.LabelSelector `json:"selector,omitempty"`

	// NamespaceSelector selects the objects' namespaces. A Namespace is matched
	// by its own labels; other cluster-scoped objects always match.
	// +optional
	NamespaceSelector *metav1.LabelSelector `json:"namespaceSelector,omitempty"`

	// WithSupport also protects what a workload runs on: its ServiceAccount, the bindings and roles without which
	// that would lose rights, what its Pods mount or read, and its Services, Leases, NetworkPolicies and PriorityClass.
	// +optional
	WithSupport bool `json:"withSupport,omitempty"`

	// OnlyIfUsed protects a CustomResourceDefinition only while it has objects.
	// +optional
	OnlyIfUsed bool `json:"onlyIfUsed,omitempty"`
}

// DependentSource is text taken from a dependent: exactly one of annotation, label, field, path and value.
type DependentSource struct {
	// Annotation is the key of one of the dependent's annotations.
	// +optional
	// +kubebuilder:validation:MaxLength=317
	Annotation string `json:"annotation,omitempty"`

	// Label is the key of one of the dependent's labels.
	// +optional
	// +kubebuilder:validation:MaxLength=317
	Label string `json:"label,omitempty"`

	// Field is "name": the dependent's own name.
	// +optional
	// +kubebuilder:validation:Enum=name
	Field string `json:"field,omitempty"`

	// Path is a field of the dependent, such as spec.credentials.name. A step
	// that ends in [] goes through a list. It never reads a Secret's data.
	// +optional
	// +kubebuilder:validation:MaxLength=512
	Path string `json:"path,omitempty"`

	// Value is fixed text.
	// +optional
	// +kubebuilder:validation:MaxLength=317
	Value string `json:"value,omitempty"`

	// Pattern is an RE2 expression whose first group is the result. Text that it
	// doesn't match names nothing.
	// +optional
	// +kubebuilder:validation:MaxLength=512
	Pattern string `json:"pattern,omitempty"`
}

// NeededBy selects the dependents of a ProtectionPolicy.
type NeededBy struct {
	// Kinds lists the kinds of the dependents.
	// +required
	// +listType=atomic
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=64
	Kinds []DependentKind `json:"kinds"`

	// Finalizers lists globs, in which * matches a slash too. Only an object with
	// such a finalizer is then a dependent. Absent, every object of the kinds is.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=64
	// +kubebuilder:validation:items:MinLength=1
	// +kubebuilder:validation:items:MaxLength=317
	Finalizers []string `json:"finalizers,omitempty"`
}

// DependentKind selects dependents of one kind.
type DependentKind struct {
	Kind `json:",inline"`

	// Selector selects objects of the kind by their labels. Absent, all count.
	// +optional
	Selector *metav1.LabelSelector `json:"selector,omitempty"`
}

// ProtectionPolicyStatus says whether a policy is in force, and what it protects now.
type ProtectionPolicyStatus struct {
	// ObservedGeneration is the generation that this status describes.
	// +optional
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`

	// Conditions has Ready: the policy is in force, and Degraded: something that it reads can't be read.
	// +optional
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`

	// ProtectedCount is the number of objects protected now, or in Audit mode, that would be.
	// +optional
	ProtectedCount *int32 `json:"protectedCount,omitempty"`

	// HeldCount is how many of them are held, because the deletion of their namespace is under way.
	// +optional
	HeldCount *int32 `json:"heldCount,omitempty"`

	// Protected lists 50 of the protected objects at most, the held ones first.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=50
	Protected []ProtectedObject `json:"protected,omitempty"`

	// UnresolvedCount is the number of dependents in which a name or a namespace
	// that the policy reads is missing. That entry of objects protects nothing for them.
	// +optional
	UnresolvedCount *int32 `json:"unresolvedCount,omitempty"`

	// Unresolved names 10 of those dependents at most, each with what it lacks.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=10
	Unresolved []string `json:"unresolved,omitempty"`

	// Operators says who is behind each finalizer, if the spec has operators.
	// +optional
	Operators *OperatorsStatus `json:"operators,omitempty"`

	// OwnerKinds lists the kinds of the protected objects' owners, at any depth.
	// Belay is asked about deletes of these kinds too.
	// +optional
	// +listType=atomic
	OwnerKinds []Kind `json:"ownerKinds,omitempty"`

	// SelectedKinds lists the kinds in which an entry for every kind has found objects.
	// +optional
	// +listType=atomic
	SelectedKinds []Kind `json:"selectedKinds,omitempty"`

	// RegisteredKinds lists those of selectedKinds whose deletes the API server asks Belay about by now.
	// +optional
	// +listType=atomic
	RegisteredKinds []Kind `json:"registeredKinds,omitempty"`
}

// ProtectedObject is an object that may not be deleted now.
type ProtectedObject struct {
	Kind `json:",inline"`

	// Namespace is the object's namespace, if it has one.
	// +optional
	Namespace string `json:"namespace,omitempty"`
	// Name is the object's name.
	Name string `json:"name"`
	// UID is the object's UID.
	UID types.UID `json:"uid"`
	// Reason says why it is protected, and names the first of its dependents.
	Reason string `json:"reason"`
	// HeldSince is when the deletion of its namespace began.
	// +optional
	HeldSince *metav1.Time `json:"heldSince,omitempty"`
	// Deadline is when a held object is let go in any case.
	// +optional
	Deadline *metav1.Time `json:"deadline,omitempty"`
}
