package cluster

import (
	"context"
	"fmt"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/policy/v1alpha1"
)

// CustomKind is a custom resource, in version v1, that accepts any fields.
type CustomKind struct {
	Group, Kind   string
	ClusterScoped bool
}

// The stock kinds are served by every cluster under test. A case that installs or removes a CRD needs a kind of its own.
var (
	// Widget is namespaced.
	Widget = CustomKind{Group: "example.com", Kind: "Widget"}
	// Gadget is cluster-scoped.
	Gadget = CustomKind{Group: "example.com", Kind: "Gadget", ClusterScoped: true}
	// Database is namespaced, for cases that tell a story.
	Database = CustomKind{Group: "example.com", Kind: "Database"}
	// Tenant is cluster-scoped, for cases that tell a story.
	Tenant = CustomKind{Group: "example.com", Kind: "Tenant", ClusterScoped: true}
)

// GVK is the kind's group, version and name.
func (k CustomKind) GVK() schema.GroupVersionKind {
	return schema.GroupVersionKind{Group: k.Group, Version: "v1", Kind: k.Kind}
}

// Resource is the plural by which RBAC and URLs name the kind.
func (k CustomKind) Resource() string { return guessResource(k.GVK().GroupKind()) }

// PolicyKind is the kind as policies name it.
func (k CustomKind) PolicyKind() v1alpha1.Kind { return v1alpha1.Kind{Group: k.Group, Kind: k.Kind} }

// New returns an object of the kind, not yet created.
func (k CustomKind) New(namespace, name string) *unstructured.Unstructured {
	obj := &unstructured.Unstructured{}
	obj.SetGroupVersionKind(k.GVK())
	obj.SetNamespace(namespace)
	obj.SetName(name)
	return obj
}

// NewList returns an empty list of the kind.
func (k CustomKind) NewList() *unstructured.UnstructuredList {
	list := &unstructured.UnstructuredList{}
	list.SetGroupVersionKind(k.GVK().GroupVersion().WithKind(k.Kind + "List"))
	return list
}

// CRD returns the kind's definition, not yet created.
func (k CustomKind) CRD() *apiextensionsv1.CustomResourceDefinition {
	scope := apiextensionsv1.NamespaceScoped
	if k.ClusterScoped {
		scope = apiextensionsv1.ClusterScoped
	}
	anything := &apiextensionsv1.JSONSchemaProps{Type: "object", XPreserveUnknownFields: new(true)}
	return &apiextensionsv1.CustomResourceDefinition{
		ObjectMeta: metav1.ObjectMeta{Name: k.Resource() + "." + k.Group},
		Spec: apiextensionsv1.CustomResourceDefinitionSpec{
			Group: k.Group,
			Scope: scope,
			Names: apiextensionsv1.CustomResourceDefinitionNames{Kind: k.Kind, Plural: k.Resource(), Singular: strings.ToLower(k.Kind)},
			Versions: []apiextensionsv1.CustomResourceDefinitionVersion{{
				Name: "v1", Served: true, Storage: true,
				Schema: &apiextensionsv1.CustomResourceValidation{OpenAPIV3Schema: anything},
			}},
		},
	}
}

// InstallCRDs creates the definitions that don't exist yet, and waits until all are served.
func (c *Cluster) InstallCRDs(ctx context.Context, crds ...*apiextensionsv1.CustomResourceDefinition) error {
	for _, crd := range crds {
		if err := client.IgnoreAlreadyExists(c.Client.Create(ctx, crd)); err != nil {
			return err
		}
	}
	for _, crd := range crds {
		list := &metav1.PartialObjectMetadataList{}
		list.SetGroupVersionKind(schema.GroupVersionKind{Group: crd.Spec.Group, Version: crd.Spec.Versions[0].Name, Kind: crd.Spec.Names.Kind + "List"})
		if err := Await(ctx, func(ctx context.Context) error { return c.Client.List(ctx, list, client.Limit(1)) }); err != nil {
			return fmt.Errorf("CRD %s: %w", crd.Name, err)
		}
	}
	return nil
}

// InstallStockKinds installs the stock kinds.
func (c *Cluster) InstallStockKinds(ctx context.Context) error {
	return c.InstallCRDs(ctx, Widget.CRD(), Gadget.CRD(), Database.CRD(), Tenant.CRD())
}

// DeadAPIService returns an APIService whose Service doesn't exist. Its Go type is in a module that nothing else here needs.
func DeadAPIService() client.Object {
	return &unstructured.Unstructured{Object: map[string]any{
		"apiVersion": "apiregistration.k8s.io/v1", "kind": "APIService",
		"metadata": map[string]any{"name": "v1.metrics.example.com"},
		"spec": map[string]any{
			"group": "metrics.example.com", "version": "v1", "groupPriorityMinimum": int64(100), "versionPriority": int64(100),
			"service": map[string]any{"namespace": "default", "name": "uninstalled"},
		},
	}}
}
