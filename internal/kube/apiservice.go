package kube

import (
	"context"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// APIService is the part of that kind that tells who serves a group.
type APIService struct {
	Metadata metav1.ObjectMeta `json:"metadata"`
	Spec     struct {
		// Service is nil for a group that the API server serves itself.
		Service *struct {
			Namespace string `json:"namespace"`
			Name      string `json:"name"`
		} `json:"service"`
	} `json:"spec"`
	Status struct {
		Conditions []metav1.Condition `json:"conditions"`
	} `json:"status"`
}

// APIService reads the registration of a group's version.
func (r *Reader) APIService(ctx context.Context, gv schema.GroupVersion) (*APIService, error) {
	return JSON[APIService](ctx, r, "/apis/apiregistration.k8s.io/v1/apiservices/"+gv.Version+"."+gv.Group)
}

// Aggregated says that another server than the API server may be serving gv.
func (r *Reader) Aggregated(ctx context.Context, gv schema.GroupVersion) bool {
	// Only Kubernetes' own groups lack a dot, and few users may read APIServices.
	if !strings.Contains(gv.Group, ".") {
		return false
	}
	service, err := r.APIService(ctx, gv)
	if err != nil {
		return !Absent(err)
	}
	return service.Spec.Service != nil
}
