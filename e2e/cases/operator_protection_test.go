package cases

import (
	"net/http"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/e2e/internal/cluster"
	"belay.dev/belay/e2e/internal/harness"
	"belay.dev/belay/e2e/internal/helm"
	"belay.dev/belay/e2e/internal/operators"
	"belay.dev/belay/e2e/internal/proxy"
	"belay.dev/belay/policy/v1alpha1"
)

// operatorScene has a policy for operators, a new kind, and a namespace each for the operator and its objects.
type operatorScene struct {
	policy     *v1alpha1.ProtectionPolicy
	kind       cluster.CustomKind
	home, shop *corev1.Namespace
	// done lets the operator remove its finalizers once it is closed.
	done chan struct{}
}

func newOperatorScene(e *harness.Env) operatorScene {
	s := operatorScene{policy: protectOperators(e), kind: e.NewKind("Ledger", false), home: e.Namespace(), shop: e.Namespace(), done: make(chan struct{})}
	e.Apply(s.policy)
	e.Install(s.kind)
	awaitObserved(e, s.kind)
	return s
}

// running installs an operator, and gives it one object.
func (s operatorScene) running(e *harness.Env) (*operatorBundle, client.Object) {
	b, ledger := installBundle(e, s.kind, s.home.Name, "keeper", ""), s.kind.New(s.shop.Name, "main")
	runIn(e, b.workload, s.kind, s.shop.Name, s.done)
	finalizedBy(e, s.policy, b.workload, ledger)
	return b, ledger
}

func deleteInBackground(do func() error) <-chan error {
	result := make(chan error, 1)
	go func() { result <- do() }()
	return result
}

func stillWaiting(e *harness.Env, result <-chan error) {
	e.T.Helper()
	select {
	case err := <-result:
		e.T.Fatalf("the delete didn't wait; its error is %v", err)
	default:
	}
}

func TestAnOperatorsBundleStaysWhileItHasObjects(t *testing.T) {
	e := harness.Shared(t)
	s := newOperatorScene(e)
	b, ledger := s.running(e)
	e.Expect(learnedBy(e, s.policy)().Attributed).To(ConsistOf(And(
		HaveField("Finalizer", operators.Finalizer), HaveField("Kinds", ConsistOf(s.kind.PolicyKind())), HaveField("Objects", int32(1)),
		HaveField("Attribution", "Observed"), HaveField("Evidence", ContainSubstring("seen to add")))))
	e.Expect(e.Kubectl("", "get", "ppol", s.policy.Name, "-o", "wide")).To(ContainSubstring(operators.Finalizer + " on 1 Ledger: Deployment/" + s.home.Name + "/keeper"))

	output, err := e.Kubectl(b.manifest(), "delete", "-f", "-")
	e.Expect(err).To(HaveOccurred())
	said := output + err.Error()
	e.Expect(said).To(And(ContainSubstring(s.shop.Name+"/main, whose finalizer"), ContainSubstring("delete what needs it first, or: kubectl label")))
	e.Expect(said).NotTo(ContainSubstring(`" deleted`))
	e.Stays(append(b.parts(), s.home, ledger)...)
	planned, _ := e.CLI("plan", "deployment/keeper", "-n", s.home.Name).CombinedOutput()
	e.Expect(string(planned)).To(ContainSubstring(s.policy.Name))

	close(s.done)
	e.Delete(ledger)
	e.Gone(ledger)
	_, err = e.Kubectl(b.manifest(), "delete", "-f", "-", "--wait=false")
	e.Must(err)
	e.Gone(append(b.parts(), s.home)...)
}

func TestAnOperatorStaysWhileTheAPIServerAnswersNoneOfBelaysReads(t *testing.T) {
	e := harness.Proxied(t)
	s := newOperatorScene(e)
	b, _ := s.running(e)
	isRead := func(r *http.Request) bool { return !proxy.IsWatch(r) && !strings.Contains(r.URL.Path, "/leases/") }
	defer e.Proxy.Inject(proxy.Fault{Method: http.MethodGet, When: isRead, Hang: true})()

	parts := append(b.parts(), s.home)
	var answers []<-chan error
	for _, part := range parts {
		answers = append(answers, deleteInBackground(func() error { return tryDelete(e, part) }))
	}
	for i, answer := range answers {
		e.Expect(<-answer).To(beProtected(), "%T", parts[i])
	}
}

// Flux deletes custom kinds first and goes straight on. Argo CD's order differs, and it retries a refusal.
func TestAnInstallerThatDeletesAnOperatorAfterItsObjectsWaitsForThem(t *testing.T) {
	e := harness.Shared(t)
	s := newOperatorScene(e)
	b, ledger := s.running(e)

	e.Delete(ledger)
	result := deleteInBackground(func() error { return e.Client.Delete(e.Ctx, b.workload) })
	e.Stays(b.workload)
	stillWaiting(e, result)
	close(s.done)
	e.Eventually(result).Should(Receive(Succeed()))
	e.Gone(ledger, b.workload)
}

// If the object has changed by the time of a refusal, the API server asks the webhooks again within the same request.
func TestTheDeleteOfAnOperatorThatChangesMeanwhileKeepsWaiting(t *testing.T) {
	const longestRequest = 34 * time.Second
	e := harness.Shared(t)
	s := newOperatorScene(e)
	b, ledger := s.running(e)

	e.Delete(ledger)
	result := deleteInBackground(func() error { return e.Client.Delete(e.Ctx, b.workload.DeepCopy()) })
	e.Stays(b.workload)
	e.Change(b.workload, func() { harness.Annotated(b.workload, "example.com/note", "changed") })
	e.Consistently(result).WithTimeout(longestRequest).ShouldNot(Receive())
	close(s.done)
	e.Eventually(result).Should(Receive(Succeed()))
	e.Gone(ledger, b.workload)
}

func TestAnOwnerOfAnOperatorAndItsObjectsGoesUnaided(t *testing.T) {
	e := harness.Shared(t)
	s := newOperatorScene(e)
	stack, b := harness.ConfigMap(s.home.Name, "stack"), installBundle(e, cluster.Database, s.home.Name, "keeper", s.home.Name)
	runIn(e, b.workload, cluster.Database, s.home.Name, s.done)
	database := cluster.Database.New(s.home.Name, "main")
	e.Create(stack)
	finalizedBy(e, s.policy, b.workload, database)
	for _, obj := range []client.Object{b.workload, b.account, b.binding, database} {
		e.Change(obj, func() {
			obj.SetOwnerReferences([]metav1.OwnerReference{{APIVersion: "v1", Kind: "ConfigMap", Name: stack.Name, UID: stack.UID}})
		})
	}

	e.Delete(stack)
	e.Eventually(e.Live(database)).Should(harness.BeTerminating())
	e.Stays(b.workload, b.account, b.binding)
	close(s.done)
	e.Gone(database, b.workload, b.account, b.binding)
}

func TestAnUninstallWaitsForTheObjectsOfADeletedPool(t *testing.T) {
	e := harness.Shared(t)
	s := newOperatorScene(e)
	// The collector already knows the stock kind.
	kind, release := cluster.Widget, helm.Release{Cluster: e.Cluster, Namespace: s.home.Name, Name: "nodes"}
	workload := bundleWorkload(s.home.Name, "drainer")
	e.Must(release.Install(e.Ctx, "apiVersion: v1\nkind: ServiceAccount\nmetadata: {name: drainer}", `apiVersion: apps/v1
kind: Deployment
metadata: {name: drainer}
spec:
  selector: {matchLabels: {app: drainer}}
  template:
    metadata: {labels: {app: drainer}}
    spec: {serviceAccountName: drainer, nodeName: absent, terminationGracePeriodSeconds: 0, containers: [{name: main, image: localhost/none}]}`))
	_, _, err := e.Cluster.Bind(e.Ctx, client.ObjectKeyFromObject(workload), s.shop.Name, "drainer", cluster.Rule(kind.Group, kind.Resource(), "get", "list", "update"))
	e.Must(err)
	runIn(e, workload, kind, s.shop.Name, s.done)
	pool, node := harness.ConfigMap(s.shop.Name, "pool"), kind.New(s.shop.Name, "node")
	e.Create(pool)
	node.SetOwnerReferences([]metav1.OwnerReference{{APIVersion: "v1", Kind: "ConfigMap", Name: pool.Name, UID: pool.UID}})
	finalizedBy(e, s.policy, workload, node)

	e.Delete(pool)
	result := deleteInBackground(func() error {
		_, err := release.Run(e.Ctx, "uninstall")
		return err
	})
	e.Stays(workload)
	stillWaiting(e, result)
	close(s.done)
	e.Eventually(result).Should(Receive(Succeed()))
	e.Gone(node, workload)
}

func TestAnOperatorOutlivesItsObjectsInItsOwnNamespace(t *testing.T) {
	e := harness.Shared(t)
	s := newOperatorScene(e)
	b, ledger := installBundle(e, s.kind, s.home.Name, "keeper", s.home.Name), s.kind.New(s.home.Name, "main")
	runIn(e, b.workload, s.kind, s.home.Name, s.done)
	finalizedBy(e, s.policy, b.workload, ledger)
	pod := readyPodOf(e, b.workload)

	e.Delete(s.home)
	e.Eventually(e.Live(ledger)).Should(harness.BeTerminating())
	e.Stays(pod, b.account, b.binding, b.settings)
	close(s.done)
	e.Gone(ledger, s.home)
}

func TestAnOperatorIsRestartedUpgradedAndReplacedFreely(t *testing.T) {
	e := harness.Shared(t)
	s := newOperatorScene(e)
	old, _ := s.running(e)
	metrics := &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Namespace: s.home.Name, Name: "metrics"},
		Spec:       corev1.ServiceSpec{ClusterIP: corev1.ClusterIPNone, Selector: old.workload.Spec.Template.Labels},
	}
	e.Create(metrics)
	e.Eventually(func() error { return e.Client.Delete(e.Ctx, metrics, client.DryRunAll) }).Should(Satisfy(apierrors.IsForbidden))

	restarted := readyPodOf(e, old.workload)
	e.Delete(restarted)
	e.Gone(restarted)
	evicted := readyPodOf(e, old.workload)
	e.Must(e.Client.SubResource("eviction").Create(e.Ctx, evicted, &policyv1.Eviction{}))
	e.Gone(evicted)

	// The upgrade drops a Service, and replaces the role with one that has fewer rights.
	e.Change(old.workload, func() {
		old.workload.Spec.RevisionHistoryLimit, old.workload.Spec.Template.Spec.Containers[0].Image = new(int32(0)), "localhost/none:2"
	})
	readyPodOf(e, old.workload)
	e.Delete(metrics)
	role, binding, err := e.Cluster.Bind(e.Ctx, client.ObjectKeyFromObject(old.account), "", e.Name("narrower"), cluster.Rule(s.kind.Group, s.kind.Resource(), "list", "update"))
	e.Must(err)
	e.DeleteLater(role, binding)
	e.Delete(old.binding)
	e.Delete(old.role)

	renamed := installBundle(e, s.kind, s.home.Name, "bookkeeper", "")
	for _, obj := range []client.Object{old.workload, old.account, old.settings, binding, role} {
		e.Delete(obj)
	}
	runIn(e, renamed.workload, s.kind, s.shop.Name, s.done)
	finalizedBy(e, s.policy, renamed.workload, s.kind.New(s.shop.Name, "second"))
	// The status is the leader's. Another replica may go by its last answer for a moment longer.
	e.Eventually(func() error { return tryDelete(e, renamed.workload) }).Should(beProtected())
	close(s.done)
}

func TestATenantsOperatorProtectsNothingOutsideItsNamespace(t *testing.T) {
	e := harness.Shared(t)
	s := newOperatorScene(e)
	mine := installBundle(e, s.kind, s.shop.Name, "mine", s.shop.Name)
	runIn(e, mine.workload, s.kind, s.shop.Name, s.done)
	finalizedBy(e, s.policy, mine.workload, s.kind.New(s.shop.Name, "main"))
	e.Expect(e.Client.Delete(e.Ctx, mine.workload, client.DryRunAll)).To(Satisfy(apierrors.IsForbidden))
	e.Expect(e.Client.Delete(e.Ctx, s.kind.CRD(), client.DryRunAll)).To(Succeed())

	// A finalizer and a field manager can be given anybody's name.
	victim := bundleWorkload(s.home.Name, "reloader")
	_, _, err := e.Cluster.Bind(e.Ctx, client.ObjectKeyFromObject(victim), s.shop.Name, "reloader", cluster.Rule("", "configmaps", "get", "update"))
	e.Must(err)
	e.Create(victim)
	madeUp := harness.Finalized(harness.ConfigMap(s.shop.Name, "bait"), "reloader."+e.ID+".test/keep")
	e.Must(e.Client.Create(e.Ctx, madeUp, client.FieldOwner("reloader")))
	e.Eventually(learnedBy(e, s.policy)).Should(HaveField("Unattributed", ContainElement(And(behind(victim), HaveField("Attribution", "Candidates")))))
	e.Expect(e.Client.Delete(e.Ctx, victim, client.DryRunAll)).To(Succeed())

	e.Edit(s.policy, func() {
		s.policy.Spec.Operators.Corrections = []v1alpha1.Correction{
			{Finalizer: madeUp.Finalizers[0], Workload: &v1alpha1.WorkloadReference{Namespace: victim.Namespace, Name: victim.Name}},
			{Finalizer: operators.Finalizer, Ignore: true},
		}
	})
	e.Expect(e.Client.Delete(e.Ctx, victim, client.DryRunAll)).To(Satisfy(apierrors.IsForbidden))
	e.Expect(e.Client.Delete(e.Ctx, mine.workload, client.DryRunAll)).To(Succeed())
	e.RemoveFinalizer(madeUp, madeUp.Finalizers[0])
	close(s.done)
}

// Belay watches no Deployments for this policy alone, so it has a plane to itself.
func TestAnOperatorThatACorrectionNamesIsProtectedAsSoonAsItIsBack(t *testing.T) {
	e := harness.Proxied(t)
	ns := e.Namespace().Name
	workload, finalized := bundleWorkload(ns, "keeper"), harness.Finalized(harness.ConfigMap(ns, "ledger"), e.ID+".test/keep")
	policy := protectOperators(e)
	policy.Spec.Operators.Corrections = []v1alpha1.Correction{{Finalizer: finalized.Finalizers[0], Workload: &v1alpha1.WorkloadReference{Namespace: ns, Name: workload.Name}}}
	e.Create(finalized)
	e.Apply(policy)
	e.Eventually(learnedBy(e, policy)).Should(HaveField("Unattributed", ContainElement(HaveField("Evidence", ContainSubstring("doesn't exist")))))

	e.Create(workload)
	e.Expect(tryDelete(e, workload)).To(beProtected())

	t.Log("so are its rights, though Belay has looked at them while it was away")
	account := client.ObjectKey{Namespace: ns, Name: workload.Spec.Template.Spec.ServiceAccountName}
	_, binding, err := e.Cluster.Bind(e.Ctx, account, ns, "keeper", cluster.Rule("", "configmaps", "update"))
	e.Must(err)
	e.Eventually(func() error { return tryDelete(e, binding) }).Should(beProtected())
	e.Must(e.Client.Patch(e.Ctx, workload, allowDelete))
	e.Delete(workload)
	e.Consistently(func() error { return tryDelete(e, binding) }).Should(Succeed())
	e.Create(bundleWorkload(ns, "keeper"))
	e.Expect(tryDelete(e, binding)).To(beProtected())
	e.RemoveFinalizer(finalized, finalized.Finalizers[0])
}

func TestWhatWasObservedOutlivesARestart(t *testing.T) {
	e := harness.Exclusive(t)
	entries := func() (string, error) {
		return e.Kubectl("", "get", "validatingwebhookconfiguration/belay", "-o", "jsonpath={.webhooks[*].name}")
	}
	// On an existing cluster the chart's guardrails need it from the start.
	var standing v1alpha1.ProtectionPolicyList
	e.Must(e.Client.List(e.Ctx, &standing))
	if len(standing.Items) == 0 {
		e.Eventually(entries).ShouldNot(ContainSubstring("observe"), "nothing is observed until a policy needs it")
	}
	s := newOperatorScene(e)
	// Only the Pod in the token tells two programs on one account apart.
	b, other := installBundle(e, s.kind, s.home.Name, "keeper", ""), bundleWorkload(s.home.Name, "reporter")
	other.Spec.Template.Spec.ServiceAccountName, other.Spec.Template.Spec.Containers[0].Image = b.account.Name, "localhost/other"
	e.Create(other)
	runIn(e, b.workload, s.kind, s.shop.Name, s.done)
	finalizedBy(e, s.policy, b.workload, s.kind.New(s.shop.Name, "main"))

	e.Must(e.Belay.Kill(e.Ctx))
	e.Must(e.Belay.Start(e.Ctx))
	e.Eventually(func() error { return e.Client.Delete(e.Ctx, b.workload, client.DryRunAll) }).Should(Satisfy(apierrors.IsForbidden))
	e.Expect(e.Client.Delete(e.Ctx, other, client.DryRunAll)).To(Succeed())
	rules, err := e.Kubectl("", "get", "validatingwebhookconfiguration/belay", "-o", "jsonpath={..apiGroups}{..resources}")
	e.Expect(strings.Contains(rules, "*"), err).To(BeFalse())
	close(s.done)
}
