package registration

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"belay.dev/belay/internal/policykind"
	"belay.dev/belay/internal/route"
	"belay.dev/belay/policy"
	"belay.dev/belay/policy/v1alpha1"
)

// entry is a webhook of either kind, with every default spelt out so that a stored one compares equal.
type entry = admissionv1.ValidatingWebhook

// entries derives the webhooks from the policies.
func (c *controller) entries(set *policy.Set) (mutating, validating []entry) {
	validating = []entry{c.entry("policies", route.Policy, admissionv1.Fail, policyRules(admissionv1.Create, admissionv1.Update),
		// Finalizers, approvals and overrides must work with Belay down.
		`oldObject == null || object.?spec != oldObject.?spec`)}
	validating = append(validating, c.observeEntry(set), c.sideEffectsEntry(set))
	for _, kind := range policykind.All {
		m, v := c.handler(kind).entries(set)
		mutating, validating = append(mutating, m...), append(validating, v...)
	}
	ruleless := func(e entry) bool { return len(e.Rules) == 0 }
	return slices.DeleteFunc(mutating, ruleless), slices.DeleteFunc(validating, ruleless)
}

// shortName stands for a policy in the names of its entries, which have to leave room for a suffix.
func shortName(name string) string {
	if len(name) > 200 {
		return fmt.Sprintf("%x", sha256.Sum224([]byte(name)))
	}
	return name
}

// callerIn is a matchCondition that is true for a request by one of the users.
func callerIn(users ...string) string {
	quoted := make([]string, len(users))
	for i, user := range users {
		quoted[i] = strconv.Quote(user)
	}
	return "request.userInfo.username in [" + strings.Join(quoted, ", ") + "]"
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
	var resources []string
	for _, kind := range policykind.All {
		resources = append(resources, kind.Resource.Resource)
	}
	return []admissionv1.RuleWithOperations{{Operations: operations, Rule: admissionv1.Rule{
		APIGroups: []string{v1alpha1.GroupVersion.Group}, APIVersions: []string{v1alpha1.GroupVersion.Version}, Scope: new(admissionv1.ClusterScope),
		Resources: resources,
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
