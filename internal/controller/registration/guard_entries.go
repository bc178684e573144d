package registration

import (
	"fmt"
	"slices"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"belay.dev/belay/internal/route"
	"belay.dev/belay/policy"
	"belay.dev/belay/policy/matchconditions"
	"belay.dev/belay/policy/object"
	"belay.dev/belay/policy/ownership"
)

// metadataSubresources are those through which some kind takes changes to its labels and annotations.
var metadataSubresources = []string{"status", "finalize", "approval"}

// annotators are the parts of Kubernetes that annotate objects which they may not delete. A policy
// that reads such an annotation must not stop rollouts, or the binding and resizing of volumes.
var annotators = []string{
	"system:kube-scheduler",
	"system:serviceaccount:kube-system:deployment-controller",
	"system:serviceaccount:kube-system:expand-controller",
	"system:serviceaccount:kube-system:persistent-volume-binder",
	"system:serviceaccount:kube-system:ttl-controller",
}

func (h ownershipHandler) guardEntries(set *policy.Set) []entry {
	kinds, computedKinds := set.GuardedKinds()
	rules := func(kinds ...schema.GroupKind) []admissionv1.RuleWithOperations {
		return rulesFor(set, kinds, metadataSubresources, admissionv1.Update)
	}
	// Belay writes its own keys on owners, which it may not delete.
	trusted := callerIn(slices.Concat([]string{h.Username}, h.Callers.Managers(), annotators)...)
	condition := fmt.Sprintf("!(%s) && %s", trusted, matchconditions.Guard(set.Ownership.Guarded()))

	guard := h.entry("guard", route.Guard, admissionv1.Fail, rules(kinds...), condition)
	guard.NamespaceSelector = except(nil, set.Independent()...)

	// kube-system and Belay's own namespace are guarded too, but must not depend on Belay.
	system := h.entry("system.guard", route.Guard, admissionv1.Ignore, namespaced(rules(kinds...)), condition)
	if slices.Contains(kinds, object.KindNamespace) {
		system.Rules = append(system.Rules, rules(object.KindNamespace)...)
	}
	system.NamespaceSelector = independentNamespaces(set)

	// This entry sees changes to any key, most of them harmless, so it must not refuse them while Belay is down.
	computed := h.entry("computed.guard", route.Guard, admissionv1.Ignore, rules(computedKinds...), fmt.Sprintf("!(%s) && %s", trusted, matchconditions.ComputedGuard(set.Ownership.Guarded())))
	return append([]entry{guard, system, computed}, h.bindingGuardEntries(set, trusted)...)
}

// bindingGuardEntries cover the two ways to bind a Pod to a node, which change its labels and annotations without an update.
func (h ownershipHandler) bindingGuardEntries(set *policy.Set, trusted string) []entry {
	guarded := set.Ownership.Guarded()
	i := slices.IndexFunc(guarded, func(k ownership.GuardedKind) bool { return k.Kind == object.KindPod })
	if i < 0 {
		return nil
	}
	pods := guarded[i]
	rules := []admissionv1.RuleWithOperations{{Operations: []admissionv1.OperationType{admissionv1.Create}, Rule: admissionv1.Rule{
		APIGroups: []string{""}, APIVersions: []string{"*"}, Resources: []string{"bindings", "pods/binding"}, Scope: new(admissionv1.NamespacedScope),
	}}}
	untrusted := func(condition string) string { return fmt.Sprintf("!(%s) && %s", trusted, condition) }

	closed := h.entry("binding.guard", route.Guard, admissionv1.Fail, rules, untrusted(matchconditions.PodBinding(pods)))
	closed.NamespaceSelector = except(nil, set.Independent()...)

	// This one is to bindings what system.guard and computed.guard are to updates.
	open := h.entry("open.binding.guard", route.Guard, admissionv1.Ignore, rules, untrusted(matchconditions.AnyPodBinding()))
	if !pods.AsChild.Computed && !pods.Others.Computed {
		open.NamespaceSelector = independentNamespaces(set)
	}
	return []entry{closed, open}
}

func independentNamespaces(set *policy.Set) *metav1.LabelSelector {
	return &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{
		{Key: corev1.LabelMetadataName, Operator: metav1.LabelSelectorOpIn, Values: set.Independent()},
	}}
}
