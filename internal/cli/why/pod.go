package why

import (
	"context"
	"slices"
	"time"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"belay.dev/belay/internal/cli/display"
	"belay.dev/belay/internal/kube"
)

var podKind = schema.GroupKind{Kind: "Pod"}

// kubelet explains a Pod whose containers are not known to have stopped. The
// kubelet says that they have by deleting it again with no grace period.
func (q *inquiry) kubelet(ctx context.Context, o *kube.Object) *Finding {
	if o.GracePeriod == 0 {
		return nil
	}
	f := confirmed(causeKubelet, "the kubelet has not confirmed that its containers have stopped").fix(Fix{
		Risk: RiskForce, Summary: "Delete " + o.String() + " without waiting for its kubelet.",
		Cost:     "Its containers may go on running and writing to their volumes, even beside a replacement.",
		Commands: []string{q.kubectlOn("delete", o, "--grace-period=0", "--force", "--wait=false")},
	})
	pod, err := q.client.Typed.CoreV1().Pods(o.Namespace).Get(ctx, o.Name, metav1.GetOptions{})
	if err != nil {
		q.client.Note(o.String(), err)
		return f
	}
	if down := q.nodeDown(ctx, pod.Spec.NodeName); down != nil {
		return f.because(down)
	}
	if deadline := o.Deleted; time.Now().Before(deadline) {
		return f.because(confirmed(causeInProgress, "its grace period lasts until %s", clock(deadline)).
			fix(Fix{Risk: RiskSafe, Summary: "Wait until " + clock(deadline) + ", when the kubelet kills the containers."}))
	}
	// The kubelet's last step is a delete, which a webhook can block.
	if dead := q.deadWebhooks(ctx, o, admissionregistrationv1.Delete); len(dead) > 0 {
		return f.because(dead...)
	}
	return f.because(guess(causeKubelet, "a container won't stop, or a volume won't unmount, on Node/%s", pod.Spec.NodeName).
		because(q.lastWarning(ctx, o)).
		fix(Fix{Risk: RiskSafe, Summary: "Read the Pod's events, then the kubelet's log on that node.", Commands: []string{q.kubectlOn("describe", o)}}))
}

func (q *inquiry) nodeDown(ctx context.Context, name string) *Finding {
	node, err := q.client.Typed.CoreV1().Nodes().Get(ctx, name, metav1.GetOptions{})
	switch {
	case kube.Absent(err):
		return confirmed(causeNodeDown, "its Node/%s no longer exists", name).
			fix(Fix{Risk: RiskSafe, Summary: "Wait a minute: kube-controller-manager removes the Pods of a deleted Node."})
	case err != nil:
		q.client.Note("Node/"+name, err)
		return nil
	case slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
	}):
		return nil
	}
	taint := corev1.TaintNodeOutOfService + "=nodeshutdown:NoExecute"
	return confirmed(causeNodeDown, "its Node/%s is not ready", name).fix(
		Fix{Risk: RiskSafe, Summary: "Bring Node/" + name + " back.", Commands: []string{q.kubectl("describe", "node/"+name)}},
		Fix{
			Risk: RiskTradeoff, Summary: "If the machine is switched off, mark it out of service.",
			Cost:       "All its Pods are removed and its volumes detached, which corrupts data if it is still running.",
			Commands:   []string{q.kubectl("taint", "node", name, taint)},
			Afterwards: []string{q.kubectl("taint", "node", name, taint+"-")},
		})
}

func (q *inquiry) claimInUse(ctx context.Context, claim *kube.Object) *Finding {
	pods, err := q.client.Typed.CoreV1().Pods(claim.Namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		q.client.Note("pods", err)
		return guess(causeVolumeInUse, "finalizer %s stays while a Pod uses the claim", finalizerClaim)
	}
	kind, _ := q.client.Kind(podKind)
	var users []*kube.Object
	for i := range pods.Items {
		if pod := &pods.Items[i]; uses(pod, claim.Name) {
			users = append(users, kube.NewObject(kind, "v1", &pod.ObjectMeta))
		}
	}
	if len(users) == 0 {
		return confirmed(causeFinalizer, "finalizer %s remains though no Pod uses the claim", finalizerClaim).because(q.controllerManager(claim))
	}
	f := confirmed(causeVolumeInUse, "the claim is still in use by %s", display.Count(len(users), "Pod", "Pods"))
	return f.because(q.usersOf(ctx, users, "Its work stops, and the volume's data may then be deleted. A Pod that replaces it can't use this claim.")...)
}

// uses counts a finished Pod too, as the controller does, but not one that was never scheduled.
func uses(pod *corev1.Pod, claim string) bool {
	return pod.Spec.NodeName != "" && slices.ContainsFunc(pod.Spec.Volumes, func(v corev1.Volume) bool {
		return v.PersistentVolumeClaim != nil && v.PersistentVolumeClaim.ClaimName == claim || v.Ephemeral != nil && pod.Name+"-"+v.Name == claim
	})
}

func (q *inquiry) volumeBound(ctx context.Context, o *kube.Object) *Finding {
	volume, err := q.client.Typed.CoreV1().PersistentVolumes().Get(ctx, o.Name, metav1.GetOptions{})
	if err != nil {
		q.client.Note(o.String(), err)
	} else if ref := volume.Spec.ClaimRef; ref != nil && volume.Status.Phase == corev1.VolumeBound {
		if claim := q.lookUp(ctx, kube.Ref{Kind: "PersistentVolumeClaim", Namespace: ref.Namespace, Name: ref.Name}); claim != nil {
			return confirmed(causeVolumeInUse, "the volume is still bound to a claim").
				because(q.usersOf(ctx, []*kube.Object{claim}, "The volume's data may then be deleted.")...)
		}
	}
	return confirmed(causeFinalizer, "finalizer %s has not been removed", finalizerVolume).because(q.controllerManager(o))
}

// usersOf explains objects that keep a volume, and that nothing will delete unless the user does.
func (q *inquiry) usersOf(ctx context.Context, users []*kube.Object, cost string) []*Finding {
	terminating, alive := partition(users, (*kube.Object).Terminating)
	findings := q.explainEach(ctx, terminating)
	if len(alive) > 0 {
		findings = append(findings, confirmed(causeVolumeInUse, "%s not being deleted", subject(alive, "is", "are")).about(alive...).fix(Fix{
			Risk: RiskTradeoff, Summary: "Delete " + names(alive) + ".", Cost: cost, Commands: []string{q.kubectlOnAll("delete", alive, "--wait=false")},
		}))
	}
	return findings
}

// lastWarning quotes what a controller last complained of about the object.
func (q *inquiry) lastWarning(ctx context.Context, o *kube.Object) *Finding {
	// Events are a courtesy: being unable to read them is no blind spot.
	events, err := q.client.Typed.CoreV1().Events(o.Namespace).List(ctx, metav1.ListOptions{
		FieldSelector: "type=Warning,involvedObject.uid=" + string(o.UID),
	})
	if err != nil || len(events.Items) == 0 {
		return nil
	}
	last := slices.MaxFunc(events.Items, func(a, b corev1.Event) int { return lastSeen(&a).Compare(lastSeen(&b)) })
	return confirmed(causeOperatorFailing, "last warning, %s ago: %s: %s", display.Age(lastSeen(&last)), last.Reason, last.Message)
}

func lastSeen(e *corev1.Event) time.Time {
	switch {
	case e.Series != nil:
		return e.Series.LastObservedTime.Time
	case !e.LastTimestamp.IsZero():
		return e.LastTimestamp.Time
	}
	return e.CreationTimestamp.Time
}
