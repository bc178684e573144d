package cases

import (
	"testing"
	"time"

	. "github.com/onsi/gomega"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/e2e/internal/cluster"
	"belay.dev/belay/e2e/internal/harness"
	"belay.dev/belay/policy/v1alpha1"
)

func TestAnOwnershipPolicyInAuditReportsAndWritesNothing(t *testing.T) {
	e := harness.Shared(t)
	policy := e.Ownership(harness.Widgets, harness.Secrets)
	policy.Spec.Mode, policy.Spec.KeepWhile = v1alpha1.ModeAudit, `child.metadata.name != "stale"`
	e.Apply(policy)
	ns := e.Namespace().Name
	deleted, living := cluster.Widget.New(ns, "deleted"), cluster.Widget.New(ns, "living")
	child, stale, pending := secretOf(e, "child", deleted), secretOf(e, "stale", living), secretOf(e, "pending", cluster.Widget.New(ns, "absent"))
	e.Create(deleted, living, child, stale, pending)
	e.Eventually(e.Counts(policy)).Should(And(HaveField("Bound", int32(2)), HaveField("Pending", int32(1))))
	editor, _ := e.Account(ns, ns, cluster.Rule("", "secrets", "update"))
	e.Expect(editor.Client.Update(e.Ctx, harness.Marked(child.DeepCopy(), e.Mark(living)), client.DryRunAll)).To(Succeed(), "nothing is guarded")

	e.Delete(deleted)
	e.Must(e.Cluster.CheckGone(e.Ctx, deleted))
	e.Eventually(e.Events(deleted, "WouldCascade")).Should(ConsistOf(HaveField("Note", And(ContainSubstring(policy.Name), ContainSubstring(ns+"/child")))))
	e.Eventually(e.Events(policy, "WouldPrune")).WithPolling(time.Second).Should(ContainElement(HaveField("Note", ContainSubstring("stale"))))
	e.Eventually(e.Counts(policy)).Should(HaveField("Prunable", int32(1)))
	for _, obj := range []client.Object{living, child, stale, pending} {
		e.Expect(e.Live(obj)()).To(And(harness.BeUnstamped(), HaveField("ResourceVersion", obj.GetResourceVersion())))
	}

	// What was only rehearsed is not carried out later.
	e.Edit(policy, func() { policy.Spec.Mode, policy.Spec.KeepWhile = v1alpha1.ModeEnforce, "" })
	e.Bound(living, stale)
	e.Stays(child, stale)
}

func TestATeardownPolicyInAuditReportsAndHoldsNothing(t *testing.T) {
	// Another test's ProtectionPolicy with dependents would cover this namespace too, and release it.
	e := harness.Exclusive(t)
	policy := e.Teardown()
	policy.Spec.Mode = v1alpha1.ModeAudit
	e.Apply(policy)
	ns, dependent, role := namespaceWithDependent(e)
	status := func() (v1alpha1.TeardownPolicyStatus, error) {
		var live v1alpha1.TeardownPolicy
		err := e.Client.Get(e.Ctx, client.ObjectKeyFromObject(policy), &live)
		return live.Status, err
	}

	e.Delete(ns)
	e.Gone(role)
	e.Eventually(e.Events(ns, "WouldHold")).Should(ContainElement(HaveField("Note", ContainSubstring(slowFinalizer))))
	e.Eventually(status).Should(HaveField("Held", ConsistOf(HaveField("Name", ns.Name))))
	e.Expect(e.Live(ns)()).To(HaveField("Labels", ns.Labels))

	e.RemoveFinalizer(dependent, slowFinalizer)
	e.Eventually(status).Should(HaveField("Held", BeEmpty()))
}
