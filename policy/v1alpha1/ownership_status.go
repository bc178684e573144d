package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// ConditionDegraded is true while a policy of any kind fails at part of its work,
// such as a write that the API server refuses. Its message gives the next step.
const ConditionDegraded = "Degraded"

// OwnershipPolicyStatus says whether a policy is in force, and counts its children.
type OwnershipPolicyStatus struct {
	// ObservedGeneration is the generation that this status describes.
	// +optional
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`

	// Conditions are Ready: the policy is in force; Paused: deletions wait for
	// approval; and Degraded: part of its work fails.
	// +optional
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`

	// Children counts the children by state. In Audit mode it counts what they would be.
	// +optional
	Children *ChildCounts `json:"children,omitempty"`

	// StampedKinds lists the kinds, of children and owners, that may carry this
	// policy's stamps. Belay records a kind before it stamps it, so that it can
	// remove the stamps after the kind has left the spec.
	// +optional
	// +listType=atomic
	StampedKinds []Kind `json:"stampedKinds,omitempty"`

	// RecentPrunes counts the prunes of the last hour, so that pruneLimit outlasts a restart.
	// +optional
	// +listType=atomic
	RecentPrunes []PruneCount `json:"recentPrunes,omitempty"`
}

// ChildCounts counts children by state. Each child counts once.
type ChildCounts struct {
	// Bound children are tied to an owner that exists.
	// +optional
	Bound int32 `json:"bound"`
	// Scheduled children go when the policy's delay has passed, unless their owner comes back.
	// +optional
	Scheduled int32 `json:"scheduled,omitempty"`
	// Pending children name an owner that Belay has not seen.
	// +optional
	Pending int32 `json:"pending"`
	// Orphaned children have outlived their owner.
	// +optional
	Orphaned int32 `json:"orphaned"`
	// Kept children have outlived their owner on request.
	// +optional
	Kept int32 `json:"kept"`
	// Copied objects got their mark inside another object's binding.
	// +optional
	Copied int32 `json:"copied"`
	// Contested children were created again after a prune.
	// +optional
	Contested int32 `json:"contested"`
	// Unreadable children have a mark, a binding or an expression that can't be evaluated.
	// +optional
	Unreadable int32 `json:"unreadable"`
	// Prunable children are due to be pruned. They also count in one other state.
	// +optional
	Prunable int32 `json:"prunable"`
}

// PruneCount is the number of prunes begun in one minute.
type PruneCount struct {
	// Time is the end of that minute.
	Time metav1.Time `json:"time"`
	// Count is the number of prunes.
	Count int32 `json:"count"`
}
