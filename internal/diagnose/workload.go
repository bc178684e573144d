package diagnose

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"belay.dev/belay/internal/kube"
	"belay.dev/belay/internal/operator"
	"belay.dev/belay/internal/write/change"
	"belay.dev/belay/policy/object"
)

// workload is a Deployment, StatefulSet or DaemonSet, or a Pod that belongs to none.
type workload struct {
	kube.Ref
	account       account
	podLabels     labels.Set
	wanted, ready int32
	// outlivesOwner says that this is a Pod whose workload has gone.
	outlivesOwner bool
}

func workloadOf(r *operator.Record) workload {
	t := r.Template
	return workload{Ref: kube.RefTo(r.Ref), account: account{t.Account.Namespace, t.Account.Name}, podLabels: t.Labels, wanted: t.Wanted, ready: t.Ready}
}

func workloadsOf(records []*operator.Record) []workload {
	var workloads []workload
	for _, r := range records {
		workloads = append(workloads, workloadOf(r))
	}
	return workloads
}

func (w workload) target() change.Target { return change.BuiltIn(w.Ref, "") }

// pod names only the fields that say why a Pod doesn't run.
type pod struct {
	Metadata struct {
		identity
		Labels            labels.Set
		OwnerReferences   []metav1.OwnerReference
		DeletionTimestamp *metav1.Time
	}
	Spec   struct{ NodeName string }
	Status struct {
		Phase             corev1.PodPhase
		Conditions        []corev1.PodCondition
		ContainerStatuses []struct{ State corev1.ContainerState }
	}
}

func (p pod) ref() kube.Ref {
	return kube.Ref{Kind: podKind.Kind, Namespace: p.Metadata.Namespace, Name: p.Metadata.Name}
}

// workload names what the Pod was made for, and is zero for a Pod without a controller.
func (p pod) workload() kube.Ref {
	m := p.Metadata
	return kube.RefTo(operator.WorkloadOf(&object.Object{Ref: object.Ref{Namespace: m.Namespace}, Labels: m.Labels, OwnerReferences: m.OwnerReferences}))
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
	records, err := x.operatorSource().WorkloadsIn(ctx, namespace)
	return workloadList{items: workloadsOf(records), partial: err != nil}
}

// podsIn lists a namespace's Pods that have not finished. They only add to what
// workloads say, so being unable to read them is no blind spot.
func (x *Examiner) podsIn(ctx context.Context, namespace string) []pod {
	return x.pods.get(namespace, func() []pod {
		pods, _ := listWhole[pod](ctx, x, "", podKind.Kind, namespace)
		return filter(pods, func(p pod) bool { return p.Status.Phase != corev1.PodSucceeded && p.Status.Phase != corev1.PodFailed })
	})
}

// loosePods lists the Pods that no workload stands for. Replicas count once.
func (x *Examiner) loosePods(ctx context.Context, namespace string) []workload {
	seen := map[object.Ref]bool{}
	var loose []workload
	for _, r := range x.operatorSource().Nearby(ctx, namespace) {
		owner := operator.WorkloadOf(r.Object)
		if r.Kind != object.KindPod || seen[owner] {
			continue
		}
		seen[owner] = owner != object.Ref{}
		loose = append(loose, workloadOf(r))
	}
	return loose
}

// workloadDown is nil for a workload with a ready Pod on a working node.
func (x *Examiner) workloadDown(ctx context.Context, w workload) *Finding {
	if w.wanted == 0 {
		return confirmed(causeScaledToZero, "%s is scaled to zero", w).naming(w.Ref).fix(Fix{
			Risk: RiskSafe, Summary: "Scale " + w.String() + " up.", Commands: x.Commands(change.ScaleUp{Target: w.target()}),
		})
	}
	pods := filter(x.podsIn(ctx, w.Namespace), func(p pod) bool { return p.workload() == w.Ref || p.ref() == w.Ref })
	// A Pod on a dead node may still be shown as ready, since its kubelet can't say otherwise.
	onWorkingNode := func(p pod) bool { return x.nodeDown(ctx, p.Spec.NodeName) == nil }
	mayRun := len(pods) == 0 || slices.ContainsFunc(pods, onWorkingNode)
	if w.ready > 0 && mayRun {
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
		Commands: x.Commands(change.Look("describe", w.target()), logs(w)),
	})
}

// onDeadNode explains one of a workload's Pods. A Deployment replaces a Pod as soon as it is
// terminating, while the other workloads wait until it has gone.
func (x *Examiner) onDeadNode(ctx context.Context, w workload, p pod, node *Finding) *Finding {
	f := confirmed(CauseNodeDown, "%s can't run: %s", p.ref(), node.Summary).naming(p.ref()).naming(node.Objects...)
	if w.Kind == "Deployment" && p.Metadata.DeletionTimestamp == nil {
		if o := x.lookUp(ctx, p.ref()); o != nil {
			x.offerDelete(ctx, f, []*kube.Object{o}, Fix{Risk: RiskSafe, Summary: "Delete " + o.String() + ", so that " + w.String() + " starts another elsewhere."}, change.Delete{})
		}
	}
	return f.fix(node.fixes...)
}

func logs(w workload) change.Manual {
	return change.Look("logs", w.target(), "--all-containers", "--tail=50")
}
