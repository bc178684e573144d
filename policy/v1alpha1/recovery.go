package v1alpha1

import (
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Annotations that Belay writes on a PersistentVolume for a RecoveryPolicy.
const (
	// AnnotationRecoveryRecord describes the volume's claim as versioned JSON. It also
	// says that the volume had reclaim policy Delete until Belay set Retain.
	AnnotationRecoveryRecord = "recovery.belay.dev/record"
	// AnnotationRecoverySeal shows that this installation of Belay wrote the record.
	AnnotationRecoverySeal = "recovery.belay.dev/seal"
	// AnnotationRecoveryDeletion says who deleted the claim, and when. It decides nothing.
	AnnotationRecoveryDeletion = "recovery.belay.dev/deletion"
	// AnnotationRecoveryRestored is NAMESPACE/NAME of the claim to which belay restore last gave the volume.
	AnnotationRecoveryRestored = "recovery.belay.dev/restored-as"
)

// RecoveryPolicy keeps the disk of a deleted PersistentVolumeClaim for a time,
// so that belay restore can bring the claim back with its data.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,shortName=rpol,categories=belay
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="Mode",type=string,JSONPath=`.spec.mode`
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Keep For",type=string,JSONPath=`.spec.keepFor`
// +kubebuilder:printcolumn:name="Bound",type=integer,JSONPath=`.status.boundCount`
// +kubebuilder:printcolumn:name="Kept",type=integer,JSONPath=`.status.keptCount`
// +kubebuilder:printcolumn:name="Kept Size",type=string,JSONPath=`.status.keptSize`
// +kubebuilder:printcolumn:name="Message",type=string,priority=1,JSONPath=`.status.conditions[?(@.type=="Ready")].message`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
type RecoveryPolicy struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// Spec says whose disks are kept, and for how long.
	// +optional
	// +kubebuilder:default={}
	Spec RecoveryPolicySpec `json:"spec"`
	// Status says whether the policy is in force, and which disks it keeps now.
	// +optional
	Status RecoveryPolicyStatus `json:"status,omitzero"`
}

// RecoveryPolicyList is a list of RecoveryPolicy.
// +kubebuilder:object:root=true
type RecoveryPolicyList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []RecoveryPolicy `json:"items"`
}

// RecoveryPolicySpec says whose disks are kept, and for how long.
type RecoveryPolicySpec struct {
	// KeepFor is how long a disk is kept after its claim has gone. Where several
	// policies select a claim, the longest time applies.
	// +optional
	// +kubebuilder:default="24h"
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:XValidation:rule="duration(self) > duration('0s')",message="must be a duration above zero, such as 90s or 1h"
	KeepFor *metav1.Duration `json:"keepFor,omitempty"`

	// NamespaceSelector selects the claims' namespaces. Absent, all are selected.
	// +optional
	NamespaceSelector *metav1.LabelSelector `json:"namespaceSelector,omitempty"`

	// Selector selects claims by their labels. Absent, all are selected.
	// +optional
	Selector *metav1.LabelSelector `json:"selector,omitempty"`

	// StorageClassNames lists the volumes' storage classes. Absent, all are selected.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=64
	// +kubebuilder:validation:items:MaxLength=253
	StorageClassNames []string `json:"storageClassNames,omitempty"`

	// Mode is Enforce, or Audit: count the volumes, and keep none.
	// +optional
	// +kubebuilder:default=Enforce
	Mode Mode `json:"mode,omitempty"`
}

// RecoveryPolicyStatus says whether a policy is in force, and which disks it keeps now.
type RecoveryPolicyStatus struct {
	// ObservedGeneration is the generation that this status describes.
	// +optional
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`

	// Conditions has Ready: the policy is in force, and Degraded: a volume needs attention.
	// +optional
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`

	// BoundCount is the number of bound volumes that will be kept if their claims go, or in Audit mode, that would be.
	// +optional
	BoundCount *int32 `json:"boundCount,omitempty"`

	// KeptCount is the number of volumes that are kept now, without a claim.
	// +optional
	KeptCount *int32 `json:"keptCount,omitempty"`

	// KeptSize is the capacity of those volumes together.
	// +optional
	KeptSize *resource.Quantity `json:"keptSize,omitempty"`

	// Kept lists 50 of them at most, the next to expire first.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=50
	Kept []KeptVolume `json:"kept,omitempty"`
}

// KeptVolume is a volume whose claim has gone.
type KeptVolume struct {
	// Name is the PersistentVolume's name.
	Name string `json:"name"`
	// Claim is NAMESPACE/NAME of its claim.
	Claim string `json:"claim"`
	// Size is its capacity.
	Size resource.Quantity `json:"size"`
	// Until is when its disk is destroyed, unless a ProtectionPolicy then objects. It is absent if the volume doesn't expire.
	// +optional
	Until *metav1.Time `json:"until,omitempty"`
	// Reason says why it doesn't expire.
	// +optional
	Reason string `json:"reason,omitempty"`
}
