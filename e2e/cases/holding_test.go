package cases

import (
	"testing"
	"time"

	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	networkingv1 "k8s.io/api/networking/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/e2e/internal/cluster"
	"belay.dev/belay/e2e/internal/harness"
	"belay.dev/belay/policy/v1alpha1"
)

const holdingFinalizer = "example.com/backup"

var finalizeWidgets = cluster.Rule(cluster.Widget.Group, cluster.Widget.Resource(), "get", "update")

// A ServiceAccount that only a finalizer keeps stops authenticating after a minute, so the test outlasts that.
func TestHoldingKeepsAServiceAccountsTokenWorking(t *testing.T) {
	e := harness.SharedWaiting(t)
	policy := applyReadyMadeTeardown(e, "teardown-rbac")
	ns := e.Namespace()
	operator, _ := e.Account(ns.Name, ns.Name, finalizeWidgets)
	database, unheld := harness.Finalized(cluster.Widget.New(ns.Name, "orders"), holdingFinalizer), harness.Secret(ns.Name, "unheld")
	e.Create(database, unheld)

	e.Delete(ns)

	e.Consistently(func() error {
		_, err := operator.Metadata(e.Ctx, database)
		return err
	}, 90*time.Second, 2*time.Second).Should(Succeed())
	e.Gone(unheld)
	e.Refresh(ns)
	held := func() []v1alpha1.HeldNamespace {
		var live v1alpha1.TeardownPolicy
		e.Must(e.Client.Get(e.Ctx, client.ObjectKeyFromObject(policy), &live))
		return live.Status.Held
	}
	e.Eventually(held).Should(ConsistOf(And(
		HaveField("Name", ns.Name),
		HaveField("Awaiting", And(ContainSubstring("orders"), ContainSubstring(holdingFinalizer))),
		HaveField("Deadline.Time", BeTemporally("==", ns.DeletionTimestamp.Add(time.Hour))),
	)))

	e.Must(operator.RemoveFinalizer(e.Ctx, database, holdingFinalizer))
	e.Gone(ns)
	e.Eventually(held).Should(BeEmpty())
}

func TestHoldingLetsCredentialsGoLastWithoutShieldingOtherSecrets(t *testing.T) {
	const credentialsLabel = "policies.belay.dev/credentials"
	e := harness.Shared(t)
	applyReadyMadeTeardown(e, "teardown-credentials")
	ns := e.Namespace()
	operator, _ := e.Account(e.Namespace().Name, ns.Name, finalizeWidgets, cluster.Rule("", "secrets", "get", "update"), cluster.Rule("", "configmaps", "get"))
	database := harness.Finalized(cluster.Widget.New(ns.Name, "database"), holdingFinalizer)
	provider := harness.Finalized(cluster.Widget.New(ns.Name, "provider-config"), holdingFinalizer)
	// A collection delete goes by name and stops at the first refusal, so the held objects sort first.
	credentials := harness.Labelled(harness.Secret(ns.Name, "a-credentials"), credentialsLabel, "true")
	settings := harness.Labelled(harness.ConfigMap(ns.Name, "a-settings"), credentialsLabel, "true")
	finalized := harness.Finalized(harness.Secret(ns.Name, "b-finalized"), holdingFinalizer)
	// Held, it would wait for its own finalizer.
	finalizedCredentials := harness.Finalized(harness.Labelled(harness.Secret(ns.Name, "c-finalized"), credentialsLabel, "true"), holdingFinalizer)
	plainSecret, plainConfig := harness.Secret(ns.Name, "z-plain"), harness.ConfigMap(ns.Name, "z-plain")
	e.Create(database, provider, credentials, settings, finalized, finalizedCredentials, plainSecret, plainConfig)

	e.Delete(ns)

	e.Gone(plainSecret, plainConfig)
	for _, dependent := range []client.Object{database, provider, finalized, finalizedCredentials} {
		e.Eventually(e.Live(dependent)).Should(harness.BeTerminating())
		e.Stays(credentials, settings)
		e.Expect(operator.Metadata(e.Ctx, credentials)).NotTo(harness.BeTerminating())
		e.Must(operator.RemoveFinalizer(e.Ctx, dependent, holdingFinalizer))
	}
	e.Gone(ns)
}

func TestHoldingKeepsAnOperatorRunningInItsOwnNamespace(t *testing.T) {
	e := harness.Shared(t)
	applyReadyMadeTeardown(e, "teardown-operator")
	operatorLabels := map[string]string{"control-plane": "controller-manager"}
	ns := e.Namespace(operatorLabels)
	operator, account := e.Account(ns.Name, ns.Name, finalizeWidgets)
	podSpec := corev1.PodSpec{
		ServiceAccountName:            account.Name,
		Containers:                    []corev1.Container{{Name: "main", Image: "localhost/none"}},
		TerminationGracePeriodSeconds: new(int64(1)),
	}
	// No kubelet serves this node, so the operator's Pod stays terminating until the test ends it.
	onNode := *podSpec.DeepCopy()
	onNode.NodeName = cluster.AbsentNode
	named := metav1.ObjectMeta{Namespace: ns.Name, Name: "operator"}
	deployment := &appsv1.Deployment{ObjectMeta: named, Spec: appsv1.DeploymentSpec{
		Selector: &metav1.LabelSelector{MatchLabels: operatorLabels},
		Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: operatorLabels}, Spec: onNode},
	}}
	isolation := &networkingv1.NetworkPolicy{ObjectMeta: named}
	needed := []client.Object{
		isolation,
		&coordinationv1.Lease{ObjectMeta: named},
		&corev1.Service{ObjectMeta: named, Spec: corev1.ServiceSpec{ClusterIP: corev1.ClusterIPNone}},
		&discoveryv1.EndpointSlice{ObjectMeta: named, AddressType: discoveryv1.AddressTypeIPv4},
		&corev1.ConfigMap{ObjectMeta: named},
		&corev1.Secret{ObjectMeta: named},
	}
	before := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: ns.Name, Name: "a-workload"}, Spec: podSpec}
	after := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: ns.Name, Name: "z-workload"}, Spec: podSpec}
	database := harness.Finalized(cluster.Widget.New(ns.Name, "orders"), holdingFinalizer)
	e.Create(append(needed, deployment, before, after, database)...)
	var pods corev1.PodList
	e.Eventually(func() ([]corev1.Pod, error) {
		err := e.Client.List(e.Ctx, &pods, client.InNamespace(ns.Name), client.MatchingLabels(operatorLabels))
		return pods.Items, err
	}).Should(HaveLen(1))
	pod := &pods.Items[0]

	e.Delete(ns)

	// The held Pod freezes nothing, and outlives the Deployment that owns it.
	e.Gone(before, after, deployment)
	e.Eventually(e.Live(database)).Should(harness.BeTerminating())
	e.Stays(append(needed, pod)...)

	e.Must(operator.RemoveFinalizer(e.Ctx, database, holdingFinalizer))
	e.Eventually(e.Live(pod)).Should(harness.BeTerminating())
	e.Stays(isolation)
	// A release in the middle of a pass would let that pass, which is past the Pods, take the NetworkPolicy.
	e.Refresh(ns)
	e.Expect(ns.Labels).NotTo(HaveKey(v1alpha1.LabelTeardown))

	e.Delete(pod, client.GracePeriodSeconds(0))
	e.Gone(ns)
}

func TestHoldingRefusesTheCollectorToo(t *testing.T) {
	e := harness.Shared(t)
	applyReadyMadeTeardown(e, "teardown-rbac")
	ns := e.Namespace()
	operator, account := e.Account(e.Namespace().Name, ns.Name, finalizeWidgets)
	installation, database := harness.ConfigMap(ns.Name, "installation"), harness.Finalized(cluster.Widget.New(ns.Name, "orders"), holdingFinalizer)
	e.Create(installation, database)
	owned := []metav1.OwnerReference{{APIVersion: "v1", Kind: "ConfigMap", Name: installation.Name, UID: installation.UID}}
	binding := &rbacv1.RoleBinding{ObjectMeta: metav1.ObjectMeta{Namespace: ns.Name, Name: account.Name}}
	e.Change(binding, func() { binding.OwnerReferences = owned })
	sibling := harness.Secret(ns.Name, "sibling")
	sibling.OwnerReferences = owned
	e.Create(sibling)

	e.Delete(ns)
	// Ahead of the namespace controller's first pass, it is the collector that takes the sibling.
	e.Must(client.IgnoreNotFound(e.Client.Delete(e.Ctx, installation)))

	e.Gone(installation, sibling)
	e.Eventually(e.Live(database)).Should(harness.BeTerminating())
	e.Stays(binding)
	e.Must(operator.RemoveFinalizer(e.Ctx, database, holdingFinalizer))
	e.Gone(ns)
}
