package why

import (
	"cmp"
	"context"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"belay.dev/belay/internal/kube"
)

// workload is a Deployment, StatefulSet or DaemonSet, or a Pod that belongs to none.
type workload struct {
	kube.Ref
	podLabels     labels.Set
	podSpec       podSpec
	wanted, ready int32
	// outlivesOwner says that this is a Pod whose workload has gone.
	outlivesOwner bool
}

// The following types name only the fields that are read, since a large cluster has many of these objects.
type (
	container struct {
		Name, Image string
		Command     []string
	}
	podSpec struct {
		ServiceAccountName, NodeName string
		Containers                   []container
	}
	pod struct {
		Metadata struct {
			identity
			Labels            labels.Set
			OwnerReferences   []metav1.OwnerReference
			DeletionTimestamp *metav1.Time
		}
		Spec   podSpec
		Status struct {
			Phase             corev1.PodPhase
			Conditions        []corev1.PodCondition
			ContainerStatuses []struct{ State corev1.ContainerState }
		}
	}
	workloadObject struct {
		Metadata identity
		Spec     struct {
			Replicas *int32
			Template struct {
				Metadata struct{ Labels labels.Set }
				Spec     podSpec
			}
		}
		Status struct{ ReadyReplicas, NumberReady int32 }
	}
)

func (w workload) account() account {
	return account{w.Namespace, cmp.Or(w.podSpec.ServiceAccountName, "default")}
}

func (w workload) target() string { return strings.ToLower(w.Kind) + "/" + w.Name }

func (p pod) ref() kube.Ref {
	return kube.Ref{Kind: podKind.Kind, Namespace: p.Metadata.Namespace, Name: p.Metadata.Name}
}

// workload names what the Pod was made for, and is zero for a Pod without a controller.
func (p pod) workload() kube.Ref {
	owner := metav1.GetControllerOfNoCopy(&metav1.ObjectMeta{OwnerReferences: p.Metadata.OwnerReferences})
	if owner == nil {
		return kube.Ref{}
	}
	ref := kube.Ref{Kind: owner.Kind, Namespace: p.Metadata.Namespace, Name: owner.Name}
	if owner.APIVersion == appsv1.SchemeGroupVersion.String() {
		ref.Group = appsv1.GroupName
	}
	if hash := p.Metadata.Labels[appsv1.DefaultDeploymentUniqueLabelKey]; owner.Kind == "ReplicaSet" && hash != "" {
		ref.Kind, ref.Name = "Deployment", strings.TrimSuffix(owner.Name, "-"+hash)
	}
	return ref
}

// obstacle is the Pod's own word on why it doesn't run, or empty.
func (p pod) obstacle() string {
	for _, c := range p.Status.Conditions {
		if c.Type == corev1.PodScheduled && c.Status == corev1.ConditionFalse {
			return c.Reason + ": " + c.Message
		}
	}
	for _, c := range p.Status.ContainerStatuses {
		if waiting := c.State.Waiting; waiting != nil && waiting.Message != "" {
			return waiting.Reason + ": " + waiting.Message
		}
	}
	return ""
}

type workloadList struct {
	items []workload
	// partial says that a kind could not be listed.
	partial bool
}

// workloadsIn covers every namespace for an empty name.
func (x *Examiner) workloadsIn(ctx context.Context, namespace string) workloadList {
	return x.workloads.get(namespace, func() (list workloadList) {
		if all, listed := x.workloads[metav1.NamespaceAll]; listed && !all.partial {
			return workloadList{items: filter(all.items, func(w workload) bool { return w.Namespace == namespace })}
		}
		for _, kind := range []string{"Deployment", "StatefulSet", "DaemonSet"} {
			objects, err := listWhole[workloadObject](ctx, x, appsv1.GroupName, kind, namespace)
			if err != nil {
				x.cluster.Note(strings.ToLower(kind)+"s.apps in "+cmp.Or(namespace, "all namespaces"), err)
				list.partial = true
			}
			for _, o := range objects {
				list.items = append(list.items, workload{
					Ref:       kube.Ref{Group: appsv1.GroupName, Kind: kind, Namespace: o.Metadata.Namespace, Name: o.Metadata.Name},
					podLabels: o.Spec.Template.Metadata.Labels, podSpec: o.Spec.Template.Spec,
					wanted: ptr.Deref(o.Spec.Replicas, 1), ready: o.Status.ReadyReplicas + o.Status.NumberReady,
				})
			}
		}
		return list
	})
}

// podsIn lists a namespace's Pods that have not finished. They only add to what
// workloads say, so being unable to read them is no blind spot.
func (x *Examiner) podsIn(ctx context.Context, namespace string) []pod {
	return x.pods.get(namespace, func() []pod {
		pods, _ := listWhole[pod](ctx, x, "", podKind.Kind, namespace)
		return filter(pods, func(p pod) bool { return p.Status.Phase != corev1.PodSucceeded && p.Status.Phase != corev1.PodFailed })
	})
}

// loosePods lists the Pods that no workload stands for. An operator's Pod outlives its
// Deployment while a teardown holds it, or after an orphaning delete. Replicas count once.
func (x *Examiner) loosePods(ctx context.Context, namespace string) []workload {
	existing := x.workloadsIn(ctx, namespace)
	covered := map[kube.Ref]bool{}
	for _, w := range existing.items {
		covered[w.Ref] = true
	}
	var loose []workload
	ready, unready := partition(x.podsIn(ctx, namespace), pod.ready)
	for _, p := range append(ready, unready...) {
		owner := p.workload()
		if covered[owner] || owner.Kind == "Job" {
			continue
		}
		covered[owner] = owner != kube.Ref{}
		w := workload{Ref: p.ref(), podLabels: p.Metadata.Labels, podSpec: p.Spec, wanted: 1}
		w.outlivesOwner = owner.Group == appsv1.GroupName && owner.Kind != "ReplicaSet" && !existing.partial
		if p.ready() {
			w.ready = 1
		}
		loose = append(loose, w)
	}
	return loose
}

func (p pod) ready() bool {
	return slices.ContainsFunc(p.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}

// workloadDown is nil for a workload with a ready Pod on a working node.
func (x *Examiner) workloadDown(ctx context.Context, w workload) *Finding {
	if w.wanted == 0 {
		return confirmed(causeScaledToZero, "%s is scaled to zero", w).naming(w.Ref).fix(Fix{
			Risk: RiskSafe, Summary: "Scale " + w.String() + " up.", Commands: []string{x.Kubectl("scale", w.target(), "-n", w.Namespace, "--replicas=1")},
		})
	}
	pods := filter(x.podsIn(ctx, w.Namespace), func(p pod) bool { return p.workload() == w.Ref || p.ref() == w.Ref })
	// A Pod on a dead node may still be shown as ready, since its kubelet can't say otherwise.
	if w.ready > 0 && (len(pods) == 0 || slices.ContainsFunc(pods, func(p pod) bool { return x.nodeDown(ctx, p.Spec.NodeName) == nil })) {
		return nil
	}
	f := confirmed(causeNoReadyPods, "%s has no ready Pod", w).naming(w.Ref)
	for _, p := range pods[:min(maxQuotes, len(pods))] {
		if down := x.nodeDown(ctx, p.Spec.NodeName); down != nil {
			f.because(x.onDeadNode(ctx, w, p, down))
		} else if obstacle := p.obstacle(); obstacle != "" {
			f.because(confirmed(causeStatus, "%s reports %s", p.ref(), excerpt(obstacle)).naming(p.ref()).aside())
		}
	}
	return f.fix(Fix{
		Risk: RiskSafe, Summary: "Find out why " + w.String() + " doesn't start.",
		Commands: []string{x.Kubectl("describe", w.target(), "-n", w.Namespace), x.logs(w)},
	})
}

// onDeadNode explains one of a workload's Pods. A Deployment replaces a Pod as soon as it is
// terminating, while the other workloads wait until it has gone.
func (x *Examiner) onDeadNode(ctx context.Context, w workload, p pod, node *Finding) *Finding {
	f := confirmed(causeNodeDown, "%s can't run: %s", p.ref(), node.Summary).naming(p.ref()).naming(node.Objects...)
	if w.Kind == "Deployment" && p.Metadata.DeletionTimestamp == nil {
		if o := x.lookUp(ctx, p.ref()); o != nil {
			x.offerDelete(ctx, f, []*kube.Object{o}, Fix{Risk: RiskSafe, Summary: "Delete " + o.String() + ", so that " + w.String() + " starts another elsewhere."})
		}
	}
	return f.fix(node.fixes...)
}

func (x *Examiner) logs(w workload) string {
	return x.Kubectl("logs", w.target(), "-n", w.Namespace, "--all-containers", "--tail=50")
}
