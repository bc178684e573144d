package cases

import (
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"belay.dev/belay/e2e/internal/cluster"
	"belay.dev/belay/e2e/internal/harness"
	"belay.dev/belay/policy/v1alpha1"
)

func TestARightToBindAPodIsNoRightToHaveBelayDeleteIt(t *testing.T) {
	e := harness.Shared(t)
	e.Apply(e.Ownership(harness.Widgets, v1alpha1.Kind{Kind: "Pod"}))
	ns := e.Namespace().Name
	owner := cluster.Widget.New(ns, "owner")
	e.Create(owner)
	rule := cluster.Rule("", "bindings", "create")
	rule.Resources = append(rule.Resources, "pods/binding")
	scheduler, _ := e.Account(ns, ns, rule)
	unscheduled := func(name string) *corev1.Pod {
		pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: ns, Name: name}, Spec: cluster.ScheduledPod()}
		// No scheduler of a real cluster binds it first.
		pod.Spec.NodeName, pod.Spec.SchedulerName = "", "nobody"
		e.Eventually(func() error { return e.Client.Create(e.Ctx, pod) }).Should(Succeed())
		return pod
	}
	binding := func(pod *corev1.Pod, key, value string) *corev1.Binding {
		return harness.Annotated(&corev1.Binding{
			ObjectMeta: metav1.ObjectMeta{Namespace: ns, Name: pod.Name}, Target: corev1.ObjectReference{Kind: "Node", Name: cluster.AbsentNode},
		}, key, value)
	}
	pod := unscheduled("pod")
	marking := binding(pod, v1alpha1.AnnotationOwner, e.Mark(owner))
	beRefused := And(MatchError(apierrors.IsForbidden, "IsForbidden"), MatchError(ContainSubstring("right to delete")))

	e.Expect(scheduler.Clientset.CoreV1().Pods(ns).Bind(e.Ctx, marking, metav1.CreateOptions{})).To(beRefused)
	e.Expect(scheduler.Clientset.CoreV1().RESTClient().Post().Namespace(ns).Resource("bindings").Body(marking).Do(e.Ctx).Error()).To(beRefused)
	e.Expect(scheduler.Clientset.CoreV1().Pods(ns).Bind(e.Ctx, binding(pod, "note", "placed"), metav1.CreateOptions{})).To(Succeed())

	// Some schedulers repeat a Pod's own annotations in its Binding.
	child := unscheduled("child")
	e.Change(child, func() { harness.Marked(child, e.Mark(owner)) })
	e.Expect(scheduler.Clientset.CoreV1().Pods(ns).Bind(e.Ctx, binding(child, v1alpha1.AnnotationOwner, e.Mark(owner)), metav1.CreateOptions{})).To(Succeed())
}
