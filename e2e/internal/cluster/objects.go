package cluster

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	corev1 "k8s.io/api/core/v1"
	eventsv1 "k8s.io/api/events/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// UniqueName appends a random suffix to prefix.
func UniqueName(prefix string) string { return prefix + "-" + rand.String(5) }

// CreateNamespace creates a namespace of exactly that name.
func (c *Cluster) CreateNamespace(ctx context.Context, name string, labels map[string]string) (*corev1.Namespace, error) {
	ns := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: labels}}
	return ns, c.Client.Create(ctx, ns)
}

// Metadata reads the current metadata of the object that obj names, and leaves obj alone.
func (c *Cluster) Metadata(ctx context.Context, obj client.Object) (*metav1.PartialObjectMetadata, error) {
	gvk, err := c.Client.GroupVersionKindFor(obj)
	if err != nil {
		return nil, err
	}
	live := &metav1.PartialObjectMetadata{}
	live.SetGroupVersionKind(gvk)
	return live, c.Client.Get(ctx, client.ObjectKeyFromObject(obj), live)
}

// CheckGone succeeds if there is no object of obj's name or, where obj has a UID, none with that UID.
func (c *Cluster) CheckGone(ctx context.Context, obj client.Object) error {
	live, err := c.Metadata(ctx, obj)
	if err != nil {
		return client.IgnoreNotFound(err)
	}
	if obj.GetUID() != "" && obj.GetUID() != live.UID {
		return nil
	}
	return fmt.Errorf("%s %s still exists: terminating %t, finalizers %v, annotations %v",
		live.Kind, client.ObjectKeyFromObject(obj), live.DeletionTimestamp != nil, live.Finalizers, live.Annotations)
}

// AwaitGone waits until CheckGone succeeds for each object.
func (c *Cluster) AwaitGone(ctx context.Context, objs ...client.Object) error {
	for _, obj := range objs {
		if err := Await(ctx, func(ctx context.Context) error { return c.CheckGone(ctx, obj) }); err != nil {
			return err
		}
	}
	return nil
}

// Change reads obj, calls edit and updates it, again after a conflict.
func (c *Cluster) Change(ctx context.Context, obj client.Object, edit func()) error {
	backoff := retry.DefaultRetry
	backoff.Steps = 50
	return retry.RetryOnConflict(backoff, func() error {
		if err := c.Client.Get(ctx, client.ObjectKeyFromObject(obj), obj); err != nil {
			return err
		}
		edit()
		return c.Client.Update(ctx, obj)
	})
}

// RemoveFinalizer removes one finalizer. An object that is gone is no error.
func (c *Cluster) RemoveFinalizer(ctx context.Context, obj client.Object, finalizer string) error {
	return client.IgnoreNotFound(c.Change(ctx, obj, func() {
		obj.SetFinalizers(slices.DeleteFunc(obj.GetFinalizers(), func(f string) bool { return f == finalizer }))
	}))
}

// EventsOn lists the events about obj, by its UID.
func (c *Cluster) EventsOn(ctx context.Context, obj client.Object) ([]eventsv1.Event, error) {
	var list eventsv1.EventList
	err := c.Client.List(ctx, &list, client.MatchingFields{"regarding.uid": string(obj.GetUID())})
	return list.Items, err
}

// Decode reads YAML documents. Kinds in Scheme come back as their Go types, others as Unstructured.
func Decode(manifest []byte) ([]client.Object, error) {
	var objs []client.Object
	for reader := yaml.NewYAMLReader(bufio.NewReader(bytes.NewReader(manifest))); ; {
		document, err := reader.Read()
		if errors.Is(err, io.EOF) {
			return objs, nil
		} else if err != nil {
			return nil, err
		}
		loose := &unstructured.Unstructured{}
		if err := yaml.Unmarshal(document, &loose.Object); err != nil {
			return nil, err
		}
		if len(loose.Object) == 0 {
			continue
		}
		empty, _ := Scheme.New(loose.GroupVersionKind())
		typed, known := empty.(client.Object)
		if !known {
			objs = append(objs, loose)
			continue
		}
		if err := yaml.UnmarshalStrict(document, typed); err != nil {
			return nil, fmt.Errorf("%s %s: %w", loose.GetKind(), loose.GetName(), err)
		}
		objs = append(objs, typed)
	}
}
