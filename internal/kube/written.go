package kube

import (
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// LastWrite says when an object was last changed, by the API server's clock. It is zero if that was not recorded.
func LastWrite(managedFields []metav1.ManagedFieldsEntry) time.Time {
	var last time.Time
	for _, entry := range managedFields {
		if entry.Time != nil && entry.Time.After(last) {
			last = entry.Time.Time
		}
	}
	return last
}
