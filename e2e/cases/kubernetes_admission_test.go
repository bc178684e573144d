package cases

import (
	"context"
	"encoding/json"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	. "github.com/onsi/gomega"
	admissionv1 "k8s.io/api/admission/v1"
	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"belay.dev/belay/e2e/internal/cluster"
	"belay.dev/belay/e2e/internal/harness"
)

// spyWebhook is a mutating webhook for the objects that carry a test's labels. It
// runs on loopback, so its tests need a local plane.
type spyWebhook struct {
	mu   sync.Mutex
	seen []spiedRequest
}

type spiedRequest struct {
	admissionv1.AdmissionRequest
	// Subject is the object, or on a delete the old one.
	Subject metav1.PartialObjectMetadata
}

func (s *spyWebhook) requests() []spiedRequest {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.seen)
}

// startSpyWebhook returns once the API server calls the webhook for ConfigMaps in the namespace that it returns.
func startSpyWebhook(e *harness.Env, conditions []admissionregistrationv1.MatchCondition, answer func(spiedRequest) admission.Response) (*spyWebhook, *corev1.Namespace) {
	spy := &spyWebhook{}
	server := e.Serve(&admission.Webhook{Handler: admission.HandlerFunc(func(_ context.Context, r admission.Request) admission.Response {
		seen, raw := spiedRequest{AdmissionRequest: r.AdmissionRequest}, r.Object.Raw
		if r.Operation == admissionv1.Delete {
			raw = r.OldObject.Raw
		}
		if err := json.Unmarshal(raw, &seen.Subject); err != nil {
			return admission.Errored(http.StatusBadRequest, err)
		}
		if *r.DryRun {
			return admission.Denied("the spy is registered")
		}
		spy.mu.Lock()
		spy.seen = append(spy.seen, seen)
		spy.mu.Unlock()
		return answer(seen)
	})})
	ns := e.Namespace()
	e.Create(&admissionregistrationv1.MutatingWebhookConfiguration{
		ObjectMeta: metav1.ObjectMeta{Name: e.ID},
		Webhooks: []admissionregistrationv1.MutatingWebhook{{
			Name: "spy.example.com", AdmissionReviewVersions: []string{"v1"}, SideEffects: new(admissionregistrationv1.SideEffectClassNone),
			ClientConfig: server.Webhook(),
			Rules: []admissionregistrationv1.RuleWithOperations{{
				Operations: []admissionregistrationv1.OperationType{admissionregistrationv1.OperationAll},
				Rule:       admissionregistrationv1.Rule{APIGroups: []string{"", "example.com"}, APIVersions: []string{"v1"}, Resources: []string{"configmaps", "events", "gadgets"}},
			}},
			ObjectSelector:    e.Selector(),
			NamespaceSelector: e.Selector(),
			MatchConditions:   conditions,
		}},
	})
	e.Eventually(func() error {
		return e.Client.Create(e.Ctx, harness.Annotated(spiedConfigMap(e, ns, "probe"), "present", "true"), client.DryRunAll)
	}).Should(MatchError(ContainSubstring("the spy is registered")))
	return spy, ns
}

func spiedConfigMap(e *harness.Env, ns *corev1.Namespace, name string) *corev1.ConfigMap {
	return harness.Labelled(harness.ConfigMap(ns.Name, name), harness.CaseLabel, e.ID)
}

func allowAll(spiedRequest) admission.Response { return admission.Allowed("") }

func TestKubernetesShowsAMutatingWebhookNoUIDAndEveryClusterScopedObject(t *testing.T) {
	e := harness.SharedLocal(t)
	spy, ns := startSpyWebhook(e, nil, allowAll)
	generated := spiedConfigMap(e, ns, "")
	generated.GenerateName = "generated-"
	gadget := harness.Labelled(cluster.Gadget.New("", e.ID), harness.CaseLabel, e.ID)

	e.Create(generated, gadget)
	e.Expect(spy.requests()).To(HaveExactElements(
		And(HaveField("Subject.Name", ""), HaveField("Subject.UID", BeEmpty())),
		And(HaveField("Subject.Name", gadget.GetName()), HaveField("Subject.UID", BeEmpty())),
	))
	e.Delete(gadget)
}

func TestKubernetesRejectsARequestOnWhichAMatchConditionErrs(t *testing.T) {
	e := harness.SharedLocal(t)
	spy, ns := startSpyWebhook(e, []admissionregistrationv1.MatchCondition{{Name: "careless", Expression: `object.metadata.annotations["present"] == "true"`}}, allowAll)

	e.Expect(e.Client.Create(e.Ctx, spiedConfigMap(e, ns, "bare"))).To(MatchError(ContainSubstring("no such key")))
	e.Expect(spy.requests()).To(BeEmpty())
}

func TestKubernetesStopsEmptyingAKindAtTheFirstRefusal(t *testing.T) {
	e := harness.SharedLocal(t)
	var lifted atomic.Bool
	spy, ns := startSpyWebhook(e, nil, func(r spiedRequest) admission.Response {
		if r.Operation == admissionv1.Delete && r.Subject.Name == "b" && !lifted.Load() {
			return admission.Denied("b is needed")
		}
		return admission.Allowed("")
	})
	a, b, c := spiedConfigMap(e, ns, "a"), spiedConfigMap(e, ns, "b"), spiedConfigMap(e, ns, "c")
	e.Create(a, b, c)

	e.Delete(ns)
	e.Eventually(func() ([]corev1.NamespaceCondition, error) {
		err := e.Client.Get(e.Ctx, client.ObjectKeyFromObject(ns), ns)
		return ns.Status.Conditions, err
	}).Should(ContainElement(And(HaveField("Type", corev1.NamespaceDeletionContentFailure), HaveField("Message", ContainSubstring("b is needed")))))
	e.Gone(a)
	e.Stays(b, c)
	e.Expect(spy.requests()).To(ContainElement(And(
		HaveField("Operation", admissionv1.Delete), HaveField("Name", ""), HaveField("Subject.Name", "b"),
		HaveField("UserInfo.Username", "system:serviceaccount:kube-system:namespace-controller"),
	)))

	lifted.Store(true)
	e.Change(ns, func() { ns.Labels["nudged"] = "true" })
	e.Gone(ns)
}
