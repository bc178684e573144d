package cases

import (
	"sync"
	"sync/atomic"
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"belay.dev/belay/e2e/internal/cluster"
	"belay.dev/belay/e2e/internal/harness"
	"belay.dev/belay/policy/v1alpha1"
)

// Events have no watch cache, so a slow webhook pauses a write to one after the API
// server's last look at it. For other kinds that moment is a few milliseconds long.
func TestRemovingTheLastFinalizerSparesANewObjectOfTheSameName(t *testing.T) {
	e := harness.Proxied(t)
	e.Apply(e.Ownership(harness.Widgets, v1alpha1.Kind{Kind: "Event"}))
	var paused atomic.Bool
	resumed := make(chan struct{})
	resume := sync.OnceFunc(func() { close(resumed) })
	defer resume()
	_, ns := startSpyWebhook(e, nil, func(r spiedRequest) admission.Response {
		if r.Subject.DeletionTimestamp != nil && len(r.Subject.Finalizers) == 0 && !paused.Swap(true) {
			<-resumed
		}
		return admission.Allowed("")
	})
	successor := &corev1.Event{
		ObjectMeta:     metav1.ObjectMeta{Namespace: ns.Name, Name: "reused", Labels: e.Labels()},
		InvolvedObject: corev1.ObjectReference{Namespace: ns.Name},
	}
	owner := cluster.Widget.New(ns.Name, "owner")
	e.Create(owner)
	child := harness.Marked(successor.DeepCopy(), e.Mark(owner))
	e.Create(child)
	e.Bound(owner, child)

	e.Delete(child)
	e.Eventually(paused.Load).Should(BeTrue())
	e.RemoveFinalizer(child, v1alpha1.FinalizerChild)
	e.Create(successor)
	resume()

	e.Stays(successor)
}

func TestWithoutTheRightToUpdateTheLastFinalizerIsStillRemoved(t *testing.T) {
	e := harness.Shared(t)
	owners, children := e.NewKind("Patched", false), e.NewKind("Deleted", false)
	e.Install(owners)
	e.Install(children)
	role, err := e.Cluster.Grant(e.Ctx, e.Name("no-update"),
		cluster.Rule(owners.Group, owners.Resource(), "patch"),
		cluster.Rule(children.Group, children.Resource(), "patch", "delete"))
	e.Must(err)
	e.DeleteLater(role)
	policy := e.Ownership(owners.PolicyKind(), children.PolicyKind())
	e.Create(policy)
	e.Ready(policy)
	ns := e.Namespace().Name
	owner := owners.New(ns, "owner")
	e.Create(owner)
	deleted, cascaded := harness.Marked(children.New(ns, "deleted"), e.Mark(owner)), harness.Marked(children.New(ns, "cascaded"), e.Mark(owner))
	e.Create(deleted, cascaded)
	e.Bound(owner, deleted, cascaded)

	e.Delete(deleted)
	e.Gone(deleted)
	e.Delete(owner)
	e.Gone(cascaded, owner)
}
