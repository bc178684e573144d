package diagnose

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"belay.dev/belay/internal/kube"
	"belay.dev/belay/internal/write/change"
)

// backend explains the Service behind something that is known to fail.
func (x *Examiner) backend(ctx context.Context, namespace, name string) *Finding {
	if down := x.serviceDown(ctx, namespace, name); down != nil {
		return down
	}
	return guess(causeUnknown, "Service/%s/%s is not seen to be down, so suspect its certificate, its port or a network policy", namespace, name).
		fix(Fix{Risk: RiskSafe, Summary: "Read the log of the server behind it.", Commands: x.Commands(change.RunKubectl("logs", "service/"+name, "-n", namespace, "--tail=50"))})
}

// serviceDown is nil unless the Service is seen to have nothing behind it.
func (x *Examiner) serviceDown(ctx context.Context, namespace, name string) *Finding {
	ref := kube.Ref{Kind: "Service", Namespace: namespace, Name: name}
	return x.services.get(ref, func() *Finding {
		service, err := kube.Whole[corev1.Service](ctx, x.cluster, ref)
		switch {
		case kube.Absent(err):
			return confirmed(causeServiceGone, "its %s doesn't exist", ref).naming(ref).
				fix(Fix{Risk: RiskSafe, Summary: "Install again what provided " + ref.String() + "."})
		case err != nil:
			x.cluster.Note(ref.String(), err)
			return nil
		case service.Spec.Type == corev1.ServiceTypeExternalName || x.mayHaveEndpoints(ctx, ref):
			return nil
		}
		f := confirmed(causeNoEndpoints, "its %s has no ready endpoint", ref).naming(ref)
		if len(service.Spec.Selector) > 0 {
			for _, w := range slices.Concat(x.workloadsIn(ctx, namespace).items, x.loosePods(ctx, namespace)) {
				if labels.SelectorFromSet(service.Spec.Selector).Matches(w.podLabels) {
					f.because(x.workloadDown(ctx, w))
				}
			}
		}
		if len(f.Because) == 0 {
			f.fix(Fix{Risk: RiskSafe, Summary: "Bring back the Pods behind " + ref.String() + ".", Commands: x.Commands(change.RunKubectl("describe", "service/"+name, "-n", namespace))})
		}
		return f
	})
}

// mayHaveEndpoints doesn't count an endpoint on a dead node, which stays ready until the control plane notices.
func (x *Examiner) mayHaveEndpoints(ctx context.Context, service kube.Ref) bool {
	list, err := selectWhole[discoveryv1.EndpointSlice](ctx, x, endpointSliceKind, service.Namespace, metav1.ListOptions{
		LabelSelector: discoveryv1.LabelServiceName + "=" + service.Name,
	})
	if err != nil {
		x.cluster.Note("the endpoints of "+service.String(), err)
		return true
	}
	for _, slice := range list {
		for _, endpoint := range slice.Endpoints {
			if ptr.Deref(endpoint.Conditions.Ready, true) && x.nodeDown(ctx, ptr.Deref(endpoint.NodeName, "")) == nil {
				return true
			}
		}
	}
	return false
}
