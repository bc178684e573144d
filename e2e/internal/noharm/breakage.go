package noharm

import (
	"context"
	"errors"
	"fmt"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/e2e/internal/cluster"
	"belay.dev/belay/e2e/internal/loopback"
)

const (
	// labelFrozen names what refuses every update of an object, for the whole run.
	labelFrozen         = "example.com/frozen-by"
	byPolicy, byWebhook = "policy", "webhook"
	// labelOutage, on a namespace, puts updates in it behind a webhook that is down until the outages end.
	labelOutage = "example.com/outage"
	// attic is a namespace that belongs to no story.
	attic = "attic"
)

// relic is a kind that is stored as v1 and preferred as v2. Once its conversion webhook is dead,
// it can't be listed across the cluster, nor in a namespace that has one.
var relic = cluster.CustomKind{Group: "legacy.example.com", Kind: "Relic"}

func (w *world) installRelics(ctx context.Context) error {
	crd := relic.CRD()
	preferred := crd.Spec.Versions[0]
	preferred.Name, preferred.Storage = "v2", false
	crd.Spec.Versions = append(crd.Spec.Versions, preferred)
	if err := w.InstallCRDs(ctx, crd); err != nil {
		return err
	}
	if _, err := w.CreateNamespace(ctx, attic, map[string]string{labelOutage: "true"}); err != nil {
		return err
	}
	return w.Client.Create(ctx, relic.New(attic, "old"))
}

// breakThings brings in the admission rules, the dead webhooks, the broken conversion and the dead APIService.
func (w *world) breakThings(ctx context.Context) error {
	dead, err := loopback.Dead()
	if err != nil {
		return err
	}
	frozenBy := func(what string) *metav1.LabelSelector {
		return &metav1.LabelSelector{MatchLabels: map[string]string{labelFrozen: what}}
	}
	lasting, passing := deadWebhook("lasting", dead), deadWebhook("passing", dead)
	lasting.Webhooks[0].ObjectSelector = frozenBy(byWebhook)
	passing.Webhooks[0].NamespaceSelector = &metav1.LabelSelector{MatchLabels: map[string]string{labelOutage: "true"}}
	rule := &admissionregistrationv1.ValidatingAdmissionPolicy{ObjectMeta: metav1.ObjectMeta{Name: "cost-centre"}, Spec: admissionregistrationv1.ValidatingAdmissionPolicySpec{
		MatchConstraints: &admissionregistrationv1.MatchResources{ObjectSelector: frozenBy(byPolicy), ResourceRules: []admissionregistrationv1.NamedRuleWithOperations{{RuleWithOperations: updates}}},
		Validations:      []admissionregistrationv1.Validation{{Expression: `"cost-centre" in object.metadata.labels`, Message: "the label cost-centre is required"}},
	}}
	binding := &admissionregistrationv1.ValidatingAdmissionPolicyBinding{ObjectMeta: rule.ObjectMeta, Spec: admissionregistrationv1.ValidatingAdmissionPolicyBindingSpec{
		PolicyName: rule.Name, ValidationActions: []admissionregistrationv1.ValidationAction{admissionregistrationv1.Deny},
	}}
	var probes []client.Object
	for namespace, by := range map[string]string{"default": byPolicy, "kube-public": byWebhook, attic: ""} {
		probes = append(probes, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "probe", Labels: map[string]string{labelFrozen: by}}})
	}
	for _, obj := range append(probes, rule, binding, lasting, passing, cluster.DeadAPIService()) {
		if err := w.Client.Create(ctx, obj); err != nil {
			return err
		}
	}
	crd := relic.CRD()
	if err := w.Change(ctx, crd, func() { crd.Spec.Conversion = dead.Conversion() }); err != nil {
		return err
	}
	// The API server loads each of these a moment later.
	return cluster.Await(ctx, func(ctx context.Context) error {
		for _, probe := range probes {
			if w.Client.Update(ctx, fresh(probe), client.DryRunAll) == nil {
				return fmt.Errorf("updates in %s still pass", probe.GetNamespace())
			}
		}
		return nil
	})
}

// endOutages removes what no deletion is expected to outlast. While an APIService is dead, Kubernetes removes no namespace at all.
func (w *world) endOutages(ctx context.Context) error {
	return errors.Join(w.Client.Delete(ctx, cluster.DeadAPIService()), w.Client.Delete(ctx, deadWebhook("passing", loopback.Endpoint{})))
}

var updates = admissionregistrationv1.RuleWithOperations{
	Operations: []admissionregistrationv1.OperationType{admissionregistrationv1.Update},
	Rule:       admissionregistrationv1.Rule{APIGroups: []string{"", "example.com"}, APIVersions: []string{"v1"}, Resources: []string{"namespaces", "secrets", "configmaps", "widgets"}},
}

func deadWebhook(name string, dead loopback.Endpoint) *admissionregistrationv1.ValidatingWebhookConfiguration {
	return &admissionregistrationv1.ValidatingWebhookConfiguration{ObjectMeta: metav1.ObjectMeta{Name: name}, Webhooks: []admissionregistrationv1.ValidatingWebhook{{
		Name: name + ".example.com", ClientConfig: dead.Webhook(), Rules: []admissionregistrationv1.RuleWithOperations{updates},
		AdmissionReviewVersions: []string{"v1"}, SideEffects: new(admissionregistrationv1.SideEffectClassNone),
	}}}
}
