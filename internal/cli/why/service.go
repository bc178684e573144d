package why

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"belay.dev/belay/internal/kube"
)

// backend explains the Service behind something that is known to fail.
func (q *inquiry) backend(ctx context.Context, namespace, name string) *Finding {
	if down := q.serviceDown(ctx, namespace, name); down != nil {
		return down
	}
	return guess(causeUnknown, "Service/%s/%s is not seen to be down, so suspect its certificate, its port or a network policy", namespace, name).
		fix(Fix{Risk: RiskSafe, Summary: "Read the log of the server behind it.", Commands: []string{q.kubectl("logs", "service/"+name, "-n", namespace, "--tail=50")}})
}

// serviceDown is nil unless the Service is seen to have nothing behind it.
func (q *inquiry) serviceDown(ctx context.Context, namespace, name string) *Finding {
	ref := kube.Ref{Kind: "Service", Namespace: namespace, Name: name}
	service, err := q.client.Typed.CoreV1().Services(namespace).Get(ctx, name, metav1.GetOptions{})
	switch {
	case kube.Absent(err):
		f := confirmed(causeServiceGone, "its %s doesn't exist", ref)
		f.Objects = []kube.Ref{ref}
		return f.fix(Fix{Risk: RiskSafe, Summary: "Install again what provided " + ref.String() + "."})
	case err != nil:
		q.client.Note(ref.String(), err)
		return nil
	case service.Spec.Type == corev1.ServiceTypeExternalName || q.mayHaveEndpoints(ctx, ref):
		return nil
	}
	f := confirmed(causeNoEndpoints, "its %s has no ready endpoint", ref)
	f.Objects = []kube.Ref{ref}
	if len(service.Spec.Selector) > 0 {
		for _, w := range q.workloadsIn(ctx, namespace) {
			if labels.SelectorFromSet(service.Spec.Selector).Matches(labels.Set(w.template.Labels)) {
				f.because(q.workloadDown(w))
			}
		}
	}
	if len(f.Because) == 0 {
		f.fix(Fix{Risk: RiskSafe, Summary: "Bring back the Pods behind " + ref.String() + ".", Commands: []string{q.kubectl("describe", "service/"+name, "-n", namespace)}})
	}
	return f
}

func (q *inquiry) mayHaveEndpoints(ctx context.Context, service kube.Ref) bool {
	list, err := q.client.Typed.DiscoveryV1().EndpointSlices(service.Namespace).List(ctx, metav1.ListOptions{
		LabelSelector: discoveryv1.LabelServiceName + "=" + service.Name,
	})
	if err != nil {
		q.client.Note("the endpoints of "+service.String(), err)
		return true
	}
	for _, slice := range list.Items {
		for _, endpoint := range slice.Endpoints {
			if endpoint.Conditions.Ready == nil || *endpoint.Conditions.Ready {
				return true
			}
		}
	}
	return false
}
