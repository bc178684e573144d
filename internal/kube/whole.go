package kube

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"belay.dev/belay/internal/cluster"
	"belay.dev/belay/policy/object"
)

// Whole reads an object into a struct that names only the fields it needs. If there is none, [Absent] recognises the error.
func Whole[T any](ctx context.Context, r *Reader, ref Ref) (*T, error) {
	kind, served := r.Kind(ref.GroupKind())
	if !served {
		return nil, fmt.Errorf("%s: %w", ref.GroupKind(), object.ErrNotServed)
	}
	into := new(T)
	err := kind.inAnyVersion(func(version string) error {
		raw, err := r.API.source.GetWhole(ctx, kind.address(version, ref.Namespace, ref.Name))
		if err != nil {
			return err
		}
		return json.Unmarshal(raw, into)
	})
	if err != nil {
		return nil, err
	}
	return into, nil
}

// ListJSON reads a kind's whole objects, in a namespace or in all, into structs that name only the fields they need.
func ListJSON[T any](ctx context.Context, r *Reader, kind Kind, namespace string) ([]T, error) {
	return SelectJSON[T](ctx, r, kind, namespace, metav1.ListOptions{})
}

// SelectJSON is ListJSON with selectors. Both return what files have of a list together with [cluster.ErrPartlyInFiles].
func SelectJSON[T any](ctx context.Context, r *Reader, kind Kind, namespace string, options metav1.ListOptions) ([]T, error) {
	if len(kind.Versions) == 0 {
		return nil, object.ErrNotServed
	}
	if !kind.Namespaced {
		namespace = ""
	}
	var items []T
	err := kind.inAnyVersion(func(version string) error {
		items = nil
		return r.API.source.EachWhole(ctx, cluster.Selection{Resource: kind.At(version), Namespace: namespace, Options: options}, func(raw json.RawMessage) error {
			var item T
			err := json.Unmarshal(raw, &item)
			items = append(items, item)
			return err
		})
	})
	if err != nil && !errors.Is(err, cluster.ErrPartlyInFiles) {
		return nil, err
	}
	return items, err
}
