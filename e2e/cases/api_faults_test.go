package cases

import (
	"fmt"
	"net/http"
	"regexp"
	"sync/atomic"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/e2e/internal/cluster"
	"belay.dev/belay/e2e/internal/harness"
	"belay.dev/belay/e2e/internal/proxy"
	"belay.dev/belay/policy/v1alpha1"
)

func TestAnOwnersFailingAPIIsNeverTakenForItsAbsence(t *testing.T) {
	scenarios := map[string]func(*harness.Env, harness.Outage){}
	for name, fault := range map[string]proxy.Fault{
		"404": {Status: http.StatusNotFound}, "403": {Status: http.StatusForbidden}, "500": {Status: http.StatusInternalServerError}, "timeout": {Hang: true},
	} {
		scenarios[name] = func(e *harness.Env, outage harness.Outage) {
			kind := cluster.CustomKind{Group: cluster.UniqueName("faulty") + ".example.com", Kind: "Source"}
			e.Install(kind)
			policy := e.Ownership(kind.PolicyKind(), harness.Secrets)
			policy.Spec.OrphanGrace = &metav1.Duration{Duration: time.Second}
			e.Apply(policy)
			owner := kind.New(e.Namespace().Name, "owner")
			child := secretOf(e, "child", owner)
			e.Create(owner, child)
			e.Bound(owner, child)
			untouched := func() AsyncAssertion { return e.Consistently(e.Live(child)).WithPolling(time.Second) }

			fault.Path = "^/apis/" + regexp.QuoteMeta(kind.Group)
			mend := e.Proxy.Inject(fault)
			defer mend()
			e.Proxy.BreakWatches(fault.Path)
			untouched().WithTimeout(10 * time.Second).Should(HaveField("ResourceVersion", child.ResourceVersion))
			outage(func() {})
			untouched().WithTimeout(20 * time.Second).Should(HaveField("ResourceVersion", child.ResourceVersion))
			e.Eventually(e.Condition(policy, v1alpha1.ConditionReady)).Should(And(HaveField("Status", metav1.ConditionFalse), HaveField("Message", ContainSubstring(kind.Kind))))

			mend()
			e.Ready(policy)
			e.Bound(owner, child)
			e.Delete(owner)
			e.Gone(child, owner)
		}
	}
	harness.Proxied(t).ShareOutages(scenarios)
}

func TestALaggingCacheDeletesNothingNewAndMissesNothingOld(t *testing.T) {
	e := harness.Proxied(t)
	e.Apply(e.Ownership(harness.Widgets, harness.Secrets))

	// The owners' cache still shows the old owner when the new one's children come.
	old, oldChild := boundPair(e)
	thaw := e.Proxy.Inject(proxy.Fault{Path: "/widgets$", Freeze: true})
	vanish(e, old)
	successor := cluster.Widget.New(oldChild.Namespace, old.GetName())
	fresh := secretOf(e, "fresh", successor)
	e.Create(successor, fresh)
	thaw()
	e.Bound(successor, fresh)
	e.Stays(fresh)

	// The children's cache still shows the old child of that name.
	old, oldChild = boundPair(e)
	thaw = e.Proxy.Inject(proxy.Fault{Path: "/secrets$", Freeze: true})
	e.Delete(oldChild)
	e.RemoveFinalizer(oldChild, v1alpha1.FinalizerChild)
	other := cluster.Widget.New(oldChild.Namespace, "other")
	namesake := secretOf(e, oldChild.Name, other)
	e.Create(other, namesake)
	e.Delete(old)

	// An owner comes and goes before its child reaches the cache.
	brief := cluster.Widget.New(oldChild.Namespace, "brief")
	unseen := secretOf(e, "unseen", brief)
	e.Create(brief, unseen)
	e.Delete(brief)
	e.Stays(namesake)
	thaw()
	e.Gone(old, brief, unseen)
	e.Bound(other, namesake)
	e.Stays(namesake)
}

func TestACascadeResumesAfterBelayIsKilledInTheMiddle(t *testing.T) {
	e := harness.Proxied(t)
	e.Apply(e.Ownership(harness.Widgets, harness.Secrets, v1alpha1.Kind{Kind: "ServiceAccount"}))
	owner, first := boundPair(e)
	account := &corev1.ServiceAccount{ObjectMeta: secretOf(e, "last-wave", owner).ObjectMeta}
	e.Create(account)
	children := []client.Object{first, account}
	for i := range 60 {
		child := secretOf(e, fmt.Sprint("child-", i), owner)
		e.Create(child)
		children = append(children, child)
	}
	var deletes atomic.Int32
	mend := e.Proxy.Inject(proxy.Fault{Method: http.MethodDelete, Hang: true, When: func(*http.Request) bool { return deletes.Add(1) > 20 }})

	e.Delete(owner)
	e.Eventually(deletes.Load).Should(BeNumerically(">", 20))
	e.Must(e.Belay.Kill(e.Ctx))
	mend()
	e.Expect(e.Live(owner)()).To(harness.HaveFinalizer(v1alpha1.FinalizerCascade))
	e.Expect(e.Live(account)()).NotTo(harness.BeTerminating())

	e.Must(e.Belay.Start(e.Ctx))
	e.Gone(append(children, owner)...)
}

func TestAStray404IsNotTakenForAnEmptyList(t *testing.T) {
	e := harness.Proxied(t)
	e.Apply(e.Teardown(), e.Protection(neededBy(e, cluster.Database.PolicyKind()), v1alpha1.Protect{Kind: harness.Secrets}))
	ns := e.Namespace()
	role, secret := &rbacv1.Role{ObjectMeta: metav1.ObjectMeta{Namespace: ns.Name, Name: "operator"}}, harness.Secret(e.Namespace().Name, "password")
	dependent := ofCase(e, harness.Finalized(cluster.Database.New(ns.Name, "orders"), slowFinalizer))
	mend := e.Proxy.Inject(proxy.Fault{Path: "/databases$", Status: http.StatusNotFound})
	e.Create(role, secret, dependent)

	e.Expect(tryDelete(e, secret)).To(beProtected())
	e.Delete(ns)
	e.Eventually(e.Live(dependent)).Should(harness.BeTerminating())
	e.Stays(role)
	mend()
	e.RemoveFinalizer(dependent, slowFinalizer)
	e.Gone(role, ns)
}

func TestWhatFailsOpenIsStillHeldWhileItsNamespaceCannotBeRead(t *testing.T) {
	e := harness.Proxied(t)
	teardown := e.Teardown()
	teardown.Spec.FailurePolicy = admissionregistrationv1.Ignore
	e.Apply(teardown, e.Protection(neededBy(e, cluster.Database.PolicyKind()), v1alpha1.Protect{Kind: harness.Secrets}))
	ns := e.Namespace()
	role, secret := &rbacv1.Role{ObjectMeta: metav1.ObjectMeta{Namespace: ns.Name, Name: "operator"}}, harness.Secret(ns.Name, "password")
	dependent := ofCase(e, harness.Finalized(cluster.Database.New(ns.Name, "orders"), slowFinalizer))
	e.Create(role, secret, dependent)

	mend := e.Proxy.Inject(proxy.Fault{Path: "/namespaces/" + ns.Name + "$", Status: http.StatusInternalServerError})
	e.Delete(ns)
	e.Eventually(e.Live(dependent)).Should(harness.BeTerminating())
	e.Stays(role, secret)
	mend()
	e.RemoveFinalizer(dependent, slowFinalizer)
	e.Gone(role, secret, ns)
}
