package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// DeferredUninstall records the deletes that Belay has put off in one uninstall of a Helm release.
// Belay writes it, makes the deletes once the release's dependents have gone, and then removes it.
// Label it belay.dev/teardown=released to have them made now, or delete it to cancel them.
// Whoever may write one can have Belay delete objects of a Helm release.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,shortName=duni,categories=belay
// +kubebuilder:printcolumn:name="Namespace",type=string,JSONPath=`.spec.release.namespace`
// +kubebuilder:printcolumn:name="Release",type=string,JSONPath=`.spec.release.name`
// +kubebuilder:printcolumn:name="Deferred",type=integer,JSONPath=`.status.deferred`
// +kubebuilder:printcolumn:name="Deadline",type=string,JSONPath=`.status.deadline`
// +kubebuilder:printcolumn:name="Message",type=string,JSONPath=`.status.message`
// +kubebuilder:printcolumn:name="Objects",type=string,priority=1,JSONPath=`.status.objects`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
type DeferredUninstall struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// Spec says what is deferred, and what for.
	// +required
	Spec DeferredUninstallSpec `json:"spec"`
	// Status says where the uninstall stands.
	// +optional
	Status DeferredUninstallStatus `json:"status,omitzero"`
}

// DeferredUninstallList is a list of DeferredUninstall.
// +kubebuilder:object:root=true
type DeferredUninstallList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []DeferredUninstall `json:"items"`
}

// DeferredUninstallSpec says what is deferred, and what for.
type DeferredUninstallSpec struct {
	// Release is the revision that was uninstalled.
	Release HelmRevision `json:"release"`

	// Since is when the uninstall began. Each policy's timeout counts from it.
	Since metav1.Time `json:"since"`

	// Policies names the TeardownPolicies that applied then, those in Audit mode included.
	// +listType=atomic
	Policies []string `json:"policies"`

	// Dependents lists the release's objects that had an awaited finalizer.
	// +optional
	// +listType=atomic
	Dependents []ObjectReference `json:"dependents,omitempty"`

	// Definitions lists the kinds that the release's CRDs define. Their objects are dependents too.
	// +optional
	// +listType=atomic
	Definitions []ResourceReference `json:"definitions,omitempty"`

	// Deletes lists the deferred deletes. It is empty if every policy is in Audit mode.
	// +listType=atomic
	Deletes []DeferredDelete `json:"deletes"`
}

// HelmRevision identifies one revision of a Helm release.
type HelmRevision struct {
	// Namespace is the release's namespace.
	Namespace string `json:"namespace"`
	// Name is the release's name.
	Name string `json:"name"`
	// Revision is the revision's number.
	Revision int64 `json:"revision"`
	// StorageUID is the UID of the Secret in which Helm stored the revision.
	StorageUID types.UID `json:"storageUID"`
}

// ResourceReference names a kind, and where the API serves it.
type ResourceReference struct {
	// Group is the API group. Empty means the core group.
	// +optional
	Group string `json:"group,omitempty"`
	// Version is a version in which the kind is served.
	Version string `json:"version"`
	// Resource is the kind's plural name.
	Resource string `json:"resource"`
	// Kind is the kind as manifests spell it.
	Kind string `json:"kind"`
}

// ObjectReference identifies one object, and no successor of the same name.
type ObjectReference struct {
	ResourceReference `json:",inline"`

	// Namespace is empty for a cluster-scoped object.
	// +optional
	Namespace string `json:"namespace,omitempty"`
	// Name is the object's name.
	Name string `json:"name"`
	// UID is the object's UID.
	UID types.UID `json:"uid"`
}

// DeferredDelete is a delete that Helm asked for, and that Belay has yet to make.
type DeferredDelete struct {
	ObjectReference `json:",inline"`

	// PropagationPolicy is the one that the request had.
	// +optional
	// +kubebuilder:validation:Enum=Background;Foreground;Orphan
	PropagationPolicy metav1.DeletionPropagation `json:"propagationPolicy,omitempty"`
	// User is who sent the request.
	// +optional
	User string `json:"user,omitempty"`
}

// DeferredUninstallStatus says where an uninstall stands.
type DeferredUninstallStatus struct {
	// Deferred is the number of deletes that have yet to be made.
	// +optional
	Deferred int32 `json:"deferred"`
	// Objects names the first of their objects.
	// +optional
	Objects string `json:"objects,omitempty"`
	// Deadline is when they are made in any case.
	// +optional
	Deadline *metav1.Time `json:"deadline,omitempty"`
	// Message says what is awaited, or why a delete fails.
	// +optional
	Message string `json:"message,omitempty"`
}
