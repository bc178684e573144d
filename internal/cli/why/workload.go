package why

import (
	"cmp"
	"context"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"belay.dev/belay/internal/kube"
)

// workload is a Deployment, StatefulSet or DaemonSet.
type workload struct {
	kube.Ref
	template      corev1.PodTemplateSpec
	wanted, ready int32
}

func (w workload) account() account {
	return account{w.Namespace, cmp.Or(w.template.Spec.ServiceAccountName, "default")}
}

func (w workload) target() string { return strings.ToLower(w.Kind) + "/" + w.Name }

// workloadsIn covers every namespace for an empty name.
func (q *inquiry) workloadsIn(ctx context.Context, namespace string) []workload {
	return q.workloads.get(namespace, func() []workload {
		var all []workload
		add := func(kind string, m metav1.ObjectMeta, template corev1.PodTemplateSpec, wanted, ready int32) {
			all = append(all, workload{kube.Ref{Group: "apps", Kind: kind, Namespace: m.Namespace, Name: m.Name}, template, wanted, ready})
		}
		where := " in " + cmp.Or(namespace, "all namespaces")
		apps := q.client.Typed.AppsV1()
		if list, err := apps.Deployments(namespace).List(ctx, metav1.ListOptions{}); err != nil {
			q.client.Note("deployments.apps"+where, err)
		} else {
			for _, d := range list.Items {
				add("Deployment", d.ObjectMeta, d.Spec.Template, ptr.Deref(d.Spec.Replicas, 1), d.Status.ReadyReplicas)
			}
		}
		if list, err := apps.StatefulSets(namespace).List(ctx, metav1.ListOptions{}); err != nil {
			q.client.Note("statefulsets.apps"+where, err)
		} else {
			for _, s := range list.Items {
				add("StatefulSet", s.ObjectMeta, s.Spec.Template, ptr.Deref(s.Spec.Replicas, 1), s.Status.ReadyReplicas)
			}
		}
		if list, err := apps.DaemonSets(namespace).List(ctx, metav1.ListOptions{}); err != nil {
			q.client.Note("daemonsets.apps"+where, err)
		} else {
			for _, d := range list.Items {
				add("DaemonSet", d.ObjectMeta, d.Spec.Template, max(1, d.Status.DesiredNumberScheduled), d.Status.NumberReady)
			}
		}
		return all
	})
}

// workloadDown is nil for a workload with a ready Pod.
func (q *inquiry) workloadDown(w workload) *Finding {
	var f *Finding
	switch {
	case w.wanted == 0:
		f = confirmed(causeScaledToZero, "%s is scaled to zero", w).fix(Fix{
			Risk: RiskSafe, Summary: "Scale " + w.String() + " up.", Commands: []string{q.kubectl("scale", w.target(), "-n", w.Namespace, "--replicas=1")},
		})
	case w.ready == 0:
		f = confirmed(causeNoReadyPods, "%s has no ready Pod", w).fix(Fix{
			Risk: RiskSafe, Summary: "Find out why " + w.String() + " doesn't start.",
			Commands: []string{q.kubectl("describe", w.target(), "-n", w.Namespace), q.logs(w)},
		})
	default:
		return nil
	}
	f.Objects = []kube.Ref{w.Ref}
	return f
}

func (q *inquiry) logs(w workload) string {
	return q.kubectl("logs", w.target(), "-n", w.Namespace, "--all-containers", "--tail=50")
}
