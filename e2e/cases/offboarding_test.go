package cases

import (
	"testing"

	. "github.com/onsi/gomega"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"belay.dev/belay/e2e/internal/cluster"
	"belay.dev/belay/e2e/internal/harness"
	"belay.dev/belay/policy/v1alpha1"
)

func TestAccessGoesAtOnceWhileAnUnapprovedCascadesChildrenStay(t *testing.T) {
	e := harness.Shared(t)
	roleBindings := v1alpha1.Kind{Group: rbacv1.GroupName, Kind: "RoleBinding"}
	first := e.Ownership(harness.Widgets, roleBindings)
	first.Spec.Order, first.Spec.DeleteChildren, first.Spec.Timeout = v1alpha1.OrderFirst, v1alpha1.DeleteImmediately, seconds(1)
	// This policy covers the access too, and would have it wait for an approval.
	braking := e.Ownership(harness.Widgets, harness.Secrets, roleBindings)
	braking.Spec.DeleteChildren, braking.Spec.CascadeLimit, braking.Spec.OrphanGrace = v1alpha1.DeleteImmediately, new(int32(0)), seconds(1)
	e.Apply(first, braking)
	owner := cluster.Widget.New(e.Namespace().Name, "owner")
	data := secretOf(e, "data", owner)
	access := harness.Marked(&rbacv1.RoleBinding{
		ObjectMeta: metav1.ObjectMeta{Namespace: data.Namespace, Name: "tenant"}, RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: "view"},
	}, e.Mark(owner))
	e.Create(owner, data, access)
	e.Bound(owner, data, access)

	e.Delete(owner)
	e.Gone(access)
	e.Eventually(e.Condition(braking, v1alpha1.ConditionPaused)).Should(HaveField("Reason", "CascadeLimit"))

	// Past the timeout the data is an orphan whose grace has ended. A limit that now allows it is no approval.
	e.Edit(braking, func() { braking.Spec.Timeout = seconds(1) })
	e.Gone(owner)
	e.Edit(braking, func() { braking.Spec.CascadeLimit = nil })
	token := pausedToken(e, braking, 1)
	e.Eventually(e.Condition(braking, v1alpha1.ConditionPaused)).Should(HaveField("Reason", "CascadeNotApproved"))
	e.Expect(e.Ask("orphans", "-n", data.Namespace)).To(ContainSubstring("its deletion has been due since"))
	e.Expect(e.Ask("why", e.Mark(data))).To(MatchRegexp(`(?s)its prune has been due since.*` + token))
	e.Stays(data)
	approvePrunes(e, braking, token)
	e.Gone(data)
}
