package helm

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"belay.dev/belay/internal/kube"
	"belay.dev/belay/policy/object"
)

// StorageResource gives the resource of one of the [StorageKinds].
func StorageResource(kind schema.GroupKind) schema.GroupVersionResource {
	if kind == kindConfigMap {
		return corev1.SchemeGroupVersion.WithResource("configmaps")
	}
	return corev1.SchemeGroupVersion.WithResource("secrets")
}

// List reads, live, the labels of the selected records in a namespace, or in all.
func List(ctx context.Context, api *kube.Client, namespace string, selector labels.Set) ([]Record, error) {
	var records []Record
	for _, kind := range StorageKinds {
		_, err := api.Each(ctx, StorageResource(kind), namespace, metav1.ListOptions{LabelSelector: selector.String()}, func(m *metav1.ObjectMeta) {
			if record, ok := RecordOf(object.NewObject(kind, m)); ok {
				records = append(records, record)
			}
		})
		if err != nil {
			return nil, fmt.Errorf("listing Helm's records: %w", err)
		}
	}
	return records, nil
}

// ReadHistory reads, live, the history of a release's name in the namespace that stores it.
func ReadHistory(ctx context.Context, api *kube.Client, namespace, name string) (History, error) {
	records, err := List(ctx, api, namespace, RecordsOf(name))
	return History(records).sorted(), err
}

// StorageNamespaces lists where the release of an installed object may be stored, the likeliest place first.
// Helm uses the release's own namespace. Flux uses that of the HelmRelease, or the one that this names.
func StorageNamespaces(ctx context.Context, api *kube.Client, kinds object.Kinds, o *object.Object) ([]string, error) {
	release, ok := ReleaseOf(o)
	if !ok {
		return nil, nil
	}
	flux, ok := FluxReleaseOf(o)
	if !ok {
		return []string{release.Namespace}, nil
	}
	candidates := []string{flux.Namespace, release.Namespace}
	if served, ok := kinds[KindFluxRelease]; ok {
		whole, err := get(ctx, api, served.Resource, flux)
		if err != nil {
			return nil, err
		}
		// The status has the old place while Flux moves a release, which it does by an uninstall.
		for _, part := range []string{"spec", "status"} {
			named, _, _ := unstructured.NestedString(whole.Object, part, "storageNamespace")
			candidates = slices.Insert(candidates, 0, named)
		}
	}
	var namespaces []string
	for _, namespace := range candidates {
		if validNamespace(namespace) && !slices.Contains(namespaces, namespace) {
			namespaces = append(namespaces, namespace)
		}
	}
	return namespaces, nil
}

// ReadContent reads what a record stores now. It is empty if the record has gone.
func ReadContent(ctx context.Context, api *kube.Client, record Record) (Content, error) {
	var content Content
	whole, err := get(ctx, api, StorageResource(record.Kind), record.Ref)
	if err == nil {
		content.Data.Release, _, _ = unstructured.NestedString(whole.Object, "data", "release")
	}
	return content, err
}

// Read reads and decodes a record.
func Read(ctx context.Context, api *kube.Client, record Record) (*Release, error) {
	content, err := ReadContent(ctx, api, record)
	if err != nil {
		return nil, err
	}
	release, err := Decode(record.Kind, content)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", record.Ref, err)
	}
	return release, nil
}

// get returns an empty object for one that doesn't exist.
func get(ctx context.Context, api *kube.Client, resource schema.GroupVersionResource, ref object.Ref) (*unstructured.Unstructured, error) {
	ctx, cancel := context.WithTimeout(ctx, kube.RequestTimeout)
	defer cancel()
	whole, err := api.GetWhole(ctx, resource, ref.Namespace, ref.Name)
	if kube.Gone(err, ref) {
		return &unstructured.Unstructured{}, nil
	}
	if err != nil {
		return nil, fmt.Errorf("reading %s: %w", ref, err)
	}
	return whole, nil
}
