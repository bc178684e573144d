package harness

import (
	"strings"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/e2e/internal/cluster"
)

// Refuse adds an admission rule that refuses updates of a resource in this test's namespaces, and
// waits until it refuses one of probe. It returns the rule's binding, whose deletion lifts it.
func (e *Env) Refuse(resource string, probe client.Object) client.Object {
	e.T.Helper()
	named := metav1.ObjectMeta{Name: cluster.UniqueName(e.ID)}
	binding := &admissionregistrationv1.ValidatingAdmissionPolicyBinding{ObjectMeta: named, Spec: admissionregistrationv1.ValidatingAdmissionPolicyBindingSpec{
		PolicyName: named.Name, ValidationActions: []admissionregistrationv1.ValidationAction{admissionregistrationv1.Deny},
	}}
	e.Create(&admissionregistrationv1.ValidatingAdmissionPolicy{ObjectMeta: named, Spec: admissionregistrationv1.ValidatingAdmissionPolicySpec{
		MatchConstraints: &admissionregistrationv1.MatchResources{
			NamespaceSelector: e.Selector(), ResourceRules: []admissionregistrationv1.NamedRuleWithOperations{{RuleWithOperations: updatesOf(resource)}},
		},
		Validations: []admissionregistrationv1.Validation{{Expression: "false", Message: RefusalText}},
	}}, binding)
	e.awaitRefusal(probe)
	return binding
}

// RefusalText is what the rule of Refuse says.
const RefusalText = "the label cost-centre is required"

// BreakUpdates is Refuse by a webhook that is down. It returns the webhook's configuration.
func (e *Env) BreakUpdates(resource string, probe client.Object) client.Object {
	e.T.Helper()
	configuration := &admissionregistrationv1.ValidatingWebhookConfiguration{
		ObjectMeta: metav1.ObjectMeta{Name: cluster.UniqueName(e.ID)},
		Webhooks: []admissionregistrationv1.ValidatingWebhook{{
			Name: "dead.example.com", ClientConfig: e.Dead().Webhook(), NamespaceSelector: e.Selector(), Rules: []admissionregistrationv1.RuleWithOperations{updatesOf(resource)},
			AdmissionReviewVersions: []string{"v1"}, SideEffects: new(admissionregistrationv1.SideEffectClassNone),
		}},
	}
	e.Create(configuration)
	e.awaitRefusal(probe)
	return configuration
}

func updatesOf(resource string) admissionregistrationv1.RuleWithOperations {
	return admissionregistrationv1.RuleWithOperations{
		Operations: []admissionregistrationv1.OperationType{admissionregistrationv1.Update},
		Rule:       admissionregistrationv1.Rule{APIGroups: []string{"", "example.com"}, APIVersions: []string{"*"}, Resources: strings.Split(resource, ",")},
	}
}

func (e *Env) awaitRefusal(probe client.Object) {
	e.T.Helper()
	e.Eventually(func() error {
		return e.Client.Patch(e.Ctx, probe, client.RawPatch(types.MergePatchType, []byte("{}")), client.DryRunAll)
	}).ShouldNot(succeed)
}
