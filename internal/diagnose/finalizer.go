package diagnose

import (
	"context"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"belay.dev/belay/internal/kube"
	"belay.dev/belay/internal/write/change"
	"belay.dev/belay/policy/object"
)

// Finalizers of the control plane for which there is more to say than whose they are.
const (
	finalizerClaim        = "kubernetes.io/pvc-protection"
	finalizerVolume       = "kubernetes.io/pv-protection"
	finalizerInstances    = "customresourcecleanup.apiextensions.k8s.io"
	finalizerJobTracking  = "batch.kubernetes.io/job-tracking"
	finalizerLoadBalancer = "service.kubernetes.io/load-balancer-cleanup"
)

const leaksCleanUp = "This leaks whatever its controller would have cleaned up: cloud resources, data, objects elsewhere."

// examinedSingly has the kinds whose objects can be stuck for different reasons under the same finalizers.
var examinedSingly = []schema.GroupKind{object.KindNamespace, podKind, volumeKind}

// finalizers goes from the last to the first, so that the commands that remove
// them by position still work when pasted in order.
func (x *Examiner) finalizers(ctx context.Context, group []*kube.Object) []*Finding {
	o := group[0]
	var findings []*Finding
	for _, finalizer := range slices.Backward(o.Finalizers) {
		f, leak := x.finalizer(ctx, group, finalizer)
		if x.unwritable[o.UID] && len(f.Because) == 0 {
			f.aside()
		}
		findings = append(findings, f)
		if leak != "" && !x.refusedRemoval(ctx, o, finalizer).seen {
			f.fix(x.force(group, finalizer, leak))
		}
	}
	return findings
}

// finalizer also says what removing the finalizer by force would leak; nothing, if that is not to be offered.
func (x *Examiner) finalizer(ctx context.Context, group []*kube.Object, finalizer string) (f *Finding, leak string) {
	o := group[0]
	switch finalizer {
	case finalizerClaim:
		return x.claimInUse(ctx, o)
	case finalizerVolume:
		return x.volumeBound(ctx, o)
	case finalizerInstances:
		return x.instances(ctx, o), "Its objects stay in etcd, and come back if the CRD is installed again."
	case metav1.FinalizerDeleteDependents:
		return x.foreground(ctx, o)
	case metav1.FinalizerOrphanDependents:
		return x.orphaning(ctx, o), "The garbage collector then deletes the dependents that were meant to stay."
	case finalizerJobTracking:
		return confirmed(causeFinalizer, "finalizer %s waits for the Job controller to count this Pod", finalizer).because(x.controllerManager(o)),
			"Its Job may count its Pods wrongly."
	case finalizerLoadBalancer:
		return confirmed(causeFinalizer, "finalizer %s waits for the cloud controller to delete the load balancer", finalizer).
				because(x.complaints(ctx, group)...).because(x.lastWarning(ctx, o)),
			"The load balancer and its address stay at the provider, and go on costing money."
	}
	switch object.ClassOf(finalizer) {
	case object.ByBelay:
		return x.belayFinalizer(ctx, o, finalizer)
	case object.ByControlPlane:
		return confirmed(causeFinalizer, "finalizer %s is Kubernetes' own: kube-controller-manager removes it once nothing uses the object", finalizer).
				because(x.complaints(ctx, group)...).because(x.lastWarning(ctx, o)).because(x.related(ctx, group)...),
			"Whatever still uses the object loses it, and what it stands for may never be freed."
	}
	return x.operatorFinalizer(ctx, group, finalizer)
}

// operatorFinalizer explains a finalizer that neither Kubernetes nor Belay removes.
func (x *Examiner) operatorFinalizer(ctx context.Context, group []*kube.Object, finalizer string) (f *Finding, leak string) {
	o := group[0]
	attached := x.attachmentsOf(ctx, o, finalizer)
	awaited := found(attached)
	if attached == nil {
		awaited = x.related(ctx, group)
	}
	controller := x.Controller(ctx, o, finalizer)
	f = confirmed(causeFinalizer, "finalizer %s has not been removed", finalizer).because(x.complaints(ctx, group)...).because(awaited...)
	// A refusal that the object reports shows that its controller runs, wherever that is.
	if unseen := controller.State == ControllerOutside || controller.State == ControllerUnknown; unseen {
		if refused := x.cleanUpRefused(ctx, o, kube.Ref{}); refused != nil {
			return f.because(refused), ""
		}
	}
	if controller.State == ControllerOutside {
		// Nothing in the cluster can show that it has stopped, so there is no ground for force.
		return f.because(controller.Finding), ""
	}
	missing := x.namedAndGone(ctx, o)
	if controller.State != ControllerRunning {
		for _, m := range missing {
			m.aside()
		}
		return f.because(controller.Finding).because(missing...), leaksCleanUp
	}
	if attached != nil {
		// The attacher needs the volume in order to detach it, and removes this finalizer once it has.
		return f, ""
	}
	refused := x.cleanUpRefused(ctx, o, controller.Account)
	if refused != nil && refused.Confirmed {
		// The clean-up works, and force would only get round what someone has protected.
		return f.because(refused), ""
	}
	suspected := found(append(missing, refused)...)
	if len(awaited)+len(suspected) > 0 || x.unwritable[o.UID] {
		controller.Finding.aside()
	}
	return f.because(suspected...).because(controller.Finding), leaksCleanUp
}

// controllerManager ends a chain in which the control plane has work to do on o.
// It is nil if something else is known to keep it from that.
func (x *Examiner) controllerManager(o *kube.Object) *Finding {
	switch {
	case x.unwritable[o.UID]:
		return nil
	case len(x.cluster.BlindSpots()) > 0 || x.cluster.Now().Sub(Began(o)) < settling:
		return x.unexplained(o, "kube-controller-manager is down or behind")
	}
	return guess(causeControlPlane, "nothing else is in the way, so kube-controller-manager is down or behind").fix(Fix{
		Risk: RiskSafe, Summary: "Check that kube-controller-manager renews its lease, then read its log.",
		Commands: x.Commands(change.RunKubectl("get", "lease/kube-controller-manager", "-n", "kube-system", "-o", "yaml")),
	})
}
