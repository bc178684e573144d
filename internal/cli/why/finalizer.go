package why

import (
	"context"
	"slices"
	"time"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"belay.dev/belay/internal/cli/display"
	"belay.dev/belay/internal/kube"
	"belay.dev/belay/policy/v1alpha1"
)

const (
	finalizerClaim        = "kubernetes.io/pvc-protection"
	finalizerVolume       = "kubernetes.io/pv-protection"
	finalizerInstances    = "customresourcecleanup.apiextensions.k8s.io"
	finalizerJobTracking  = "batch.kubernetes.io/job-tracking"
	finalizerLoadBalancer = "service.kubernetes.io/load-balancer-cleanup"
)

func wellKnown(finalizer string) bool {
	return slices.Contains([]string{
		finalizerClaim, finalizerVolume, finalizerInstances, finalizerJobTracking, finalizerLoadBalancer,
		metav1.FinalizerDeleteDependents, metav1.FinalizerOrphanDependents,
		v1alpha1.FinalizerCascade, v1alpha1.FinalizerChild, v1alpha1.FinalizerPolicy,
	}, finalizer)
}

// finalizers goes from the last to the first, so that the commands that remove
// them by position still work when pasted in order.
func (q *inquiry) finalizers(ctx context.Context, group []*kube.Object) []*Finding {
	var findings []*Finding
	for _, finalizer := range slices.Backward(group[0].Finalizers) {
		f, leak := q.finalizer(ctx, group, finalizer)
		if findings = append(findings, f); leak != "" {
			f.fix(q.force(group, finalizer, leak))
		}
	}
	return findings
}

// finalizer also says what removing the finalizer by force would leak; nothing, if that would not help.
func (q *inquiry) finalizer(ctx context.Context, group []*kube.Object, finalizer string) (f *Finding, leak string) {
	o := group[0]
	switch finalizer {
	case finalizerClaim:
		return q.claimInUse(ctx, o), "The volume may be deleted, or given to another claim, while a Pod still writes to it."
	case finalizerVolume:
		return q.volumeBound(ctx, o), "Its claim loses the volume, and the storage behind it may never be freed."
	case finalizerInstances:
		return q.instances(ctx, o), "Its objects stay in etcd, and come back if the CRD is installed again."
	case metav1.FinalizerDeleteDependents:
		return q.foreground(ctx, o), "It goes before its dependents, which the garbage collector still deletes."
	case metav1.FinalizerOrphanDependents:
		return q.orphaning(ctx, o), "The garbage collector then deletes the dependents that were meant to stay."
	case finalizerJobTracking:
		return confirmed(causeFinalizer, "finalizer %s waits for the Job controller to count this Pod", finalizer).because(q.controllerManager(o)),
			"Its Job may count its Pods wrongly."
	case finalizerLoadBalancer:
		return confirmed(causeFinalizer, "finalizer %s waits for the cloud controller to delete the load balancer", finalizer).because(q.lastWarning(ctx, o)),
			"The load balancer and its address stay at the provider, and go on costing money."
	case v1alpha1.FinalizerCascade, v1alpha1.FinalizerChild, v1alpha1.FinalizerPolicy:
		return q.belayFinalizer(ctx, o, finalizer)
	}
	f = confirmed(causeFinalizer, "finalizer %s has not been removed", finalizer).because(q.controllerOf(ctx, o, finalizer))
	return f, "This leaks whatever its controller would have cleaned up: cloud resources, data, objects elsewhere."
}

// controllerManager ends a chain in which the control plane has work to do and nothing in its way.
func (q *inquiry) controllerManager(o *kube.Object) *Finding {
	if len(q.client.BlindSpots()) > 0 || time.Since(began(o)) < settling {
		return q.unexplained(o, "kube-controller-manager is down or behind")
	}
	return guess(causeControlPlane, "nothing else is in the way, so kube-controller-manager is down or behind").fix(Fix{
		Risk: RiskSafe, Summary: "Check that kube-controller-manager renews its lease, then read its log.",
		Commands: []string{q.kubectl("get", "lease/kube-controller-manager", "-n", "kube-system", "-o", "yaml")},
	})
}

func (q *inquiry) dependents(ctx context.Context, owner *kube.Object, counts func(metav1.OwnerReference) bool) []*kube.Object {
	dependents, _ := partition(q.contentsOf(ctx, owner.Namespace).objects, func(o *kube.Object) bool {
		return slices.ContainsFunc(o.OwnerReferences, func(r metav1.OwnerReference) bool { return r.UID == owner.UID && counts(r) })
	})
	return dependents
}

func (q *inquiry) foreground(ctx context.Context, o *kube.Object) *Finding {
	blocking := q.dependents(ctx, o, func(r metav1.OwnerReference) bool { return r.BlockOwnerDeletion != nil && *r.BlockOwnerDeletion })
	if len(blocking) == 0 {
		return confirmed(causeForeground, "a foreground deletion waits for the garbage collector").because(q.controllerManager(o))
	}
	return confirmed(causeForeground, "a foreground deletion waits for %s", display.Count(len(blocking), "dependent", "dependents")).
		because(q.mustGo(ctx, o, blocking)...)
}

func (q *inquiry) orphaning(ctx context.Context, o *kube.Object) *Finding {
	f := confirmed(causeFinalizer, "finalizer orphan waits for the garbage collector to detach the dependents")
	dependents := q.dependents(ctx, o, func(metav1.OwnerReference) bool { return true })
	for _, dependent := range firstOfEachKind(dependents) {
		f.because(q.blockedUpdate(ctx, dependent))
	}
	if len(f.Because) == 0 {
		f.because(q.controllerManager(o))
	}
	return f
}

func (q *inquiry) instances(ctx context.Context, crd *kube.Object) *Finding {
	f := confirmed(causeInstances, "the API server deletes the CRD's objects first")
	kind, err := q.client.Resolve(crd.Name)
	if err != nil {
		q.client.Note(crd.Name, err)
		return f
	}
	objects, failures := q.client.List(ctx, kube.Query{Kinds: []kube.Kind{kind}})
	if f.because(q.unlistable(ctx, failures)...).because(q.mustGo(ctx, crd, objects)...); len(f.Because) == 0 {
		f.because(q.unexplained(crd, "the API server has yet to notice that they are gone"))
	}
	return f
}

// mustGo explains objects that the control plane has to delete before waiter can go.
func (q *inquiry) mustGo(ctx context.Context, waiter *kube.Object, objects []*kube.Object) []*Finding {
	terminating, alive := partition(objects, (*kube.Object).Terminating)
	findings := q.explainEach(ctx, terminating)
	if len(alive) == 0 {
		return findings
	}
	f := confirmed(causeInProgress, "%s not been deleted yet", subject(alive, "has", "have")).about(alive...)
	for _, o := range firstOfEachKind(alive) {
		f.because(q.deadWebhooks(ctx, o, admissionregistrationv1.Delete)...)
	}
	if len(f.Because) == 0 {
		f.because(q.controllerManager(waiter))
	}
	return append(findings, f)
}

func firstOfEachKind(objects []*kube.Object) []*kube.Object {
	var firsts []*kube.Object
	for _, o := range objects {
		if len(firsts) < maxBranches && !slices.ContainsFunc(firsts, func(f *kube.Object) bool { return f.Kind.GroupKind == o.Kind.GroupKind }) {
			firsts = append(firsts, o)
		}
	}
	return firsts
}
