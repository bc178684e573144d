package files

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// SnapshotType marks the first document of a snapshot.
var SnapshotType = metav1.TypeMeta{APIVersion: "snapshot.belay.dev/v1", Kind: "Snapshot"}

// Snapshot says what the objects that follow it cover.
type Snapshot struct {
	metav1.TypeMeta `json:",inline"`
	Taken           metav1.Time `json:"taken"`
	// Resources has what the cluster served, as in [cluster.Discovery].
	Resources []metav1.APIResource `json:"resources"`
	// FailedAPIs has the error of each group and version that didn't answer.
	FailedAPIs map[string]string `json:"failedAPIs,omitempty"`
	// Gaps has the resources that were not read in full, by names such as deployments.apps.
	Gaps map[string]Gap `json:"gaps,omitempty"`
	// Withheld has the keys of the annotations that were removed because they may hold secrets, by Kind.group.
	Withheld map[string][]string `json:"withheld,omitempty"`
	// Fields has the paths outside the metadata that are kept of every object, by Kind.group.
	Fields map[string][]string `json:"fields,omitempty"`
	// Objects counts the objects that follow, so that a snapshot that was cut short is noticed.
	Objects int `json:"objects"`
}

// Gap says why a snapshot lacks objects of a resource.
type Gap struct {
	Reason string `json:"reason"`
	// Except is the one namespace in which the resource was read, if there is one.
	Except string `json:"except,omitempty"`
}
