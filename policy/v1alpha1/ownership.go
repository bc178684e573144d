package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// OwnershipPolicy ties children to the owners that their marks name, wherever
// the two live, so that the children go when their owner does.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,shortName=opol,categories=belay
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="Owner",type=string,JSONPath=`.spec.owner.kind`
// +kubebuilder:printcolumn:name="Mode",type=string,JSONPath=`.spec.mode`
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Paused",type=string,JSONPath=`.status.conditions[?(@.type=="Paused")].status`
// +kubebuilder:printcolumn:name="Bound",type=integer,JSONPath=`.status.children.bound`
// +kubebuilder:printcolumn:name="Pending",type=integer,JSONPath=`.status.children.pending`
// +kubebuilder:printcolumn:name="Orphaned",type=integer,JSONPath=`.status.children.orphaned`
// +kubebuilder:printcolumn:name="Message",type=string,priority=1,JSONPath=`.status.conditions[?(@.type=="Ready")].message`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
type OwnershipPolicy struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// Spec says which objects are children, who owns them and how they go.
	// +required
	Spec OwnershipPolicySpec `json:"spec"`
	// Status says whether the policy is in force, and counts its children.
	// +optional
	Status OwnershipPolicyStatus `json:"status,omitzero"`
}

// OwnershipPolicyList is a list of OwnershipPolicy.
// +kubebuilder:object:root=true
type OwnershipPolicyList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []OwnershipPolicy `json:"items"`
}

// OwnershipPolicySpec says which objects are children, who owns them and how they go.
type OwnershipPolicySpec struct {
	// Children selects the objects that may be owned.
	// +required
	Children Children `json:"children"`

	// Owner says what owns them, and how a child names it.
	// +required
	Owner Owner `json:"owner"`

	// Mode is Enforce, or Audit: report what would happen in status and events,
	// and write nothing on children or owners.
	// +optional
	// +kubebuilder:default=Enforce
	Mode Mode `json:"mode,omitempty"`

	// DeleteChildren is AfterFinalizers: once the owner's other finalizers have
	// cleared; Immediately: as soon as the owner's deletion begins; or AfterOwner:
	// after the owner has gone, by 5 seconds or by delay, for a dispatcher that
	// would otherwise create the children again.
	// +optional
	// +kubebuilder:default=AfterFinalizers
	DeleteChildren DeleteChildren `json:"deleteChildren,omitempty"`

	// ChildFinalizer is Observe: children carry a finalizer that Belay removes as
	// soon as they are deleted; Hold: a child deleted while its owner is going
	// stays until the owner's other finalizers have cleared; or None: labels only.
	// +optional
	// +kubebuilder:default=Observe
	ChildFinalizer ChildFinalizer `json:"childFinalizer,omitempty"`

	// Timeout is how long a cascade waits for a child to go. After it Belay
	// deletes the remaining children, lets the owner go and records a warning.
	// +optional
	// +kubebuilder:default="1h"
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:XValidation:rule="duration(self) > duration('0s')",message="must be a duration above zero, such as 90s or 1h"
	Timeout *metav1.Duration `json:"timeout,omitempty"`

	// PruneLimit is how many prunes may happen in an hour before they pause for
	// approval. With 0, every prune needs approval.
	// +optional
	// +kubebuilder:default=100
	// +kubebuilder:validation:Minimum=0
	PruneLimit *int32 `json:"pruneLimit,omitempty"`

	// KeepWhile is a CEL expression over child, owner and namespaceObject. A
	// child for which it has been false for 30 seconds is pruned.
	// +optional
	// +kubebuilder:validation:MaxLength=4096
	KeepWhile string `json:"keepWhile,omitempty"`

	// KeepIf is a CEL expression over child, owner, namespaceObject and related,
	// evaluated just before a claim would end. Where it is true the child stays,
	// as after --cascade=orphan. It carries a dispatcher's own opt-outs.
	// +optional
	// +kubebuilder:validation:MaxLength=4096
	KeepIf string `json:"keepIf,omitempty"`

	// Related names one more object that keepIf may read, such as the rule that
	// dispatched the child. It is null in the expression if it doesn't exist.
	// +optional
	Related *Related `json:"related,omitempty"`

	// SharedKeys is a CEL expression over owner and child that lists this owner's
	// keys in a shared child's data and binaryData. They go with the owner,
	// unless a remaining owner yields them too.
	// +optional
	// +kubebuilder:validation:MaxLength=4096
	SharedKeys string `json:"sharedKeys,omitempty"`

	// OrphanGrace is how long after Belay finds that an owner vanished unseen its
	// children are pruned. Unset, they are reported and never deleted.
	// +optional
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:XValidation:rule="duration(self) > duration('0s')",message="must be a duration above zero, such as 90s or 1h"
	OrphanGrace *metav1.Duration `json:"orphanGrace,omitempty"`

	// PendingGrace is how long a child may name an owner that Belay has never seen
	// before it is pruned. A restore must bring the owner back within that time.
	// Unset, pending children are reported and never deleted.
	// +optional
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:XValidation:rule="duration(self) > duration('0s')",message="must be a duration above zero, such as 90s or 1h"
	PendingGrace *metav1.Duration `json:"pendingGrace,omitempty"`

	// CascadeLimit is how many children a cascade may delete, chains counted, before it
	// pauses for approval. Owners that are deleted together count together. At the
	// timeout the owner is let go, and its children are reported as orphans.
	// +optional
	// +kubebuilder:validation:Minimum=0
	CascadeLimit *int32 `json:"cascadeLimit,omitempty"`

	// Delay is how long after the owner has gone its children are deleted. An owner of
	// that name that is back in time gets them back. It needs deleteChildren: AfterOwner.
	// +optional
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:XValidation:rule="duration(self) > duration('0s')",message="must be a duration above zero, such as 90s or 1h"
	Delay *metav1.Duration `json:"delay,omitempty"`

	// Order is First for children that go before all of their owner's others, so that
	// offboarding begins by revoking access. Unset, they go in the wave of their kind.
	// +optional
	Order Order `json:"order,omitempty"`
}

// Children selects the objects that may be owned.
type Children struct {
	// Kinds lists the kinds of the children.
	// +required
	// +listType=atomic
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=64
	Kinds []Kind `json:"kinds"`

	// NamespaceSelector selects the namespaces of the children. A Namespace is
	// matched by its own labels; other cluster-scoped children always match.
	// +optional
	NamespaceSelector *metav1.LabelSelector `json:"namespaceSelector,omitempty"`

	// Selector selects children by their labels.
	// +optional
	Selector *metav1.LabelSelector `json:"selector,omitempty"`

	// Match is a CEL expression over child: a further filter, not a security boundary.
	// +optional
	// +kubebuilder:validation:MaxLength=4096
	Match string `json:"match,omitempty"`
}

// Owner says what owns the children, and how a child names it.
type Owner struct {
	// Group is the owner's API group, without a version. Empty means the core group.
	// +optional
	// +kubebuilder:default=""
	// +kubebuilder:validation:MaxLength=253
	Group string `json:"group"`

	// Kind is the owner's kind as manifests spell it, such as ConfigMap.
	// +required
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=63
	Kind string `json:"kind"`

	// NamespaceSelector says where a namespaced owner may live. Absent, it must be
	// in the child's namespace; {} allows every namespace.
	// +optional
	NamespaceSelector *metav1.LabelSelector `json:"namespaceSelector,omitempty"`

	// Selector selects owners by their labels.
	// +optional
	Selector *metav1.LabelSelector `json:"selector,omitempty"`

	// From says where a child names its owner. Absent, the belay.dev/owner
	// annotations do.
	// +optional
	From *OwnerFrom `json:"from,omitempty"`
}

// OwnerFrom says where a child names its owner: exactly one of ownerReferences, uid and name.
type OwnerFrom struct {
	// OwnerReferences reads native references, even those that Kubernetes can't
	// follow, and the belay.dev/owner annotations.
	// +optional
	OwnerReferences bool `json:"ownerReferences,omitempty"`

	// UID is where the child holds its owner's UID.
	// +optional
	UID *Source `json:"uid,omitempty"`

	// Name is where the child holds "name" or "namespace/name" of its owner.
	// +optional
	Name *Source `json:"name,omitempty"`

	// Namespace is where the child holds its owner's namespace. It goes with name.
	// +optional
	Namespace *Source `json:"namespace,omitempty"`

	// SuffixMatch is for a name that may have more words before the owner's, as in TEMPLATE-STATEFULSET.
	// The whole name and what follows each hyphen in it may then name an owner, and this CEL
	// expression over child and owner says which of those objects are. It goes with name.
	// +optional
	// +kubebuilder:validation:MaxLength=4096
	SuffixMatch string `json:"suffixMatch,omitempty"`
}

// Related finds one object for a child: by exactly one of name and match.
type Related struct {
	Kind `json:",inline"`

	// Name is where the child holds "name" or "namespace/name" of the object.
	// +optional
	Name *Source `json:"name,omitempty"`

	// Match is a CEL expression over child and related. It finds the first object in the
	// child's namespace that is not being deleted, and for which it is true or fails.
	// +optional
	// +kubebuilder:validation:MaxLength=4096
	Match string `json:"match,omitempty"`

	// Namespace is where the child holds the object's namespace. It goes with name, and the default is the child's own.
	// +optional
	Namespace *Source `json:"namespace,omitempty"`
}

// Source is a piece of text taken from a child: exactly one of annotation, label, field and value.
type Source struct {
	// Annotation is the key of one of the child's annotations.
	// +optional
	// +kubebuilder:validation:MaxLength=317
	Annotation string `json:"annotation,omitempty"`

	// Label is the key of one of the child's labels.
	// +optional
	// +kubebuilder:validation:MaxLength=317
	Label string `json:"label,omitempty"`

	// Field is "name": the child's own name.
	// +optional
	// +kubebuilder:validation:Enum=name
	Field string `json:"field,omitempty"`

	// Value is fixed text.
	// +optional
	// +kubebuilder:validation:MaxLength=317
	Value string `json:"value,omitempty"`

	// Pattern is an RE2 expression whose first group is the result. Text that it
	// doesn't match is no mark.
	// +optional
	// +kubebuilder:validation:MaxLength=512
	Pattern string `json:"pattern,omitempty"`
}

// DeleteChildren says when a cascade starts.
// +kubebuilder:validation:Enum=AfterFinalizers;Immediately;AfterOwner
type DeleteChildren string

// The moments at which a cascade can start.
const (
	DeleteAfterFinalizers DeleteChildren = "AfterFinalizers"
	DeleteImmediately     DeleteChildren = "Immediately"
	DeleteAfterOwner      DeleteChildren = "AfterOwner"
)

// Order says where a policy's children go among the waves of a cascade.
// +kubebuilder:validation:Enum=First
type Order string

// OrderFirst puts children before every wave.
const OrderFirst Order = "First"

// ChildFinalizer says what Belay's finalizer on a child does.
// +kubebuilder:validation:Enum=Observe;Hold;None
type ChildFinalizer string

// The uses of the child finalizer.
const (
	ChildFinalizerObserve ChildFinalizer = "Observe"
	ChildFinalizerHold    ChildFinalizer = "Hold"
	ChildFinalizerNone    ChildFinalizer = "None"
)
