package diagnose

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"belay.dev/belay/internal/kube"
	"belay.dev/belay/internal/write/change"
)

var podKind = schema.GroupKind{Kind: "Pod"}

// kubelet explains a Pod whose containers are not known to have stopped. The
// kubelet says that they have by deleting it again with no grace period.
func (x *Examiner) kubelet(ctx context.Context, o *kube.Object) *Finding {
	if o.GracePeriod == 0 {
		return nil
	}
	// Whatever refuses this delete refuses the kubelet's too.
	f := x.offerDelete(ctx, confirmed(causeKubelet, "the kubelet has not confirmed that its containers have stopped"), []*kube.Object{o}, Fix{
		Risk: RiskForce, Summary: "Delete " + o.String() + " without waiting for its kubelet.",
		Cost: "Its containers may go on running and writing to their volumes, even beside a replacement.",
	}, change.Delete{Immediately: true})
	pod, err := kube.Whole[corev1.Pod](ctx, x.cluster, o.Ref())
	if err != nil {
		if !kube.Absent(err) {
			x.cluster.Note(o.String(), err)
		}
		return f
	}
	f.because(x.nodeDown(ctx, pod.Spec.NodeName))
	if len(f.Because) > 0 {
		return f
	}
	if x.cluster.Now().Before(o.Deleted) {
		return f.because(confirmed(CauseInProgress, "its grace period lasts until %s", clock(o.Deleted)).
			fix(Fix{Risk: RiskSafe, Summary: "Wait until " + clock(o.Deleted) + ", when the kubelet kills the containers."}))
	}
	stuck := guess(causeKubelet, "a container won't stop, or a volume won't unmount, on Node/%s", pod.Spec.NodeName)
	stuck.sameAs = pod.Spec.NodeName
	return f.because(stuck.because(x.lastWarning(ctx, o)).
		fix(Fix{Risk: RiskSafe, Summary: "Read the Pod's events, then the kubelet's log on that node.", Commands: x.Commands(change.Look("describe", change.On(o)))}))
}

// nodeDown is nil unless the node is seen to be gone or not ready. A Pod that is not scheduled has no node's name.
func (x *Examiner) nodeDown(ctx context.Context, name string) *Finding {
	if name == "" {
		return nil
	}
	return x.nodes.get(name, func() *Finding {
		node, err := kube.Whole[corev1.Node](ctx, x.cluster, kube.Ref{Kind: "Node", Name: name})
		switch {
		case kube.Absent(err):
			return confirmed(CauseNodeDown, "its Node/%s no longer exists", name).
				fix(Fix{Risk: RiskSafe, Summary: "Wait a minute: kube-controller-manager removes the Pods of a deleted Node."})
		case err != nil:
			x.cluster.Note("Node/"+name, err)
			return nil
		case slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
			return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
		}):
			return nil
		}
		taint := corev1.Taint{Key: corev1.TaintNodeOutOfService, Value: "nodeshutdown", Effect: corev1.TaintEffectNoExecute}
		return confirmed(CauseNodeDown, "its Node/%s is not ready", name).naming(kube.Ref{Kind: "Node", Name: name}).fix(
			Fix{Risk: RiskSafe, Summary: "Bring Node/" + name + " back.", Commands: x.Commands(change.RunKubectl("describe", "node/"+name))},
			Fix{
				Risk: RiskTradeoff, Summary: "If the machine is switched off, mark it out of service.",
				Cost:     "All its Pods are removed and its volumes detached, which corrupts data if it is still running.",
				Commands: x.Commands(change.Taint{Node: name, Taint: taint}), Assumes: "the machine is switched off",
				Afterwards: x.Commands(change.Taint{Node: name, Taint: taint, Remove: true}),
			})
	})
}
