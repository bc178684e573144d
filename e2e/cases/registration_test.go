package cases

import (
	"testing"

	. "github.com/onsi/gomega"
	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/e2e/internal/cluster"
	"belay.dev/belay/e2e/internal/harness"
	"belay.dev/belay/policy/v1alpha1"
)

// registeredCalls returns a function that lists "OPERATION group/resource" for each rule of Belay's webhooks.
func registeredCalls(e *harness.Env) func() ([]string, error) {
	return func() ([]string, error) {
		var (
			mutating   admissionregistrationv1.MutatingWebhookConfiguration
			validating admissionregistrationv1.ValidatingWebhookConfiguration
			rules      []admissionregistrationv1.RuleWithOperations
			calls      []string
		)
		for _, configuration := range []client.Object{&mutating, &validating} {
			if err := e.Client.Get(e.Ctx, client.ObjectKey{Name: "belay"}, configuration); err != nil {
				return nil, err
			}
		}
		for _, webhook := range mutating.Webhooks {
			rules = append(rules, webhook.Rules...)
		}
		for _, webhook := range validating.Webhooks {
			rules = append(rules, webhook.Rules...)
		}
		for _, rule := range rules {
			for _, operation := range rule.Operations {
				for _, group := range rule.APIGroups {
					for _, resource := range rule.Resources {
						calls = append(calls, string(operation)+" "+group+"/"+resource)
					}
				}
			}
		}
		return calls, nil
	}
}

// It needs a Belay with no other policy, which rules out one that the chart installed.
func TestWebhooksFollowThePoliciesWithoutARestart(t *testing.T) {
	e := harness.Proxied(t)
	calls := registeredCalls(e)
	atRest := " belay.dev/"
	e.Eventually(calls).Should(HaveEach(MatchRegexp(atRest)))

	ownership, teardown := e.Ownership(harness.Widgets, harness.Secrets), e.Teardown()
	e.Apply(ownership, teardown)
	e.Expect(calls()).To(ContainElements("CREATE /secrets", "UPDATE /secrets",
		"DELETE rbac.authorization.k8s.io/roles", "DELETE rbac.authorization.k8s.io/rolebindings", "DELETE /serviceaccounts"))
	e.Expect(calls()).NotTo(ContainElement(Or(HaveSuffix("/configmaps"), ContainSubstring("*"))))

	e.Edit(ownership, func() { ownership.Spec.Children.Kinds = []v1alpha1.Kind{harness.ConfigMaps} })
	ns := e.Namespace().Name
	owner := cluster.Widget.New(ns, "owner")
	child := harness.Marked(harness.ConfigMap(ns, "child"), e.Mark(owner))
	e.Create(owner, child)
	e.Expect(child).To(harness.BeBoundTo(owner))
	e.Eventually(calls).ShouldNot(ContainElement(HaveSuffix("/secrets")))

	e.Delete(ownership)
	e.Delete(teardown)
	e.Eventually(calls).Should(HaveEach(MatchRegexp(atRest)))
}

func TestEditedOrDeletedWebhookConfigurationsAreRestored(t *testing.T) {
	e := harness.Proxied(t)
	e.Apply(e.Ownership(harness.Widgets, harness.Secrets), e.Teardown())
	calls := registeredCalls(e)
	both := ContainElements("CREATE /secrets", "DELETE /serviceaccounts")
	name := metav1.ObjectMeta{Name: "belay"}

	mutating := &admissionregistrationv1.MutatingWebhookConfiguration{ObjectMeta: name}
	e.Change(mutating, func() { mutating.Webhooks = nil })
	e.Delete(&admissionregistrationv1.ValidatingWebhookConfiguration{ObjectMeta: name})
	e.Eventually(calls).Should(both)

	ns := e.Namespace().Name
	owner := cluster.Widget.New(ns, "owner")
	e.Create(owner)
	e.Eventually(func() (client.Object, error) {
		child := harness.Marked(harness.Secret(ns, "child"), e.Mark(owner))
		return child, e.Client.Create(e.Ctx, child, client.DryRunAll)
	}).Should(harness.BeBoundTo(owner))
}

func TestAPolicyComesIntoForceWhenItsCRDsAreInstalled(t *testing.T) {
	e := harness.Shared(t)
	parents, offspring := e.NewKind("Parent", false), e.NewKind("Offshoot", false)
	policy := e.Ownership(parents.PolicyKind(), offspring.PolicyKind())
	e.Must(e.Cluster.GrantFor(e.Ctx, policy))
	e.Create(policy)
	unreadyFor := func(kind cluster.CustomKind) OmegaMatcher {
		return And(HaveField("Status", metav1.ConditionFalse), HaveField("Message", ContainSubstring(kind.Kind)))
	}
	e.Eventually(e.Condition(policy, v1alpha1.ConditionReady)).Should(Or(unreadyFor(parents), unreadyFor(offspring)))

	e.Install(parents)
	e.Eventually(e.Condition(policy, v1alpha1.ConditionReady)).Should(And(unreadyFor(offspring), Not(unreadyFor(parents))))

	e.Install(offspring)
	e.Ready(policy)
	ns := e.Namespace().Name
	owner := parents.New(ns, "owner")
	child := harness.Marked(offspring.New(ns, "child"), e.Mark(owner))
	e.Create(owner, child)
	e.Expect(child).To(harness.BeBoundTo(owner))
	e.Bound(owner, child)

	e.Delete(owner)
	e.Gone(child, owner)
}

func TestAPolicyWithoutRightsSaysSoAndStampsNothingUntilTheyAreGranted(t *testing.T) {
	e := harness.Shared(t)
	// Other tests' grants cover the stock kinds.
	kind := e.NewKind("Ungranted", false)
	e.Install(kind)
	policy := e.Ownership(kind.PolicyKind(), kind.PolicyKind())
	e.Create(policy)
	e.Eventually(e.Condition(policy, v1alpha1.ConditionReady)).Should(And(
		HaveField("Status", metav1.ConditionFalse),
		HaveField("Message", And(ContainSubstring("patch"), ContainSubstring(kind.Resource()), ContainSubstring(cluster.AggregateLabel))),
	))
	ns := e.Namespace().Name
	owner := kind.New(ns, "owner")
	child := harness.Marked(kind.New(ns, "child"), e.Mark(owner))
	e.Create(owner, child)
	e.Expect(child).To(harness.BeUnstamped(), "Belay could never remove this finalizer")

	e.Must(e.Cluster.GrantFor(e.Ctx, policy))
	e.Ready(policy)
	e.Bound(owner, child)
}
