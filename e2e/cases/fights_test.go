package cases

import (
	"context"
	"encoding/json"
	"net/http"
	"slices"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"belay.dev/belay/e2e/internal/cluster"
	"belay.dev/belay/e2e/internal/harness"
	"belay.dev/belay/policy/v1alpha1"
)

// settle puts an object back as a tool wants it after each update by anyone else, and fails unless those updates stop.
func settle(e *harness.Env, obj client.Object, rewrite func()) {
	e.T.Helper()
	e.Change(obj, rewrite)
	quietSince := time.Now()
	e.Eventually(func() time.Duration {
		written := obj.GetResourceVersion()
		if e.Refresh(obj); obj.GetResourceVersion() != written {
			e.Change(obj, rewrite)
			quietSince = time.Now()
		}
		return time.Since(quietSince)
	}).Should(BeNumerically(">", 4*time.Second))
}

func TestAToolThatCopiesMetadataReadsBackWhatItWrote(t *testing.T) {
	e := harness.Shared(t)
	e.Apply(e.Ownership(harness.Widgets, harness.Secrets))
	owner, source := boundPair(e)
	e.Refresh(source)
	duplicate := withMetadataOf(harness.Secret(e.Namespace().Name, source.Name), source)
	e.Create(duplicate)
	matches := func() OmegaMatcher {
		return And(HaveField("Labels", source.Labels), HaveField("Annotations", source.Annotations), HaveField("Finalizers", BeEmpty()))
	}
	e.Consistently(e.Live(duplicate)).Should(matches())

	second := cluster.Widget.New(source.Namespace, "second")
	e.Create(second)
	e.Change(source, func() { harness.Marked(source, e.Mark(owner)+","+e.Mark(second)) })
	e.Change(duplicate, func() { withMetadataOf(duplicate, source) })
	e.Consistently(e.Live(duplicate)).Should(matches())

	e.Delete(owner)
	e.Delete(second)
	e.Gone(owner, second, source)
	e.Stays(duplicate)
}

func TestACloneOfAnOwnerLosesItsSourcesFinalizer(t *testing.T) {
	e := harness.Shared(t)
	e.Apply(e.Ownership(harness.Widgets, harness.Secrets))
	owner, _ := boundPair(e)
	e.Refresh(owner)
	clone := withMetadataOf(cluster.Widget.New(e.Namespace().Name, "clone"), owner)
	e.Create(clone)
	e.Eventually(e.Live(clone)).ShouldNot(harness.HaveFinalizer(v1alpha1.FinalizerCascade))
}

func TestAChildInBelaysOwnNamespaceIsLeftAlone(t *testing.T) {
	e := harness.Shared(t)
	policy := e.Ownership(harness.Widgets, harness.Secrets)
	policy.Spec.Children.NamespaceSelector, policy.Spec.Children.Selector = nil, e.Selector()
	e.Apply(policy)
	owner := cluster.Widget.New(e.Namespace().Name, "owner")
	child := harness.Marked(harness.Secret(cluster.BelayAccount.Namespace, e.ID), e.Mark(owner))
	child.Labels = e.Labels()
	wanted := child.DeepCopy()
	e.Create(owner, child)
	settle(e, child, func() { withMetadataOf(child, wanted) })
	e.Delete(child)
}

func TestBelayBacksOffWhenItsStampsAreUndoneAndSaysSo(t *testing.T) {
	e := harness.SharedLocal(t)
	policy := e.Ownership(harness.Widgets, harness.Secrets)
	e.Apply(policy)
	owner := cluster.Widget.New(e.Namespace().Name, "owner")
	stripper := e.Serve(&admission.Webhook{Handler: admission.HandlerFunc(func(_ context.Context, r admission.Request) admission.Response {
		var secret corev1.Secret
		if err := json.Unmarshal(r.Object.Raw, &secret); err != nil {
			return admission.Errored(http.StatusBadRequest, err)
		}
		secret.Labels, secret.Finalizers = nil, nil
		delete(secret.Annotations, v1alpha1.AnnotationBindings)
		stripped, _ := json.Marshal(secret)
		return admission.PatchResponseFromRaw(r.Object.Raw, stripped)
	})})
	// Its name sorts after Belay's, so it has the last word.
	e.Create(&admissionregistrationv1.MutatingWebhookConfiguration{ObjectMeta: metav1.ObjectMeta{Name: "z" + e.ID}, Webhooks: []admissionregistrationv1.MutatingWebhook{{
		Name: "strip.example.com", ClientConfig: stripper.Webhook(), NamespaceSelector: e.Selector(), ReinvocationPolicy: new(admissionregistrationv1.IfNeededReinvocationPolicy),
		AdmissionReviewVersions: []string{"v1"}, SideEffects: new(admissionregistrationv1.SideEffectClassNone), FailurePolicy: new(admissionregistrationv1.Ignore),
		Rules: []admissionregistrationv1.RuleWithOperations{{
			Operations: []admissionregistrationv1.OperationType{admissionregistrationv1.Create, admissionregistrationv1.Update},
			Rule:       admissionregistrationv1.Rule{APIGroups: []string{""}, APIVersions: []string{"v1"}, Resources: []string{"secrets"}},
		}},
	}}}, owner)
	e.Eventually(func() ([]string, error) {
		probe := secretOf(e, "probe", owner)
		err := e.Client.Create(e.Ctx, probe, client.DryRunAll)
		return probe.Finalizers, err
	}).Should(BeEmpty())

	e.Create(secretOf(e, "child", owner))
	e.Eventually(e.Condition(policy, v1alpha1.ConditionDegraded)).Should(beDegraded("child", "keeps removing Belay's stamps"))
}

func TestBelayBacksOffFromAChildThatKeepsComingBack(t *testing.T) {
	e := harness.Shared(t)
	e.Apply(e.Ownership(harness.Widgets, harness.Secrets, v1alpha1.Kind{Kind: "ServiceAccount"}))
	owner := cluster.Widget.New(e.Namespace().Name, "owner")
	slow, restored := harness.Finalized(secretOf(e, "slow", owner), slowFinalizer), secretOf(e, "restored", owner)
	account := harness.Marked(&corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: owner.GetNamespace(), Name: "last"}}, e.Mark(owner))
	e.Create(owner, slow, account)
	decorate(e, owner, restored)
	e.Bound(owner, slow, account, restored)

	e.Delete(owner)
	e.Expect(onlyEvent(e, owner, "ChildrenRecreated").Note).To(ContainSubstring(restored.Name))
	since := time.Now()
	e.Eventually(func() (time.Duration, error) {
		live, err := e.Cluster.Metadata(e.Ctx, secretOf(e, restored.Name, owner))
		if err == nil && live.UID != restored.UID {
			restored.UID, since = live.UID, time.Now()
		}
		return time.Since(since), err
	}).Should(BeNumerically(">", 4*time.Second), "one incarnation of the child is left alone")
	e.Stays(account)
	e.Expect(e.Live(owner)()).To(harness.HaveFinalizer(v1alpha1.FinalizerCascade))

	e.RemoveFinalizer(slow, slowFinalizer)
	e.Gone(owner, restored, account)
}

// AKS adds a term to the namespaceSelector of every webhook.
func TestAProvidersTermInTheWebhooksStays(t *testing.T) {
	e := harness.Exclusive(t)
	e.Apply(e.Ownership(harness.Widgets, harness.Secrets), e.Teardown())
	term := metav1.LabelSelectorRequirement{Key: "control-plane", Operator: metav1.LabelSelectorOpDoesNotExist}
	configuration := &admissionregistrationv1.ValidatingWebhookConfiguration{ObjectMeta: metav1.ObjectMeta{Name: "belay"}}
	settle(e, configuration, func() {
		for _, webhook := range configuration.Webhooks {
			if terms := &webhook.NamespaceSelector.MatchExpressions; !slices.ContainsFunc(*terms, func(r metav1.LabelSelectorRequirement) bool { return r.Key == term.Key }) {
				*terms = append(*terms, term)
			}
		}
	})
	e.Expect(configuration.Webhooks).To(HaveEach(HaveField("NamespaceSelector.MatchExpressions", ContainElement(term))))
	boundPair(e)
}
