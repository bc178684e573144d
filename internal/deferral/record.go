// Package deferral keeps the deletes that a TeardownPolicy puts off while a Helm release is uninstalled.
//
// The deletes of one uninstall are stored in one DeferredUninstall, here called a record. Nothing is
// stored on the objects themselves: there, anyone who may patch one could have Belay delete it.
package deferral

import (
	"context"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"belay.dev/belay/internal/kube"
	"belay.dev/belay/policy"
	"belay.dev/belay/policy/v1alpha1"
)

// Record is the deferred deletes of one uninstall.
type Record = v1alpha1.DeferredUninstall

// The kind and the resource of the records.
var (
	Kind     = v1alpha1.GroupVersion.WithKind("DeferredUninstall")
	Resource = v1alpha1.GroupVersion.WithResource("deferreduninstalls")
)

// List reads the records. Without their CRD there are none.
func List(ctx context.Context, api *kube.Client) ([]Record, error) {
	ctx, cancel := context.WithTimeout(ctx, kube.RequestTimeout)
	defer cancel()
	var records v1alpha1.DeferredUninstallList
	list, err := api.Dynamic.Resource(Resource).List(ctx, metav1.ListOptions{})
	if err != nil && api.IgnoreUndefined(ctx, Resource, err) == nil {
		return nil, nil
	}
	if err == nil {
		err = runtime.DefaultUnstructuredConverter.FromUnstructured(list.UnstructuredContent(), &records)
	}
	if err != nil {
		return nil, fmt.Errorf("listing %s: %w", Resource.Resource, err)
	}
	return records.Items, nil
}

// Of returns the record that defers the delete of the object with that UID, or nil.
func Of(records []Record, uid types.UID) *Record {
	for i := range records {
		if slices.ContainsFunc(records[i].Spec.Deletes, func(d v1alpha1.DeferredDelete) bool { return d.UID == uid }) {
			return &records[i]
		}
	}
	return nil
}

// Released says whether someone has asked for a record's deletes to be made now.
func Released(r *Record) bool { return r.Labels[v1alpha1.LabelTeardown] == v1alpha1.TeardownReleased }

// Override gives the arguments of the kubectl command that has Belay make a record's deletes now.
func Override(r *Record) []string {
	return []string{"label", "deferreduninstall", r.Name, v1alpha1.LabelTeardown + "=" + v1alpha1.TeardownReleased}
}

// Ref names the object that a record refers to.
func Ref(o v1alpha1.ObjectReference) policy.Ref {
	return policy.Ref{Kind: kindOf(o.ResourceReference), Namespace: o.Namespace, Name: o.Name}
}

func kindOf(r v1alpha1.ResourceReference) schema.GroupKind {
	return schema.GroupKind{Group: r.Group, Kind: r.Kind}
}
