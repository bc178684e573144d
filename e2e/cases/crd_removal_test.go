package cases

import (
	"testing"
	"time"

	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/e2e/internal/cluster"
	"belay.dev/belay/e2e/internal/harness"
	"belay.dev/belay/policy/v1alpha1"
)

// removeOwnersCRD binds two children to an owner of a new kind, and deletes that kind's CRD.
func removeOwnersCRD(e *harness.Env) (kind cluster.CustomKind, policy *v1alpha1.OwnershipPolicy, children []client.Object) {
	e.T.Helper()
	kind = e.NewKind("Source", false)
	e.Install(kind)
	policy = e.Ownership(kind.PolicyKind(), harness.Secrets)
	policy.Spec.OrphanGrace = &metav1.Duration{Duration: time.Second}
	e.Apply(policy)
	owner := kind.New(e.Namespace().Name, "owner")
	children = []client.Object{secretOf(e, "one", owner), secretOf(e, "two", owner)}
	e.Create(owner)
	e.Create(children...)
	e.Bound(owner, children...)

	e.Delete(kind.CRD())
	e.Gone(kind.CRD())
	return kind, policy, children
}

func TestChildrenOutlastTheirOwnersCRDAndAreBoundAgainOnItsReturn(t *testing.T) {
	e := harness.Shared(t)
	kind, policy, children := removeOwnersCRD(e)
	pausedToken(e, policy, 2)
	e.Expect(policy.Status.Children.Orphaned).To(BeEquivalentTo(2))

	e.Install(kind)
	e.Ready(policy)
	e.Stays(children...)
	owner := kind.New(children[0].GetNamespace(), "owner")
	e.Create(owner)
	e.Bound(owner, children...)
	e.Eventually(e.Condition(policy, v1alpha1.ConditionPaused)).Should(HaveField("Status", metav1.ConditionFalse))

	e.Delete(owner)
	e.Gone(append(children, owner)...)
}

func TestChildrenOfARemovedCRDGoOnlyOnApproval(t *testing.T) {
	e := harness.Shared(t)
	kind, policy, children := removeOwnersCRD(e)
	token := pausedToken(e, policy, 2)
	e.Expect(e.Condition(policy, v1alpha1.ConditionPaused)()).To(HaveField("Message", And(ContainSubstring("CRD"), ContainSubstring(kind.Kind))))
	e.Stays(children...)

	approvePrunes(e, policy, token)
	e.Gone(children...)
}
