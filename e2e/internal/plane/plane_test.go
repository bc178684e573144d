package plane_test

import (
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"belay.dev/belay/e2e/internal/cluster"
	"belay.dev/belay/e2e/internal/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

func TestAPlane(t *testing.T) {
	e := harness.Own(t, harness.Options{NoBelay: true})
	t.Run("gives a StatefulSet claims that its Pods keep", func(t *testing.T) { aStatefulSetGetsClaimsThatItsPodsKeep(e.Within(t)) })
	t.Run("keeps its data and RBAC over a restart of the API server", func(t *testing.T) { dataAndRBACOutlastARestart(e.Within(t)) })
}

func dataAndRBACOutlastARestart(e *harness.Env) {
	ns := e.Namespace().Name
	tenant, _ := e.Account(ns, ns, cluster.Rule("", "configmaps", "create"))
	before := cluster.Widget.New(ns, "before")
	e.Create(before)

	e.Plane.KillAPIServer()
	e.Expect(e.Client.Create(e.Ctx, harness.Secret(ns, "meanwhile"))).NotTo(Succeed())
	e.Must(e.Plane.StartAPIServer(e.Ctx))

	e.Refresh(before)
	e.Expect(tenant.Client.Create(e.Ctx, harness.ConfigMap(ns, "allowed"))).To(Succeed())
	e.Expect(tenant.Client.Create(e.Ctx, harness.Secret(ns, "refused"))).To(MatchError(apierrors.IsForbidden, "IsForbidden"))
}

func aStatefulSetGetsClaimsThatItsPodsKeep(e *harness.Env) {
	ns := e.Namespace().Name
	set := cluster.StatefulSet(ns, "db", 2)
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: ns, Name: "db-1"}}
	used := &corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Namespace: ns, Name: "data-db-1"}}
	left := &corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Namespace: ns, Name: "data-db-0"}}
	e.Create(set)
	e.Eventually(e.Live(pod)).ShouldNot(BeNil())

	e.Delete(used)
	e.Consistently(e.Live(used)).Should(harness.HaveFinalizer("kubernetes.io/pvc-protection"))
	e.Delete(set)

	e.Gone(pod, used)
	e.Stays(left)
}
