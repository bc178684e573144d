package cases

import (
	"testing"

	. "github.com/onsi/gomega"
	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"belay.dev/belay/e2e/internal/harness"
	"belay.dev/belay/e2e/internal/service"
)

func TestTheWebhookConfigurationsSuitManagedClusters(t *testing.T) {
	const exclusion, optOut = "remediation.webhook.shoot.gardener.cloud/exclude", "admissions.enforcer/disabled"
	e := harness.Own(t, harness.Options{Stopped: true, Belay: service.Options{Flags: []string{
		"--webhook-label=" + exclusion + "=true", "--webhook-annotation=" + optOut + "=false", "--webhook-owner-role=release",
	}}})
	release := &rbacv1.ClusterRole{ObjectMeta: metav1.ObjectMeta{Name: "release"}}
	e.Create(release)
	e.Must(e.Belay.Start(e.Ctx))
	policy := e.Ownership(harness.Widgets, harness.Secrets)
	e.Apply(policy)
	validating := &admissionregistrationv1.ValidatingWebhookConfiguration{ObjectMeta: metav1.ObjectMeta{Name: "belay"}}
	mutating := &admissionregistrationv1.MutatingWebhookConfiguration{ObjectMeta: metav1.ObjectMeta{Name: "belay"}}

	// Labels and annotations survive a re-creation.
	e.Refresh(validating)
	e.Delete(validating)
	e.Eventually(e.Live(validating)).Should(And(Not(BeNil()), HaveField("UID", Not(Equal(validating.UID))),
		HaveField("Labels", HaveKeyWithValue(exclusion, "true")), HaveField("Annotations", HaveKeyWithValue(optOut, "false"))))
	e.Ready(policy)

	// AKS adds a term to every webhook's namespaceSelector, and would add it again if it were removed.
	term := metav1.LabelSelectorRequirement{Key: "kubernetes.azure.com/managedby", Operator: metav1.LabelSelectorOpNotIn, Values: []string{"aks"}}
	e.Change(mutating, func() {
		for _, webhook := range mutating.Webhooks {
			webhook.NamespaceSelector.MatchExpressions = append(webhook.NamespaceSelector.MatchExpressions, term)
		}
	})
	e.Consistently(e.Live(mutating)).Should(HaveField("Generation", mutating.Generation))
	owner, child := boundPair(e)
	e.Delete(owner)
	e.Gone(child, owner)

	// Argo CD deletes the release's ClusterRole, but no namespace, and no object that has an owner.
	e.Must(e.Cluster.RemovePolicy(e.Ctx, policy))
	e.Must(e.Belay.Stop(e.Ctx))
	e.Delete(release)
	e.Gone(validating, mutating)
}
