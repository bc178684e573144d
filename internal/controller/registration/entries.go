package registration

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"belay.dev/belay/internal/kube"
	"belay.dev/belay/internal/route"
	"belay.dev/belay/internal/write"
	"belay.dev/belay/policy"
	"belay.dev/belay/policy/v1alpha1"
)

// entry is a webhook of either kind, with every default spelt out so that a stored one compares equal.
type entry = admissionv1.ValidatingWebhook

// entries derives the webhooks from the policies.
func (c *controller) entries(set *policy.Set) (mutating, validating []entry) {
	policies := c.entry("policies", route.Policy, admissionv1.Fail, policyRules(admissionv1.Create, admissionv1.Update),
		// Finalizers, approvals and overrides must work with Belay down.
		`oldObject == null || object.?spec != oldObject.?spec`)
	validating = []entry{policies}

	var children, owners []schema.GroupKind
	for _, p := range set.Ownership {
		for _, kind := range p.ChildKinds {
			if !p.Audit() && set.InForce(kind) {
				children, owners = append(children, kind), append(owners, p.OwnerKind)
			}
		}
	}
	independent := set.Independent()
	if rules := rulesFor(set, children, nil, admissionv1.Create, admissionv1.Update); len(rules) > 0 {
		// Belay's own writes already carry the stamps that it wants.
		own := fmt.Sprintf(`request.userInfo.username == %q && request.?options.?fieldManager.orValue("") == %q`, c.Username, write.FieldManager)
		stamp := c.entry("stamp", route.Stamp, admissionv1.Ignore, rules, fmt.Sprintf("!(%s) && %s", own, set.StampCondition()))
		stamp.NamespaceSelector = except(nil, independent[1:]...)
		mutating = append(mutating, stamp)

		// Some kinds take changes to their metadata through a subresource too.
		rules = rulesFor(set, children, []string{"status", "finalize"}, admissionv1.Update)
		guard := c.entry("guard", route.Guard, admissionv1.Fail, rules, set.GuardCondition())
		guard.NamespaceSelector = except(nil, independent...)
		// Children in kube-system are guarded too, but it must not depend on Belay.
		system := c.entry("system.guard", route.Guard, admissionv1.Ignore, namespaced(rules), set.GuardCondition())
		system.NamespaceSelector = &metav1.LabelSelector{MatchLabels: map[string]string{corev1.LabelMetadataName: metav1.NamespaceSystem}}
		validating = append(validating, guard, system)
	}
	// An RBAC object that gains an annotation fails the check for escalation, and has no finalizer of Belay's to outlast.
	owners = slices.DeleteFunc(owners, func(kind schema.GroupKind) bool { return kind.Group == "rbac.authorization.k8s.io" })
	if rules := rulesFor(set, owners, nil, admissionv1.Update); len(rules) > 0 {
		orphaning := c.entry("orphaning", route.Orphaning, admissionv1.Fail, rules, set.OrphanCondition())
		orphaning.NamespaceSelector = except(nil, independent...)
		mutating = append(mutating, orphaning)
	}
	for _, p := range set.Teardowns {
		validating = append(validating, c.holdEntries(set, p)...)
	}
	return mutating, slices.DeleteFunc(validating, func(e entry) bool { return len(e.Rules) == 0 })
}

// holdEntries makes a TeardownPolicy's two webhooks. Only the namespace controller
// meets the policy's failurePolicy: the other callers act in live namespaces too.
func (c *controller) holdEntries(set *policy.Set, p *policy.TeardownPolicy) []entry {
	if p.Audit() || len(p.Errors) > 0 {
		return nil
	}
	selector := except(p.Spec.NamespaceSelector, set.Independent()...)
	// The label lifts the hold with no help from Belay.
	selector.MatchExpressions = append(selector.MatchExpressions, metav1.LabelSelectorRequirement{
		Key: v1alpha1.LabelTeardown, Operator: metav1.LabelSelectorOpNotIn, Values: []string{v1alpha1.TeardownReleased},
	})
	const collection = `request.?name.orValue("") == ""`
	sweeper := fmt.Sprintf("request.userInfo.username == %q || request.userInfo.username == %q && %s", route.NamespaceController, route.ControllerManager, collection)
	others := fmt.Sprintf("!(%s) && (%s || request.userInfo.username in [%q, %q])", sweeper, collection, route.Collector, route.ControllerManager)

	name := p.Name
	if len(name) > 200 {
		name = fmt.Sprintf("%x", sha256.Sum224([]byte(name)))
	}
	rules := namespaced(rulesFor(set, p.HeldKinds(), nil, admissionv1.Delete))
	entries := []entry{
		c.entry(name+".hold", route.Hold, cmp.Or(p.Spec.FailurePolicy, admissionv1.Fail), rules, sweeper),
		c.entry(name+".hold-others", route.Hold, admissionv1.Ignore, rules, others),
	}
	for i := range entries {
		entries[i].NamespaceSelector = selector
	}
	return entries
}

func (c *controller) entry(name, path string, failure admissionv1.FailurePolicyType, rules []admissionv1.RuleWithOperations, condition string) entry {
	e := entry{
		Name:                    name + "." + v1alpha1.GroupVersion.Group,
		Rules:                   rules,
		FailurePolicy:           &failure,
		MatchPolicy:             new(admissionv1.Equivalent),
		NamespaceSelector:       &metav1.LabelSelector{},
		ObjectSelector:          &metav1.LabelSelector{},
		SideEffects:             new(admissionv1.SideEffectClassNone),
		TimeoutSeconds:          new(int32(5)),
		AdmissionReviewVersions: []string{"v1"},
	}
	if condition != "" {
		e.MatchConditions = []admissionv1.MatchCondition{{Name: "concerns-belay", Expression: condition}}
	}
	if c.URL != "" {
		e.ClientConfig.URL = new(strings.TrimSuffix(c.URL, "/") + path)
	} else {
		e.ClientConfig.Service = &admissionv1.ServiceReference{Namespace: c.Namespace, Name: c.Service, Path: &path, Port: new(int32(443))}
	}
	return e
}

func policyRules(operations ...admissionv1.OperationType) []admissionv1.RuleWithOperations {
	return []admissionv1.RuleWithOperations{{Operations: operations, Rule: admissionv1.Rule{
		APIGroups: []string{v1alpha1.GroupVersion.Group}, APIVersions: []string{v1alpha1.GroupVersion.Version}, Scope: new(admissionv1.ClusterScope),
		Resources: []string{kube.OwnershipPolicies.Resource, kube.TeardownPolicies.Resource},
	}}}
}

// rulesFor makes one rule for each API group of the kinds that are served.
func rulesFor(set *policy.Set, kinds []schema.GroupKind, subresources []string, operations ...admissionv1.OperationType) []admissionv1.RuleWithOperations {
	byGroup := map[string][]string{}
	for _, kind := range kinds {
		if served, ok := set.Kinds()[kind]; ok {
			byGroup[kind.Group] = append(byGroup[kind.Group], served.Resource.Resource)
			for _, subresource := range subresources {
				byGroup[kind.Group] = append(byGroup[kind.Group], served.Resource.Resource+"/"+subresource)
			}
		}
	}
	var rules []admissionv1.RuleWithOperations
	for _, group := range slices.Sorted(maps.Keys(byGroup)) {
		slices.Sort(byGroup[group])
		rules = append(rules, admissionv1.RuleWithOperations{Operations: operations, Rule: admissionv1.Rule{
			APIGroups: []string{group}, APIVersions: []string{"*"}, Resources: slices.Compact(byGroup[group]), Scope: new(admissionv1.AllScopes),
		}})
	}
	return rules
}

// namespaced confines rules, since a namespaceSelector lets every cluster-scoped object through.
func namespaced(rules []admissionv1.RuleWithOperations) []admissionv1.RuleWithOperations {
	rules = slices.Clone(rules)
	for i := range rules {
		rules[i].Scope = new(admissionv1.NamespacedScope)
	}
	return rules
}

// except returns a selector that also leaves out the named namespaces.
func except(base *metav1.LabelSelector, namespaces ...string) *metav1.LabelSelector {
	selector := cmp.Or(base.DeepCopy(), &metav1.LabelSelector{})
	if len(namespaces) > 0 {
		selector.MatchExpressions = append(selector.MatchExpressions, metav1.LabelSelectorRequirement{
			Key: corev1.LabelMetadataName, Operator: metav1.LabelSelectorOpNotIn, Values: namespaces,
		})
	}
	return selector
}

func asMutating(e entry) admissionv1.MutatingWebhook {
	return admissionv1.MutatingWebhook{
		Name: e.Name, ClientConfig: e.ClientConfig, Rules: e.Rules, FailurePolicy: e.FailurePolicy, MatchPolicy: e.MatchPolicy,
		NamespaceSelector: e.NamespaceSelector, ObjectSelector: e.ObjectSelector, SideEffects: e.SideEffects, TimeoutSeconds: e.TimeoutSeconds,
		AdmissionReviewVersions: e.AdmissionReviewVersions, MatchConditions: e.MatchConditions,
		// A later webhook may add the mark.
		ReinvocationPolicy: new(admissionv1.IfNeededReinvocationPolicy),
	}
}
