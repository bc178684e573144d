package operators

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// SourceAnnotation is where the Dispatcher notes "namespace/name" of a Secret's source.
const SourceAnnotation = "example.com/source"

// Dispatcher puts a Secret for each source into each selected namespace. Its flaw: it never deletes one.
type Dispatcher struct {
	// Home is the namespace of the sources: ConfigMaps with the labels Sources.
	Home    string
	Sources client.MatchingLabels
	// Targets selects the namespaces.
	Targets client.MatchingLabels
}

// Pass creates the Secrets that are missing.
func (d Dispatcher) Pass(ctx context.Context, c client.Client) error {
	var namespaces corev1.NamespaceList
	if err := c.List(ctx, &namespaces, d.Targets); err != nil {
		return err
	}
	for _, ns := range namespaces.Items {
		if err := d.fill(ctx, c, ns.Name); err != nil {
			return err
		}
	}
	return nil
}

func (d Dispatcher) fill(ctx context.Context, c client.Client, namespace string) error {
	// In this order, a Secret that went with its source is never missed while the source still looks alive.
	var (
		secrets corev1.SecretList
		sources corev1.ConfigMapList
	)
	if err := c.List(ctx, &secrets, client.InNamespace(namespace)); err != nil {
		return err
	}
	if err := c.List(ctx, &sources, client.InNamespace(d.Home), d.Sources); err != nil {
		return err
	}
	for _, source := range sources.Items {
		if source.DeletionTimestamp != nil || slices.ContainsFunc(secrets.Items, func(s corev1.Secret) bool { return s.Name == source.Name }) {
			continue
		}
		if err := c.Create(ctx, &corev1.Secret{
			ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: source.Name, Annotations: map[string]string{SourceAnnotation: d.Home + "/" + source.Name}},
			StringData: source.Data,
		}); err != nil {
			return err
		}
	}
	return nil
}
