package cases

import (
	"testing"

	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"belay.dev/belay/e2e/internal/cluster"
	"belay.dev/belay/e2e/internal/harness"
	"belay.dev/belay/e2e/internal/service"
)

func TestWhatIsStuckIsReportedWithItsRootCauseAndNoOneElsesNames(t *testing.T) {
	e := harness.Own(t, harness.Options{Belay: service.Options{Flags: []string{"--stuck-after=8s"}}})
	metrics := e.Metrics()
	e.Run("an operator that is scaled to zero", func(e *harness.Env) { operatorAtZeroIsReported(e, metrics) })
	e.Run("an owner that waits for a protected object", ownerOfAProtectedObjectIsReported)
}

func operatorAtZeroIsReported(e *harness.Env, metrics func() (string, error)) {
	home, shop, doomed := e.Namespace(), e.Namespace(), e.Namespace()
	_, account := e.Account(home.Name, "", cluster.Rule(cluster.Database.Group, cluster.Database.Resource(), "get", "list", "update"))
	labels, pod := map[string]string{"app": "operator"}, cluster.ScheduledPod()
	pod.ServiceAccountName = account.Name
	e.Create(&appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: home.Name, Name: "database-operator"}, Spec: appsv1.DeploymentSpec{
		Replicas: new(int32(0)), Selector: &metav1.LabelSelector{MatchLabels: labels},
		Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: labels}, Spec: pod},
	}})
	orders, inside := harness.Finalized(cluster.Database.New(shop.Name, "orders"), slowFinalizer), harness.Finalized(cluster.Database.New(doomed.Name, "confidential"), slowFinalizer)
	e.Create(orders, inside)

	e.Delete(orders)
	e.Delete(doomed)

	discreet := Not(Or(ContainSubstring(home.Name), ContainSubstring("database-operator"), ContainSubstring("confidential")))
	e.Eventually(e.Events(orders, "StuckDeletion")).Should(ContainElement(And(
		HaveField("Type", corev1.EventTypeWarning),
		HaveField("Note", And(discreet, ContainSubstring("(ScaledToZero)"), ContainSubstring("belay why databases.example.com/orders -n "+shop.Name))))))
	e.Eventually(e.Events(doomed, "StuckDeletion")).Should(ContainElement(HaveField("Note", And(discreet, ContainSubstring("(ScaledToZero)")))))
	e.Eventually(metrics).Should(ContainSubstring(`belay_stuck_objects{cause="ScaledToZero"} 3`))

	e.RemoveFinalizer(orders, slowFinalizer)
	e.RemoveFinalizer(inside, slowFinalizer)
	e.Eventually(metrics).Should(ContainSubstring(`belay_stuck_objects{cause="ScaledToZero"} 0`))
}
