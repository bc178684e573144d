package cases

import (
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/e2e/internal/cluster"
	"belay.dev/belay/e2e/internal/harness"
)

func TestANamespaceWithoutDependentsIsNeverHeld(t *testing.T) {
	e := harness.Shared(t)
	e.Apply(e.Teardown(), e.Ownership(harness.Widgets, harness.Secrets))
	// Belay's own finalizers make no dependents.
	_, child := boundPair(e)
	ns := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: child.Namespace}}
	e.Account(ns.Name, ns.Name, cluster.Rule("", "secrets", "get"))
	e.Refresh(ns)

	e.Delete(ns)
	e.Gone(ns)
	e.Expect(e.Events(ns, "Held")()).To(BeEmpty())
}

func TestANamespaceWaitsOutAMinuteLongFinalizerAndThenGoes(t *testing.T) {
	e := harness.SharedWaiting(t)
	e.Apply(e.Teardown())
	ns, dependent, _ := namespaceWithDependent(e)
	operator, _ := e.Account(ns.Name, ns.Name, cluster.Rule(cluster.Database.Group, cluster.Database.Resource(), "get", "update"))

	e.Delete(ns)
	e.Consistently(func() error { _, err := operator.Metadata(e.Ctx, dependent); return err }).WithTimeout(time.Minute).WithPolling(2 * time.Second).Should(Succeed())
	e.Eventually(func() ([]corev1.NamespaceCondition, error) {
		err := e.Client.Get(e.Ctx, client.ObjectKeyFromObject(ns), ns)
		return ns.Status.Conditions, err
	}).Should(ContainElement(HaveField("Message", And(ContainSubstring(dependent.GetName()), ContainSubstring("until"), ContainSubstring("belay.dev/teardown=released")))))

	e.Must(operator.RemoveFinalizer(e.Ctx, dependent, slowFinalizer))
	e.Gone(ns)
}

func TestAFinalizerMayDeleteItsOwnServiceAccountDuringAHold(t *testing.T) {
	e := harness.Shared(t)
	e.Apply(e.Teardown())
	ns, dependent, role := namespaceWithDependent(e)
	workload := &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: ns.Name, Name: "workload"}}
	e.Create(workload)
	operator, _ := e.Account(e.Namespace().Name, ns.Name,
		cluster.Rule(cluster.Database.Group, cluster.Database.Resource(), "get", "update"), cluster.Rule("", "serviceaccounts", "delete"))

	e.Delete(ns)
	e.Eventually(e.Live(dependent)).Should(harness.BeTerminating())
	e.Eventually(func() error {
		return e.Client.DeleteAllOf(e.Ctx, &corev1.ServiceAccount{}, client.InNamespace(ns.Name), client.DryRunAll)
	}).Should(MatchError(apierrors.IsForbidden, "IsForbidden"), "a collection delete is refused, whoever sends it")
	e.Stays(workload, role)
	e.Must(operator.Client.Delete(e.Ctx, workload))
	e.Must(e.Cluster.CheckGone(e.Ctx, workload))
	e.Must(operator.RemoveFinalizer(e.Ctx, dependent, slowFinalizer))
	e.Gone(ns)
	e.Expect(e.Events(ns, "HoldTimeout")()).To(BeEmpty())
}

func TestAFinalizerThatWaitsForSomethingHeldFinishesAtTheTimeout(t *testing.T) {
	e := harness.Shared(t)
	policy := e.Teardown()
	policy.Spec.Timeout = &metav1.Duration{Duration: 12 * time.Second}
	e.Apply(policy)
	ns, dependent, role := namespaceWithDependent(e)

	e.Delete(ns)
	e.Refresh(ns)
	e.Gone(role)
	e.Expect(time.Now()).To(BeTemporally(">=", ns.DeletionTimestamp.Add(policy.Spec.Timeout.Duration)))
	// The webhook lets the role go by the clock, which may be before the leader looks again.
	e.Eventually(e.Events(ns, "HoldTimeout")).Should(ConsistOf(HaveField("Type", corev1.EventTypeWarning)))
	e.RemoveFinalizer(dependent, slowFinalizer)
	e.Gone(ns)
}
