package kube

import (
	"context"
	"encoding/json"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"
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
	return Whole[APIService](ctx, r, Ref{Group: "apiregistration.k8s.io", Kind: "APIService", Name: gv.Version + "." + gv.Group})
}

// Aggregated says that another server than the API server may be serving gv.
func (r *Reader) Aggregated(ctx context.Context, gv schema.GroupVersion) bool {
	if !strings.Contains(gv.Group, ".") || scheme.Scheme.IsGroupRegistered(gv.Group) {
		return false
	}
	service, err := r.APIService(ctx, gv)
	if apierrors.IsForbidden(err) {
		return !r.API.describesDefinitions(ctx, gv)
	}
	if err != nil {
		return !Absent(err)
	}
	return service.Spec.Service != nil
}

// describesDefinitions says whether a group's OpenAPI document has the title that the API server
// gives to those that it makes from CRDs. Few users may read APIServices or CRDs, but all may read that.
func (c *Client) describesDefinitions(ctx context.Context, gv schema.GroupVersion) bool {
	ctx, cancel := context.WithTimeout(ctx, RequestTimeout)
	defer cancel()
	answer, err := c.rest.Get().AbsPath("/openapi/v3/apis", gv.Group, gv.Version).SetHeader("Accept", "application/json").DoRaw(ctx)
	var document struct{ Info struct{ Title string } }
	return err == nil && json.Unmarshal(answer, &document) == nil && document.Info.Title == "Kubernetes CRD Swagger"
}
