package cases

import (
	"context"
	"fmt"
	"strings"

	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/e2e/internal/cluster"
	"belay.dev/belay/e2e/internal/harness"
	"belay.dev/belay/e2e/internal/operators"
	"belay.dev/belay/policy/v1alpha1"
)

// protectOperators returns a policy, not yet created, for the operators in this test's namespaces.
func protectOperators(e *harness.Env) *v1alpha1.ProtectionPolicy {
	policy := e.Protection(nil)
	policy.Spec.Operators = &v1alpha1.Operators{NamespaceSelector: e.Selector()}
	return policy
}

// operatorBundle is an operator as its installer makes it. Its names say nothing about its kind.
type operatorBundle struct {
	kind          cluster.CustomKind
	account       *corev1.ServiceAccount
	role, binding client.Object
	settings      *corev1.Secret
	workload      *appsv1.Deployment
}

// installBundle makes an operator with a ready Pod, whose rights on a kind are in one namespace or in all.
func installBundle(e *harness.Env, kind cluster.CustomKind, home, name, rightsIn string) *operatorBundle {
	b := &operatorBundle{kind: kind, account: &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: home, Name: name}}, settings: harness.Secret(home, name)}
	e.Create(b.account, b.settings)
	var err error
	b.role, b.binding, err = e.Cluster.Bind(e.Ctx, client.ObjectKeyFromObject(b.account), rightsIn, e.Name(name), cluster.Rule(kind.Group, kind.Resource(), "get", "list", "update"))
	e.Must(err)
	if rightsIn == "" {
		e.DeleteLater(b.role, b.binding)
	}
	b.workload = bundleWorkload(home, name)
	e.Create(b.workload)
	readyPodOf(e, b.workload)
	return b
}

func bundleWorkload(home, name string) *appsv1.Deployment {
	labels, pod := map[string]string{"app": name}, cluster.ScheduledPod()
	pod.ServiceAccountName = name
	pod.Containers[0].EnvFrom = []corev1.EnvFromSource{{SecretRef: &corev1.SecretEnvSource{LocalObjectReference: corev1.LocalObjectReference{Name: name}}}}
	return &appsv1.Deployment{
		ObjectMeta: metav1.ObjectMeta{Namespace: home, Name: name},
		Spec: appsv1.DeploymentSpec{
			Selector: &metav1.LabelSelector{MatchLabels: labels},
			Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: labels}, Spec: pod},
		},
	}
}

// readyPodOf reports a Deployment's Pods ready, as a kubelet would, until its rollout is over and it has one.
func readyPodOf(e *harness.Env, d *appsv1.Deployment) *corev1.Pod {
	var pods corev1.PodList
	e.Eventually(func(g Gomega) {
		g.Expect(e.Client.List(e.Ctx, &pods, client.InNamespace(d.Namespace), client.MatchingLabels(d.Spec.Template.Labels))).To(Succeed())
		for i := range pods.Items {
			pods.Items[i].Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
			g.Expect(e.Client.Status().Update(e.Ctx, &pods.Items[i])).To(Succeed())
		}
		e.Refresh(d)
		g.Expect(pods.Items).To(HaveLen(1))
		g.Expect(d.Status).To(And(HaveField("ObservedGeneration", d.Generation), HaveField("UpdatedReplicas", int32(1)), HaveField("ReadyReplicas", int32(1))))
	}).Should(Succeed())
	return &pods.Items[0]
}

// asPod connects with the token that a kubelet would give a Pod.
func asPod(e *harness.Env, pod *corev1.Pod) *cluster.Cluster {
	request := &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{
		BoundObjectRef: &authenticationv1.BoundObjectReference{APIVersion: "v1", Kind: "Pod", Name: pod.Name, UID: pod.UID},
	}}
	account := &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Spec.ServiceAccountName}}
	e.Must(e.Client.SubResource("token").Create(e.Ctx, account, request))
	config := rest.AnonymousClientConfig(e.Cluster.Config)
	config.BearerToken, config.UserAgent = request.Status.Token, "manager"
	as, err := cluster.ForConfig(config)
	e.Must(err)
	return as
}

// inPod is an operator that works only while its Pod is there.
type inPod struct {
	operators.Operator
	admin client.Client
	pod   *corev1.Pod
}

func (o inPod) Pass(ctx context.Context, c client.Client) error {
	if err := o.admin.Get(ctx, client.ObjectKeyFromObject(o.pod), &corev1.Pod{}); err != nil {
		return err
	}
	return o.Operator.Pass(ctx, c)
}

// runIn lets a Deployment's Pod finalize a kind's objects in a namespace. It removes its finalizer once done is closed.
func runIn(e *harness.Env, d *appsv1.Deployment, kind cluster.CustomKind, namespace string, done <-chan struct{}) {
	pod := readyPodOf(e, d)
	loop := operators.Run(e.Ctx, asPod(e, pod).Client, inPod{operators.Backup{Namespace: namespace, Kind: kind, Done: done}, e.Client, pod})
	e.T.Cleanup(loop.Stop)
}

// awaitObserved waits until Belay sees finalizers come and go on a kind.
func awaitObserved(e *harness.Env, kind cluster.CustomKind) {
	e.Eventually(func() (string, error) {
		return e.Kubectl("", "get", "validatingwebhookconfiguration/belay", "-o", `jsonpath={.webhooks[?(@.name=="observe.belay.dev")].rules}`)
	}).Should(ContainSubstring(kind.Group))
}

// finalizedBy creates an object, and waits until the policy says that a workload is behind its finalizer.
func finalizedBy(e *harness.Env, policy *v1alpha1.ProtectionPolicy, d *appsv1.Deployment, obj client.Object) {
	e.T.Helper()
	e.Create(obj)
	e.Eventually(e.Live(obj)).Should(harness.HaveFinalizer(operators.Finalizer))
	e.Eventually(learnedBy(e, policy)).Should(HaveField("Attributed", ContainElement(behind(d))))
	e.Ready(policy)
}

func learnedBy(e *harness.Env, policy *v1alpha1.ProtectionPolicy) func() v1alpha1.OperatorsStatus {
	return func() v1alpha1.OperatorsStatus {
		var live v1alpha1.ProtectionPolicy
		if e.Client.Get(e.Ctx, client.ObjectKeyFromObject(policy), &live) != nil || live.Status.Operators == nil {
			return v1alpha1.OperatorsStatus{}
		}
		return *live.Status.Operators
	}
}

func behind(d *appsv1.Deployment) OmegaMatcher {
	return HaveField("Workloads", ContainElement("Deployment/"+d.Namespace+"/"+d.Name))
}

// manifest names the bundle's objects in the order of an operator's install.yaml.
func (b *operatorBundle) manifest() string {
	home, rbac := b.workload.Namespace, rbacv1.SchemeGroupVersion.String()
	var documents []string
	for _, o := range [][4]string{
		{"v1", "Namespace", "", home}, {"apiextensions.k8s.io/v1", "CustomResourceDefinition", "", b.kind.CRD().Name},
		{"v1", "ServiceAccount", home, b.account.Name}, {rbac, "ClusterRole", "", b.role.GetName()}, {rbac, "ClusterRoleBinding", "", b.binding.GetName()},
		{"v1", "Secret", home, b.settings.Name}, {"apps/v1", "Deployment", home, b.workload.Name},
	} {
		documents = append(documents, fmt.Sprintf("apiVersion: %s\nkind: %s\nmetadata: {namespace: %q, name: %s}\n", o[0], o[1], o[2], o[3]))
	}
	return strings.Join(documents, "---\n")
}

func (b *operatorBundle) parts() []client.Object {
	return []client.Object{b.kind.CRD(), b.account, b.role, b.binding, b.settings, b.workload}
}
