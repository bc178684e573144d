package cases

import (
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/e2e/internal/cluster"
	"belay.dev/belay/e2e/internal/harness"
	"belay.dev/belay/e2e/internal/proxy"
	"belay.dev/belay/policy/v1alpha1"
)

func TestDeletesAtOnceShareTheirReadOfTheDependentsAndASlowOneMeansStillNeeded(t *testing.T) {
	e := harness.Proxied(t)
	e.Apply(e.Protection(neededBy(e, harness.Widgets), v1alpha1.Protect{Kind: harness.ConfigMaps}))
	ns := e.Namespace().Name
	needed, dependent := harness.ConfigMap(ns, "settings"), ofCase(e, cluster.Widget.New(ns, "dependent"))
	e.Create(needed, dependent)
	isList := func(r *http.Request) bool {
		return strings.HasSuffix(r.URL.Path, "/widgets") && !r.URL.Query().Has("watch")
	}

	var lists atomic.Int32
	defer e.Proxy.Observe(func(r *http.Request) {
		if isList(r) {
			lists.Add(1)
		}
	})()
	undo := e.Proxy.Inject(proxy.Fault{When: isList, Delay: 2 * time.Second})
	refusals := make([]error, 16)
	var deletes sync.WaitGroup
	for i := range refusals {
		deletes.Go(func() { refusals[i] = tryDelete(e, needed) })
	}
	deletes.Wait()
	undo()
	e.Expect(refusals).To(HaveEach(beProtected()))
	e.Expect(lists.Load()).To(BeNumerically("<=", len(refusals)/2))

	e.Delete(dependent)
	e.Must(tryDelete(e, needed))
	e.Proxy.Inject(proxy.Fault{When: isList, Hang: true})
	e.Expect(tryDelete(e, needed)).To(beProtected("may still be needed"))
}

func TestAnUpgradeMayDeleteTheBindingsAndRolesThatItHasReplaced(t *testing.T) {
	e := harness.Shared(t)
	ns, labels := e.Namespace().Name, map[string]string{"app": "operator"}
	rule := cluster.Rule("example.com", "widgets", "update")
	_, account := e.Account(ns, ns)
	oldRole, oldBinding, err := e.Cluster.Bind(e.Ctx, account, ns, "v1", rule, cluster.Rule("", "secrets", "get"))
	e.Must(err)
	droppedRole, droppedBinding, err := e.Cluster.Bind(e.Ctx, account, ns, "dropped", cluster.Rule("", "pods", "list"))
	e.Must(err)
	droppedPolicy := &networkingv1.NetworkPolicy{ObjectMeta: metav1.ObjectMeta{Namespace: ns, Name: "dropped"}}
	workload := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: ns, Name: "operator"}, Spec: appsv1.DeploymentSpec{
		Selector: &metav1.LabelSelector{MatchLabels: labels},
		Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: labels}, Spec: corev1.PodSpec{
			ServiceAccountName: account.Name, Containers: []corev1.Container{{Name: "operator", Image: "operator"}},
		}},
	}}
	e.Create(ofCase(e, cluster.Widget.New(ns, "dependent")), workload, droppedPolicy)
	e.Apply(e.Protection(neededBy(e, harness.Widgets), v1alpha1.Protect{Kind: deployments, Namespace: fixed(ns), Name: fixed("operator"), WithSupport: true}))
	e.Expect(tryDelete(e, oldBinding)).To(beProtected())
	e.Expect(tryDelete(e, oldRole)).To(beProtected())

	newRole, newBinding, err := e.Cluster.Bind(e.Ctx, account, ns, "v2", rule, cluster.Rule("", "configmaps", "get"))
	e.Must(err)
	e.Delete(oldBinding)
	e.Delete(oldRole)
	dropped := []client.Object{droppedBinding, droppedRole, droppedPolicy}
	for _, part := range dropped {
		e.Expect(tryDelete(e, part)).To(beProtected(), "%T, before the workload has changed", part)
	}

	e.Change(workload, func() { workload.Spec.Template.Spec.Containers[0].Image = "operator:2" })
	for _, part := range dropped {
		e.Delete(part)
	}
	e.Expect(tryDelete(e, newBinding)).To(beProtected())
	e.Expect(tryDelete(e, newRole)).To(beProtected())
}
