package cases

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"belay.dev/belay/e2e/internal/cluster"
	"belay.dev/belay/e2e/internal/harness"
	"belay.dev/belay/e2e/internal/helm"
	"belay.dev/belay/e2e/internal/operators"
	"belay.dev/belay/e2e/internal/programs"
	"belay.dev/belay/e2e/internal/proxy"
	"belay.dev/belay/e2e/internal/service"
	"belay.dev/belay/internal/route"
	"belay.dev/belay/policy/v1alpha1"
)

// These share a plane with two replicas, and take turns, since each disturbs Belay.
func TestHelmUninstallsUnderFaults(t *testing.T) {
	// However slow the machine, a reinstall then falls into the burst of the uninstall before it.
	timers := harness.ShortTimers()
	timers.UninstallBurst = time.Minute
	e := harness.Own(t, harness.Options{Belay: service.Options{Replicas: 2, Proxy: true, Timers: &timers}})
	file := decodeManifest(t, readyMadeText(t, "teardown-helm"))
	role, policy := file[0].(*rbacv1.ClusterRole), file[1].(*v1alpha1.TeardownPolicy)
	e.Must(e.Client.Create(e.Ctx, policy))
	e.Eventually(e.Condition(policy, v1alpha1.ConditionReady)).Should(And(
		HaveField("Status", metav1.ConditionFalse), HaveField("Message", And(ContainSubstring("impersonate users"), ContainSubstring("belay check --rbac")))))
	e.Must(e.Client.Create(e.Ctx, role))
	e.Ready(policy)

	t.Run("a quick reinstall", func(t *testing.T) { quickReinstallIsAwaited(e.Within(t)) })
	t.Run("a forged review", func(t *testing.T) { forgedReviewDeletesNothing(e.Within(t), e) })
	t.Run("many dependents", func(t *testing.T) { manyDependentsCostFewRequests(e.Within(t), e.Proxy) })
	t.Run("a killed replica", func(t *testing.T) { killedReplicaLosesNothing(e.Within(t), e.Service) })
	t.Run("a replica that ends with the wait", func(t *testing.T) { secondLookAsksProtection(e.Within(t), e) })
	t.Run("replicas that hang", func(t *testing.T) { hungReplicasBlockNoDelete(e.Within(t), e.Service) })
}

func quickReinstallIsAwaited(e *harness.Env) {
	release := newRelease(e, programs.Helm)
	e.Must(release.Install(e.Ctx, helm.Operator(cluster.Database)))
	_, err := release.Run(e.Ctx, "uninstall")
	e.Must(err)

	r := installOperatorAs(e, release, cluster.Database, ordersManifest).finalized()
	r.finish(r.beginUninstall())
}

// markUninstalling does what Helm does first, and returns the record and the user that Belay has noted on it.
func markUninstalling(r installed) (record *corev1.Secret, user string) {
	record = recordOf(r.Release).(*corev1.Secret)
	r.Change(record, func() { r.Must(helm.MarkUninstalling(record)) })
	var note struct{ Users []string }
	_, text, _ := strings.Cut(record.Annotations[v1alpha1.AnnotationUninstall], " ")
	r.Must(json.Unmarshal([]byte(text), &note))
	return record, note.Users[0]
}

const deploymentInReview = `{"group":"apps","version":"v1","kind":"Deployment"}`

func reviewBy(e *harness.Env, user, operation, kind string, obj client.Object) []byte {
	e.Refresh(obj)
	encoded, err := json.Marshal(obj)
	e.Must(err)
	return fmt.Appendf(nil, `{"apiVersion":"admission.k8s.io/v1","kind":"AdmissionReview","request":{"uid":"1","operation":%q,"kind":%s,`+
		`"userInfo":{"username":%q,"groups":["system:masters"]},"namespace":%q,"name":%q,"object":%[6]s,"oldObject":%[6]s}}`,
		operation, kind, user, obj.GetNamespace(), obj.GetName(), encoded)
}

func forgedReviewDeletesNothing(e, plane *harness.Env) {
	r := installDatabase(e, programs.Helm)
	record, user := markUninstalling(r)
	deployment := r.Parts()[0]

	send := reviewSender(plane, plane.Service.Replicas[0])
	for _, token := range []string{"", "/guess"} {
		for path, body := range map[string][]byte{
			"/mutate/uninstall":       reviewBy(e, user, "DELETE", deploymentInReview, deployment),
			"/mutate/uninstall-again": reviewBy(e, user, "DELETE", deploymentInReview, deployment),
			"/mutate/begin-uninstall": reviewBy(e, user, "UPDATE", `{"version":"v1","kind":"Secret"}`, record),
		} {
			_, answer := send(path+token, body)
			e.Expect(answer).To(And(ContainSubstring(`"allowed":true`), Not(ContainSubstring("patch"))))
		}
	}
	e.Stays(r.resource)

	close(r.done)
	e.Delete(deployment)
	expectGoneAlready(e, r.resource) // The API server's own review of the same delete does act.
}

func manyDependentsCostFewRequests(e *harness.Env, faults *proxy.Proxy) {
	const secrets, dependents = 100, 150
	// The operator is in another release, so Helm's first held deletes are the hundred Secrets, side by side.
	operator := installOperator(e, programs.Helm3, cluster.Database)
	close(operator.done)
	release := operator.Release
	release.Name = "data"
	var chart []string
	var held, finalized []client.Object
	for i := range secrets {
		chart, held = append(chart, manifestOf("Secret", fmt.Sprint("s", i), "")), append(held, harness.Secret(release.Namespace, fmt.Sprint("s", i)))
	}
	for i := range dependents {
		chart = append(chart, finalizedManifest(cluster.Database, fmt.Sprint("d", i), fmt.Sprintf("spec: {secretName: s%d}", i%secrets)))
		finalized = append(finalized, cluster.Database.New(release.Namespace, fmt.Sprint("d", i)))
	}
	e.Must(release.Install(e.Ctx, chart...))

	var requests, hung atomic.Int64
	defer faults.Observe(func(*http.Request) { requests.Add(1) })()
	mend := faults.Inject(proxy.Fault{Path: "/databases$", Hang: true, When: func(r *http.Request) bool {
		laterPage := r.URL.Query().Get("continue") != ""
		if laterPage {
			hung.Add(1)
		}
		return laterPage
	}})
	command := release.Start(e.Ctx, "uninstall")
	e.Eventually(e.Live(recordOf(release))).Should(HaveField("Labels", HaveKeyWithValue("status", "uninstalling")))
	e.Stays(held...)
	e.Expect(hung.Load()).To(BeNumerically(">", 0))
	mend()

	for i, dependent := range finalized {
		e.Eventually(e.Live(dependent)).Should(harness.BeTerminating())
		e.Expect(e.Live(held[i%secrets])()).NotTo(harness.BeTerminating())
		e.RemoveFinalizer(dependent, slowFinalizer)
	}
	e.Expect(command.Wait()).To(ContainSubstring("more of its objects"))
	expectGoneAlready(e, append(held, finalized...)...)
	e.T.Logf("Belay made %d requests", requests.Load())
	e.Expect(requests.Load()).To(BeNumerically("<", 20*(secrets+dependents)))
}

func killedReplicaLosesNothing(e *harness.Env, belay *service.Service) {
	r := installDatabase(e, programs.Helm3)
	command := r.beginUninstall()
	// One of the two holds Helm's request.
	for _, replica := range belay.Replicas {
		replica.Kill()
		e.Stays(r.Parts()...)
		e.Must(replica.Start(e.Ctx))
	}
	r.finish(command)

	unprotected := installDatabase(e, programs.Helm)
	e.Must(belay.Kill(e.Ctx))
	unprotected.uninstall()
	expectGoneAlready(e, unprotected.Parts()...)
	e.RemoveFinalizer(unprotected.resource, operators.Finalizer)
	e.Must(belay.Start(e.Ctx))
}

// A client prints only the warnings of a request's last attempt.
func TestHelmHearsOfItsWaitThoughItsDeletesAreSentBackAfterwards(t *testing.T) {
	e := harness.SharedLocal(t)
	applyReadyMadeTeardown(e, "teardown-helm")
	r := installDatabase(e, programs.Helm)
	var sentBack sync.Map
	busy := e.Serve(&admission.Webhook{Handler: admission.HandlerFunc(func(_ context.Context, review admission.Request) admission.Response {
		if *review.DryRun {
			return admission.Denied("the busy webhook is registered")
		}
		if _, again := sentBack.LoadOrStore(review.Resource.Resource+"/"+review.Name, true); again {
			return admission.Allowed("")
		}
		answer := admission.Errored(http.StatusTooManyRequests, errors.New("busy"))
		answer.Result.Details = &metav1.StatusDetails{RetryAfterSeconds: 1}
		return answer
	})})
	e.Create(&admissionv1.ValidatingWebhookConfiguration{ObjectMeta: metav1.ObjectMeta{Name: e.ID}, Webhooks: []admissionv1.ValidatingWebhook{{
		Name: "busy.example.com", ClientConfig: busy.Webhook(), NamespaceSelector: e.Selector(),
		AdmissionReviewVersions: []string{"v1"}, SideEffects: new(admissionv1.SideEffectClassNone), FailurePolicy: new(admissionv1.Ignore),
		Rules: []admissionv1.RuleWithOperations{{
			Operations: []admissionv1.OperationType{admissionv1.Delete},
			Rule:       admissionv1.Rule{APIGroups: []string{"*"}, APIVersions: []string{"*"}, Resources: []string{"*"}, Scope: new(admissionv1.NamespacedScope)},
		}},
	}}})
	e.Eventually(func() error { return tryDelete(e, r.resource) }).Should(MatchError(ContainSubstring("the busy webhook is registered")))

	e.Expect(strings.Count(r.finish(r.beginUninstall()), "for Database/orders")).To(Equal(1))
}

// No kill can be timed to the end of a wait, so this makes the call that the API server makes after one.
func secondLookAsksProtection(e, plane *harness.Env) {
	r := installDatabase(e, programs.Helm)
	_, user := markUninstalling(r)
	close(r.done)
	e.Delete(r.resource)
	e.Gone(r.resource)

	configuration := &admissionv1.MutatingWebhookConfiguration{ObjectMeta: metav1.ObjectMeta{Name: route.Configuration}}
	e.Refresh(configuration)
	again := slices.IndexFunc(configuration.Webhooks, func(w admissionv1.MutatingWebhook) bool { return w.Name == "again.uninstall.belay.dev" })
	path := strings.TrimPrefix(*configuration.Webhooks[again].ClientConfig.URL, plane.Service.WebhookURL)
	send, review := reviewSender(plane, plane.Service.Replicas[0]), reviewBy(e, user, "DELETE", deploymentInReview, r.Parts()[0])
	secondLook := func() string {
		_, answer := send(path, review)
		return answer
	}
	e.Eventually(secondLook).Should(ContainSubstring(`"allowed":true`))

	policy := e.Protection(nil, v1alpha1.Protect{Kind: deployments, Namespace: fixed(r.Release.Namespace), Name: fixed("operator")})
	e.Apply(policy)
	e.Eventually(secondLook).Should(And(ContainSubstring(`"code":429`), ContainSubstring(policy.Name)))
	e.Must(e.Cluster.RemovePolicy(e.Ctx, policy))
}

// Each webhook fails open, but the API server fails a request whose webhooks take over 34 s in all.
func hungReplicasBlockNoDelete(e *harness.Env, belay *service.Service) {
	e.Apply(protectOperators(e))
	r := installDatabase(e, programs.Helm)
	account := &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: r.Release.Namespace, Name: "operator"}}
	e.Eventually(func() error { return tryDelete(e, account) }).Should(beProtected())
	e.Expect(e.Client.Delete(e.Ctx, account)).To(beProtected())

	belay.Pause()
	e.Expect(e.Client.Delete(e.Ctx, account)).To(Succeed())
	// They have lost their Lease by now, and would end by themselves.
	e.Must(belay.Kill(e.Ctx))
	e.RemoveFinalizer(r.resource, operators.Finalizer)
	e.Must(belay.Start(e.Ctx))
}
