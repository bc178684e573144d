package cases

import (
	"context"
	"fmt"
	"net/http"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/e2e/internal/cluster"
	"belay.dev/belay/e2e/internal/harness"
	"belay.dev/belay/e2e/internal/proxy"
	"belay.dev/belay/policy/v1alpha1"
)

// slowFinalizer stands for an operator that is still at work. The test removes it.
const slowFinalizer = "example.com/slow"

func TestChildrenGoInWavesWithAccessLast(t *testing.T) {
	e := harness.Shared(t)
	e.Apply(e.Ownership(harness.Gadgets, harness.Widgets,
		v1alpha1.Kind{Kind: "Namespace"}, v1alpha1.Kind{Kind: "ServiceAccount"}, v1alpha1.Kind{Group: rbacv1.GroupName, Kind: "Role"}))
	ns := e.Namespace().Name
	owner := cluster.Gadget.New("", e.Name("owner"))
	mark := e.Mark(owner)
	ordinary := harness.Marked(harness.Finalized(cluster.Widget.New(ns, "ordinary"), slowFinalizer), mark)
	container := harness.Marked(harness.Finalized(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: e.Name("child"), Labels: e.Labels()}}, slowFinalizer), mark)
	account := harness.Marked(&corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: ns, Name: "operator"}}, mark)
	role := harness.Marked(&rbacv1.Role{ObjectMeta: metav1.ObjectMeta{Namespace: ns, Name: "operator"}, Rules: []rbacv1.PolicyRule{cluster.Rule("", "pods", "create")}}, mark)
	e.Create(owner, ordinary, container, account, role)
	e.Bound(owner, ordinary, container, account, role)
	e.Expect(append(account.Finalizers, role.Finalizers...)).To(BeEmpty())

	e.Delete(owner)
	e.Eventually(e.Live(ordinary)).Should(harness.BeTerminating())
	e.Stays(container, account, role)

	e.RemoveFinalizer(ordinary, slowFinalizer)
	e.Eventually(e.Live(container)).Should(harness.BeTerminating())
	e.Stays(account, role)
	e.Expect(e.Live(owner)()).To(harness.HaveFinalizer(v1alpha1.FinalizerCascade))

	e.RemoveFinalizer(container, slowFinalizer)
	e.Gone(ordinary, container, account, role, owner)
}

func TestAChainCascadesFromItsTopAndEndsFromItsBottom(t *testing.T) {
	e := harness.Shared(t)
	e.Apply(e.Ownership(harness.Gadgets, harness.Widgets), e.Ownership(harness.Widgets, harness.ConfigMaps), e.Ownership(harness.ConfigMaps, harness.Secrets))
	near, far := e.Namespace().Name, e.Namespace().Name
	top := cluster.Gadget.New("", e.Name("top"))
	upper := harness.Marked(cluster.Widget.New(near, "upper"), e.Mark(top))
	lower := harness.Marked(harness.ConfigMap(far, "lower"), e.Mark(upper))
	bottom := harness.Marked(harness.Finalized(harness.Secret(near, "bottom"), slowFinalizer), e.Mark(lower))
	e.Create(top, upper, lower, bottom)
	e.Bound(top, upper)
	e.Bound(upper, lower)
	e.Bound(lower, bottom)

	e.Delete(top)
	e.Eventually(e.Live(bottom)).Should(harness.BeTerminating())
	e.Consistently(e.Live(top)).Should(harness.BeTerminating())
	e.Expect(e.Live(upper)()).To(harness.BeTerminating())
	e.Expect(e.Live(lower)()).To(harness.BeTerminating())

	e.RemoveFinalizer(bottom, slowFinalizer)
	e.Gone(bottom, lower, upper, top)
}

func TestByDefaultChildrenOutlastTheOwnersOtherFinalizers(t *testing.T) {
	e := harness.Shared(t)
	e.Apply(e.Ownership(harness.Widgets, harness.Secrets))
	owner, child := slowOwnerAndChild(e)

	e.Delete(owner)
	e.Stays(child)

	e.RemoveFinalizer(owner, slowFinalizer)
	e.Gone(child, owner)
}

func TestDeleteChildrenImmediatelyDoesNotWaitForTheOwnersOtherFinalizers(t *testing.T) {
	e := harness.Shared(t)
	policy := e.Ownership(harness.Widgets, harness.Secrets)
	policy.Spec.DeleteChildren = v1alpha1.DeleteImmediately
	e.Apply(policy)
	owner, child := slowOwnerAndChild(e)

	e.Delete(owner)
	e.Gone(child)
	e.Eventually(e.Live(owner)).Should(HaveField("Finalizers", ConsistOf(slowFinalizer)))
}

func TestDeleteChildrenAfterOwnerLetsTheOwnerGoFirst(t *testing.T) {
	e := harness.Shared(t)
	policy := e.Ownership(harness.Widgets, harness.Secrets)
	policy.Spec.DeleteChildren = v1alpha1.DeleteAfterOwner
	e.Apply(policy)
	owner, child := slowOwnerAndChild(e)
	// In any other mode the owner would wait for this child.
	e.Change(child, func() { harness.Finalized(child, slowFinalizer) })

	e.Delete(owner)
	e.Stays(child)
	e.RemoveFinalizer(owner, slowFinalizer)
	e.Gone(owner)
	e.Eventually(e.Live(child)).Should(harness.BeTerminating())
	e.RemoveFinalizer(child, slowFinalizer)
	e.Gone(child)
}

func TestAtTheTimeoutTheLaterWavesGoAndSoDoesTheOwner(t *testing.T) {
	e := harness.Shared(t)
	policy := e.Ownership(harness.Widgets, harness.Secrets, v1alpha1.Kind{Kind: "ServiceAccount"})
	policy.Spec.Timeout = &metav1.Duration{Duration: 4 * time.Second}
	e.Apply(policy)
	ns := e.Namespace().Name
	owner := cluster.Widget.New(ns, "owner")
	stuck := harness.Marked(harness.Finalized(harness.Secret(ns, "stuck"), slowFinalizer), e.Mark(owner))
	account := harness.Marked(&corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: ns, Name: "later"}}, e.Mark(owner))
	e.Create(owner, stuck, account)
	e.Bound(owner, stuck, account)

	// A deletionTimestamp has whole seconds.
	asked := time.Now().Truncate(time.Second)
	e.Delete(owner)
	e.Gone(account, owner)
	e.Expect(time.Since(asked)).To(BeNumerically(">=", policy.Spec.Timeout.Duration), "Belay let go early")
	e.Refresh(stuck)
	e.Expect(stuck.Finalizers).To(ConsistOf(slowFinalizer))
	event := onlyEvent(e, owner, "CascadeTimeout")
	e.Expect(event.Type).To(Equal(corev1.EventTypeWarning))
	e.Expect(event.Note).To(And(ContainSubstring("stuck"), ContainSubstring(slowFinalizer)))
	e.RemoveFinalizer(stuck, slowFinalizer)
}

func TestOwnersThatShareAChildWhoseDeleteFailsGoAtTheTimeout(t *testing.T) {
	e := harness.Proxied(t)
	policy := e.Ownership(harness.Widgets, harness.Secrets)
	policy.Spec.Timeout = &metav1.Duration{Duration: 10 * time.Second}
	e.Apply(policy)
	ns := e.Namespace().Name
	owners := make([]client.Object, 6)
	for i := range owners {
		owners[i] = cluster.Widget.New(ns, fmt.Sprint("owner-", i))
	}
	child := secretOf(e, "shared", owners...)
	e.Create(owners...)
	e.Create(child)
	for _, owner := range owners {
		e.Bound(owner, child)
	}

	// The writes fail slowly, so that each owner mostly finds the child in another's hands.
	mend := e.Proxy.Inject(proxy.Fault{
		Path: "/secrets/shared$", Delay: time.Second, Status: http.StatusInternalServerError,
	})
	for _, owner := range owners {
		e.Delete(owner)
	}
	e.Gone(owners...)
	e.Eventually(e.Events(owners[0], "CascadeTimeout")).Should(ConsistOf(HaveField("Type", corev1.EventTypeWarning)))
	e.Expect(e.Live(child)()).NotTo(harness.BeTerminating())
	mend()
	e.Gone(child)
}

// slowOwnerAndChild returns an owner with slowFinalizer, and its bound child.
func slowOwnerAndChild(e *harness.Env) (owner *unstructured.Unstructured, child *corev1.Secret) {
	e.T.Helper()
	ns := e.Namespace().Name
	owner = harness.Finalized(cluster.Widget.New(ns, "owner"), slowFinalizer)
	child = harness.Marked(harness.Secret(ns, "child"), e.Mark(owner))
	e.Create(owner, child)
	e.Bound(owner, child)
	e.T.Cleanup(func() { e.Must(e.Cluster.RemoveFinalizer(context.Background(), owner, slowFinalizer)) })
	return owner, child
}
