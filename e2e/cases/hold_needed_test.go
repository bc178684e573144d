package cases

import (
	"net/http"
	"testing"

	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/e2e/internal/cluster"
	"belay.dev/belay/e2e/internal/harness"
	"belay.dev/belay/e2e/internal/proxy"
	"belay.dev/belay/policy/v1alpha1"
)

// residentOperator is an operator that runs in the namespace of its objects, as its own account.
type residentOperator struct {
	*cluster.Cluster
	deployment *appsv1.Deployment
	pod        *corev1.Pod
	settings   *corev1.Secret
}

// installResidentOperator returns once the operator has its Pod. That Pod stays terminating until the test ends it.
func installResidentOperator(e *harness.Env, namespace string, kinds ...cluster.CustomKind) residentOperator {
	e.T.Helper()
	rules := []rbacv1.PolicyRule{cluster.Rule("", "secrets", "get")}
	for _, kind := range kinds {
		rules = append(rules, cluster.Rule(kind.Group, kind.Resource(), "get", "list", "update"))
	}
	as, account := e.Account(namespace, namespace, rules...)
	labels, spec := map[string]string{"app": "operator"}, cluster.ScheduledPod()
	spec.ServiceAccountName, spec.TerminationGracePeriodSeconds = account.Name, new(int64(1))
	spec.Containers[0].EnvFrom = []corev1.EnvFromSource{{SecretRef: &corev1.SecretEnvSource{LocalObjectReference: corev1.LocalObjectReference{Name: "settings"}}}}
	o := residentOperator{Cluster: as, settings: harness.Secret(namespace, "settings"), deployment: &appsv1.Deployment{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "operator"},
		Spec: appsv1.DeploymentSpec{
			Selector: &metav1.LabelSelector{MatchLabels: labels},
			Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: labels}, Spec: spec},
		},
	}}
	e.Create(o.settings, o.deployment)
	var pods corev1.PodList
	e.Eventually(func() ([]corev1.Pod, error) {
		err := e.Client.List(e.Ctx, &pods, client.InNamespace(namespace), client.MatchingLabels(labels))
		return pods.Items, err
	}).Should(HaveLen(1))
	o.pod = &pods.Items[0]
	return o
}

// finalize clears a dependent's finalizer once that is due, if the operator still runs and can read what it needs.
func (o residentOperator) finalize(e *harness.Env, dependent client.Object, reads ...client.Object) {
	e.T.Helper()
	e.Eventually(e.Live(dependent)).Should(harness.BeTerminating())
	e.Stays(append(reads, o.pod, o.settings)...)
	e.Must(o.RemoveFinalizer(e.Ctx, dependent, holdingFinalizer))
}

// stop ends the Pod as its kubelet would, once it has been deleted.
func (o residentOperator) stop(e *harness.Env, outlasting ...client.Object) {
	e.T.Helper()
	e.Eventually(e.Live(o.pod)).Should(harness.BeTerminating())
	e.Stays(outlasting...)
	e.Delete(o.pod, client.GracePeriodSeconds(0))
}

func barePod(namespace, name string) *corev1.Pod {
	return &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}, Spec: cluster.ScheduledPod()}
}

// anOperatorAndItsChainOfObjectsGo deletes a namespace that has an operator, a Widget whose clean-up
// reads a Database, and that Database, whose clean-up reads a Secret. Nothing is labelled.
func anOperatorAndItsChainOfObjectsGo(e *harness.Env) {
	ns := e.Namespace()
	operator := installResidentOperator(e, ns.Name, cluster.Database, cluster.Widget)
	credentials, isolation := harness.Secret(ns.Name, "admin"), &networkingv1.NetworkPolicy{ObjectMeta: metav1.ObjectMeta{Namespace: ns.Name, Name: "isolation"}}
	instance := withSpec(e, harness.Finalized(cluster.Database.New(ns.Name, "a-instance"), holdingFinalizer), "{credentialsRef: {name: admin}}")
	grant := withSpec(e, harness.Finalized(cluster.Widget.New(ns.Name, "grant"), holdingFinalizer), "{resourceRef: {kind: Database, name: a-instance}}")
	// Each sorts after a held object of its kind.
	unneeded := []client.Object{barePod(ns.Name, "z-workload"), harness.Secret(ns.Name, "z-secret"), cluster.Database.New(ns.Name, "z-database")}
	e.Create(append(unneeded, credentials, isolation, instance, grant)...)

	e.Delete(ns)

	e.Gone(unneeded...)
	operator.finalize(e, grant, instance, credentials)
	operator.finalize(e, instance, credentials)
	operator.stop(e, isolation)
	e.Gone(ns)
	e.Expect(e.Events(ns, "HoldTimeout")()).To(BeEmpty())
}

func TestHoldNeededKeepsAnOperatorAndWhatItsObjectsNameWithNoRightToDelete(t *testing.T) {
	e := harness.Shared(t)
	policy := e.Teardown()
	policy.Spec.HoldNeeded = true
	e.Apply(policy)
	anOperatorAndItsChainOfObjectsGo(e)
}

func TestAHoldListAppliesBesideTheDefaultPolicy(t *testing.T) {
	e := harness.Shared(t)
	order := e.Teardown()
	order.Spec.Hold, order.Spec.WaitFor.Kinds = []v1alpha1.Hold{{Kind: cluster.Database.PolicyKind()}}, []v1alpha1.Awaited{{Kind: harness.Widgets}}
	e.Apply(e.Teardown(), order)
	ns, instance, role := namespaceWithDependent(e)
	grant := harness.Finalized(cluster.Widget.New(ns.Name, "grant"), slowFinalizer)
	e.Create(grant)

	e.Delete(ns)

	e.Eventually(e.Live(grant)).Should(harness.BeTerminating())
	e.Stays(instance, role)
	e.RemoveFinalizer(grant, slowFinalizer)
	e.Eventually(e.Live(instance)).Should(harness.BeTerminating())
	e.Stays(role)
	e.RemoveFinalizer(instance, slowFinalizer)
	e.Gone(ns)
}

func TestTwoPoliciesThatWouldWaitForEachOtherDoNot(t *testing.T) {
	e := harness.Shared(t)
	protection := e.Protection(neededBy(e, v1alpha1.Kind{Kind: "ServiceAccount"}), v1alpha1.Protect{Kind: cluster.Database.PolicyKind()})
	e.Apply(e.Teardown(), protection)
	ns, database, _ := namespaceWithDependent(e)
	account := ofCase(e, &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: ns.Name, Name: "reader"}})
	e.Create(account)

	e.Delete(ns)

	e.Eventually(e.Live(database)).Should(harness.BeTerminating())
	e.Stays(account)
	e.Eventually(e.Events(ns, "HoldCycle")).Should(ConsistOf(HaveField("Note", ContainSubstring("ProtectionPolicy "+protection.Name+" gives way"))))
	e.RemoveFinalizer(database, slowFinalizer)
	e.Gone(ns)
}

func TestAProtectedOperatorsPodIsHeldBesideTheDefaultPolicyAndShieldsNoOther(t *testing.T) {
	e := harness.Shared(t)
	home := harness.Labelled(e.Namespace(), v1alpha1.LabelAllowDelete, "true")
	e.Must(e.Client.Update(e.Ctx, home))
	operator := installResidentOperator(e, home.Name, cluster.Widget)
	e.Apply(e.Teardown(), e.Protection(neededBy(e, harness.Widgets), v1alpha1.Protect{Kind: deployments, Namespace: fixed(home.Name), Name: fixed("operator"), WithSupport: true}))
	after, outside := barePod(home.Name, "z-workload"), ofCase(e, cluster.Widget.New(e.Namespace().Name, "confidential"))
	e.Create(after, outside)

	e.Delete(home)

	e.Gone(after)
	e.Eventually(func() ([]corev1.NamespaceCondition, error) {
		err := e.Client.Get(e.Ctx, client.ObjectKeyFromObject(home), home)
		return home.Status.Conditions, err
	}).Should(ContainElement(HaveField("Message", And(ContainSubstring("Widget outside this namespace"), Not(ContainSubstring("confidential"))))))
	e.Stays(operator.pod, operator.settings)
	e.Delete(outside)
	operator.stop(e)
	e.Gone(home)
}

func TestAKindThatBelayMayNotListKeepsTheHoldWhileAPodDelaysItsDeletion(t *testing.T) {
	e := harness.Proxied(t)
	policy := e.Teardown()
	e.Apply(policy)
	ns, dependent, role := namespaceWithDependent(e)
	pod := barePod(ns.Name, "stopping")
	pod.Spec.TerminationGracePeriodSeconds = new(int64(1))
	e.Create(&corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: ns.Name, Name: "stopping"}})
	pod.Spec.ServiceAccountName = "stopping"
	e.Create(pod)
	e.Proxy.Inject(proxy.Fault{Path: "/" + cluster.Database.Resource() + "$", Status: http.StatusForbidden})

	e.Delete(ns)

	e.Eventually(func() ([]corev1.NamespaceCondition, error) {
		err := e.Client.Get(e.Ctx, client.ObjectKeyFromObject(ns), ns)
		return ns.Status.Conditions, err
	}).Should(ContainElement(And(HaveField("Type", corev1.NamespaceContentRemaining), HaveField("Status", corev1.ConditionFalse))))
	// A change of the policy has Belay look again.
	e.Edit(policy, func() { policy.Spec.Timeout = seconds(1800) })
	e.Consistently(e.Live(ns)).ShouldNot(HaveField("Labels", HaveKey(v1alpha1.LabelTeardown)))
	e.Delete(pod, client.GracePeriodSeconds(0))
	e.Eventually(e.Live(dependent)).Should(harness.BeTerminating())
	e.Stays(role)
	e.RemoveFinalizer(dependent, slowFinalizer)
	e.Gone(ns)
}
