package cases

import (
	"fmt"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	eventsv1 "k8s.io/api/events/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/e2e/internal/cluster"
	"belay.dev/belay/e2e/internal/harness"
	"belay.dev/belay/policy/v1alpha1"
)

// onlyEvent waits for an event with that reason and checks that it is not repeated.
func onlyEvent(e *harness.Env, obj client.Object, reason string) eventsv1.Event {
	e.T.Helper()
	e.Eventually(e.Events(obj, reason)).ShouldNot(BeEmpty(), "no %s event", reason)
	e.Consistently(e.Events(obj, reason)).WithTimeout(2 * time.Second).Should(ConsistOf(HaveField("Series", BeNil())))
	events, err := e.Events(obj, reason)()
	e.Must(err)
	return events[0]
}

func TestACascadeOfManyStepsRecordsOneEvent(t *testing.T) {
	e := harness.Shared(t)
	e.Apply(e.Ownership(harness.Widgets, harness.Secrets))
	ns := e.Namespace().Name
	owner := cluster.Widget.New(ns, "owner")
	e.Create(owner)
	var children []client.Object
	for i := range 7 {
		children = append(children, harness.Marked(harness.Finalized(harness.Secret(ns, fmt.Sprint("child-", i)), slowFinalizer), e.Mark(owner)))
	}
	e.Create(children...)
	e.Bound(owner, children...)

	e.Delete(owner)
	for _, child := range children {
		e.Eventually(e.Live(child)).Should(harness.BeTerminating())
		e.RemoveFinalizer(child, slowFinalizer)
	}
	e.Gone(owner)
	event := onlyEvent(e, owner, "Cascaded")
	e.Expect(event.Type).To(Equal(corev1.EventTypeNormal))
	e.Expect(event.Note).To(MatchRegexp(`\b7\b`))
}

func TestAHoldAndItsReleaseRecordOneEventEachAndShowInThePolicy(t *testing.T) {
	e := harness.Shared(t)
	policy := e.Teardown()
	e.Apply(policy)
	ns, dependent, role := namespaceWithDependent(e)
	held := func() ([]v1alpha1.HeldNamespace, error) {
		err := e.Client.Get(e.Ctx, client.ObjectKeyFromObject(policy), policy)
		return policy.Status.Held, err
	}

	e.Delete(ns)
	e.Eventually(e.Live(dependent)).Should(harness.BeTerminating())
	e.Eventually(held).Should(ConsistOf(And(HaveField("Name", ns.Name), HaveField("Dependents", int32(1)), HaveField("Awaiting", ContainSubstring(slowFinalizer)))))
	e.Expect(policy.Status.HeldCount).To(HaveValue(BeEquivalentTo(1)))
	e.Stays(role)

	e.RemoveFinalizer(dependent, slowFinalizer)
	e.Gone(ns)
	e.Eventually(held).Should(BeEmpty())
	e.Expect(onlyEvent(e, ns, "Held").Note).To(And(ContainSubstring("Database, finalizer "+slowFinalizer), Not(ContainSubstring(dependent.GetName()))),
		"the event is in the namespace default, whose readers may not see the dependent")
	e.Expect(onlyEvent(e, ns, "Released").Type).To(Equal(corev1.EventTypeNormal))
}

func TestAHoldThatTimesOutRecordsOneWarning(t *testing.T) {
	e := harness.Shared(t)
	policy := e.Teardown()
	policy.Spec.Timeout = &metav1.Duration{Duration: 8 * time.Second}
	e.Apply(policy)
	ns, dependent, role := namespaceWithDependent(e)

	e.Delete(ns)
	e.Gone(role)
	event := onlyEvent(e, ns, "HoldTimeout")
	e.Expect(event.Type).To(Equal(corev1.EventTypeWarning))
	e.Expect(event.Note).To(ContainSubstring(slowFinalizer))
	e.Expect(e.Live(dependent)()).To(harness.HaveFinalizer(slowFinalizer))
	e.RemoveFinalizer(dependent, slowFinalizer)
}

func namespaceWithDependent(e *harness.Env) (ns *corev1.Namespace, dependent, role client.Object) {
	e.T.Helper()
	ns = e.Namespace()
	dependent = harness.Finalized(cluster.Database.New(ns.Name, "orders"), slowFinalizer)
	role = &rbacv1.Role{ObjectMeta: metav1.ObjectMeta{Namespace: ns.Name, Name: "operator"}}
	e.Create(dependent, role)
	return ns, dependent, role
}
