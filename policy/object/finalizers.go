package object

import (
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"belay.dev/belay/policy/v1alpha1"
)

// FinalizerClass says who removes a finalizer.
type FinalizerClass int

// The classes of finalizers.
const (
	// ByOperator is the class of every finalizer that is in no other. Only these can be left
	// behind when a workload or its access is deleted.
	ByOperator FinalizerClass = iota
	// ByBelay finalizers are Belay's own.
	ByBelay
	// ByCollector finalizers record the propagation policy of a delete, for the garbage collector.
	ByCollector
	// ByControlPlane finalizers are removed by Kubernetes' other controllers.
	ByControlPlane
)

var finalizerClasses = map[string]FinalizerClass{
	v1alpha1.FinalizerChild:   ByBelay,
	v1alpha1.FinalizerCascade: ByBelay,
	v1alpha1.FinalizerPolicy:  ByBelay,

	metav1.FinalizerDeleteDependents: ByCollector,
	metav1.FinalizerOrphanDependents: ByCollector,

	"batch.kubernetes.io/job-tracking":            ByControlPlane,
	"customresourcecleanup.apiextensions.k8s.io":  ByControlPlane,
	"kubernetes.io/pv-controller":                 ByControlPlane,
	"kubernetes.io/pv-protection":                 ByControlPlane,
	"kubernetes.io/pvc-protection":                ByControlPlane,
	"kubernetes.io/vac-protection":                ByControlPlane,
	"networking.k8s.io/service-cidr-finalizer":    ByControlPlane,
	"resource.kubernetes.io/delete-protection":    ByControlPlane,
	"scheduling.k8s.io/podgroup-protection":       ByControlPlane,
	"service.kubernetes.io/load-balancer-cleanup": ByControlPlane,
}

// ClassOf says who removes a finalizer.
func ClassOf(finalizer string) FinalizerClass { return finalizerClasses[finalizer] }

// KnownFinalizers lists, in order, those that no operator removes.
func KnownFinalizers() []string { return slices.Sorted(maps.Keys(finalizerClasses)) }

// OwnFinalizer says whether a finalizer is one of Belay's.
func OwnFinalizer(name string) bool { return ClassOf(name) == ByBelay }

// ControlPlaneFinalizer says whether Kubernetes itself removes a finalizer.
// That needs no operator, and none of the access that lives in a namespace.
func ControlPlaneFinalizer(name string) bool {
	return ClassOf(name) == ByCollector || ClassOf(name) == ByControlPlane
}

// FinalizersBy lists those of the object's finalizers that are in one of the classes.
func (o *Object) FinalizersBy(classes ...FinalizerClass) []string {
	var names []string
	for _, name := range o.Finalizers {
		if slices.Contains(classes, ClassOf(name)) {
			names = append(names, name)
		}
	}
	return names
}

// Finalized says whether an operator has work to do when the object is deleted.
func (o *Object) Finalized() bool { return len(o.FinalizersBy(ByOperator)) > 0 }

// OtherFinalizers lists the finalizers that a cascade waits for: all but Belay's and the collector's.
func (o *Object) OtherFinalizers() []string { return o.FinalizersBy(ByOperator, ByControlPlane) }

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
