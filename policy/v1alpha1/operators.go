package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// Operators selects the operators that a ProtectionPolicy protects while objects carry their finalizers.
type Operators struct {
	// Selector selects operators by the labels of their Deployment, StatefulSet or DaemonSet. Absent, all count.
	// +optional
	Selector *metav1.LabelSelector `json:"selector,omitempty"`

	// NamespaceSelector selects the namespaces that the operators run in. Their objects may be anywhere.
	// +optional
	NamespaceSelector *metav1.LabelSelector `json:"namespaceSelector,omitempty"`

	// Corrections say who is behind a finalizer, in place of what Belay has learned. The first that matches counts.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=64
	Corrections []Correction `json:"corrections,omitempty"`
}

// Correction says who is behind a finalizer. It has exactly one of workload and ignore.
// +kubebuilder:validation:XValidation:rule="has(self.workload) != (has(self.ignore) && self.ignore)",message="set exactly one of workload and ignore"
type Correction struct {
	// Finalizer is a glob, in which * matches a slash too.
	// +required
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=317
	Finalizer string `json:"finalizer"`

	// Kinds confines the correction to objects of these kinds. Absent, it is for all.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=64
	Kinds []Kind `json:"kinds,omitempty"`

	// Workload is the operator.
	// +optional
	Workload *WorkloadReference `json:"workload,omitempty"`

	// Ignore says that the finalizer protects nothing.
	// +optional
	Ignore bool `json:"ignore,omitempty"`
}

// WorkloadReference names an operator's workload.
type WorkloadReference struct {
	// Kind is Deployment, StatefulSet or DaemonSet.
	// +optional
	// +kubebuilder:default=Deployment
	// +kubebuilder:validation:Enum=Deployment;StatefulSet;DaemonSet
	Kind string `json:"kind,omitempty"`

	// Namespace is the workload's namespace.
	// +required
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=63
	Namespace string `json:"namespace"`

	// Name is the workload's name.
	// +required
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=253
	Name string `json:"name"`
}

// OperatorsStatus is what Belay has learned about the finalizers that objects now carry.
type OperatorsStatus struct {
	// AttributedCount is the number of entries that attributed would have in full.
	AttributedCount int32 `json:"attributedCount"`

	// Attributed lists 100 at most of the finalizers whose operator is certain, and selected by the policy.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=100
	Attributed []FinalizerStatus `json:"attributed,omitempty"`

	// UnattributedCount is the number of entries that unattributed would have in full.
	UnattributedCount int32 `json:"unattributedCount"`

	// Unattributed lists 100 at most of the other finalizers. They cause no refusal.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=100
	Unattributed []FinalizerStatus `json:"unattributed,omitempty"`

	// Summary has the first few of attributed in one line, for kubectl get.
	// +optional
	Summary string `json:"summary,omitempty"`

	// Namespaces lists those in which protected operators run, or did. Belay is asked
	// about deletes of Secrets, ConfigMaps and the rest of their support only there.
	// +optional
	// +listType=atomic
	Namespaces []string `json:"namespaces,omitempty"`
}

// FinalizerStatus says who is behind a finalizer.
type FinalizerStatus struct {
	// Finalizer is the finalizer's name.
	Finalizer string `json:"finalizer"`

	// Kinds lists the kinds of the objects that carry it.
	// +listType=atomic
	Kinds []Kind `json:"kinds"`

	// Objects is the number of those objects.
	Objects int32 `json:"objects"`

	// Workloads names the operator, or 5 at most of the candidates, as KIND/NAMESPACE/NAME.
	// +optional
	// +listType=atomic
	Workloads []string `json:"workloads,omitempty"`

	// Attribution is Observed, SingledOut or Corrected for an operator that is certain, and otherwise Candidates, Outside, Gone or Ignored.
	Attribution string `json:"attribution"`

	// Evidence says what the attribution rests on.
	Evidence string `json:"evidence"`
}
