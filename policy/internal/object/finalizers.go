package object

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"belay.dev/belay/policy/v1alpha1"
)

// HasFinalizer says whether the object carries that finalizer.
func (o *Object) HasFinalizer(name string) bool { return slices.Contains(o.Finalizers, name) }

// WithFinalizer returns the object with or without that finalizer.
func (o *Object) WithFinalizer(name string, present bool) *Object {
	if o.HasFinalizer(name) == present {
		return o
	}
	out := *o
	if present {
		out.Finalizers = append(slices.Clone(o.Finalizers), name)
	} else {
		out.Finalizers = slices.DeleteFunc(slices.Clone(o.Finalizers), func(f string) bool { return f == name })
	}
	return &out
}

// OtherFinalizers lists the finalizers that a cascade waits for: all but Belay's and the collector's.
func (o *Object) OtherFinalizers() []string {
	return slices.DeleteFunc(slices.Clone(o.Finalizers), func(f string) bool {
		return OwnFinalizer(f) || f == metav1.FinalizerDeleteDependents || f == metav1.FinalizerOrphanDependents
	})
}

// OwnFinalizer says whether a finalizer is one of Belay's.
func OwnFinalizer(name string) bool {
	return name == v1alpha1.FinalizerChild || name == v1alpha1.FinalizerCascade || name == v1alpha1.FinalizerPolicy
}

var controlPlaneFinalizers = []string{
	metav1.FinalizerDeleteDependents,
	metav1.FinalizerOrphanDependents,
	"batch.kubernetes.io/job-tracking",
	"customresourcecleanup.apiextensions.k8s.io",
	"kubernetes.io/pv-controller",
	"kubernetes.io/pv-protection",
	"kubernetes.io/pvc-protection",
	"kubernetes.io/vac-protection",
	"networking.k8s.io/service-cidr-finalizer",
	"resource.kubernetes.io/delete-protection",
	"scheduling.k8s.io/podgroup-protection",
	"service.kubernetes.io/load-balancer-cleanup",
}

// ControlPlaneFinalizer says whether Kubernetes' own controllers clear a finalizer.
// They need no operator, and none of the access that lives in a namespace.
func ControlPlaneFinalizer(name string) bool { return slices.Contains(controlPlaneFinalizers, name) }
