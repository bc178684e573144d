package deferral

import (
	"cmp"
	"context"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"belay.dev/belay/internal/kube"
	"belay.dev/belay/policy"
	"belay.dev/belay/policy/v1alpha1"
)

// Survey reads, live, the objects that an uninstall may be waiting for.
func Survey(ctx context.Context, api *kube.Client, spec *v1alpha1.DeferredUninstallSpec) (survey policy.Survey) {
	var mu sync.Mutex
	var reads errgroup.Group
	reads.SetLimit(concurrentReads)
	read := func(r v1alpha1.ResourceReference, find func() ([]*policy.Object, error)) {
		reads.Go(func() error {
			found, err := find()
			err = api.IgnoreUndefined(ctx, ResourceOf(r), err)
			mu.Lock()
			defer mu.Unlock()
			if survey.Objects = append(survey.Objects, found...); err != nil {
				survey.Blind = append(survey.Blind, policy.BlindSpot{Kind: kindOf(r), Err: err})
			}
			return nil
		})
	}
	for _, dependent := range spec.Dependents {
		read(dependent.ResourceReference, func() ([]*policy.Object, error) {
			o, err := api.Get(ctx, ResourceOf(dependent.ResourceReference), Ref(dependent))
			if o == nil || o.UID != dependent.UID {
				return nil, err
			}
			return []*policy.Object{o}, nil
		})
	}
	for _, defined := range spec.Definitions {
		read(defined, func() (found []*policy.Object, err error) {
			_, err = api.Each(ctx, ResourceOf(defined), "", metav1.ListOptions{}, func(m *metav1.ObjectMeta) {
				if len(m.Finalizers) > 0 {
					found = append(found, policy.NewObject(kindOf(defined), m))
				}
			})
			return found, err
		})
	}
	_ = reads.Wait()
	slices.SortFunc(survey.Objects, func(a, b *policy.Object) int { return cmp.Compare(a.String(), b.String()) })
	slices.SortFunc(survey.Blind, func(a, b policy.BlindSpot) int { return cmp.Compare(a.Kind.String(), b.Kind.String()) })
	return survey
}

// ResourceOf gives the resource that a record refers to.
func ResourceOf(r v1alpha1.ResourceReference) schema.GroupVersionResource {
	return schema.GroupVersionResource{Group: r.Group, Version: r.Version, Resource: r.Resource}
}

// InOrder lists a record's deletes once each: workloads first, and access last.
func InOrder(r *Record) []v1alpha1.DeferredDelete {
	wave := func(d v1alpha1.DeferredDelete) int {
		if d.Group == "apps" || d.Group == "batch" || d.Group == "" && d.Kind == "Pod" {
			return policy.WaveFirst
		}
		return policy.Wave(kindOf(d.ResourceReference))
	}
	deletes := slices.Clone(r.Spec.Deletes)
	slices.SortFunc(deletes, func(a, b v1alpha1.DeferredDelete) int {
		return cmp.Or(cmp.Compare(wave(a), wave(b)), cmp.Compare(Ref(a.ObjectReference).String(), Ref(b.ObjectReference).String()), cmp.Compare(a.UID, b.UID))
	})
	return slices.CompactFunc(deletes, func(a, b v1alpha1.DeferredDelete) bool { return a.UID == b.UID })
}
