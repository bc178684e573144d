package registration

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"belay.dev/belay/internal/route"
	"belay.dev/belay/policy"
	"belay.dev/belay/policy/protection"
	"belay.dev/belay/policy/teardown"
	"belay.dev/belay/policy/v1alpha1"
)

const collectionDelete = `request.?name.orValue("") == ""`

// holdEntries makes a TeardownPolicy's webhooks. Only the namespace controller
// meets the policy's failurePolicy: the other callers act in live namespaces too.
func (h teardownHandler) holdEntries(set *policy.Set, p *teardown.Policy) []entry {
	kinds, collector := p.HeldKinds(), callerIn(h.Callers.Names()...)
	if p.Spec.HoldNeeded {
		// The collector deletes Pods and much else all day. What is needed is kept from it by holding its owners.
		var listed []string
		for _, kind := range kinds {
			listed = append(listed, strconv.Quote(kind.Group+"/"+kind.Kind))
		}
		collector += fmt.Sprintf(` && request.kind.group + "/" + request.kind.kind in [%s]`, strings.Join(append(listed, `""`), ", "))
		kinds = append(kinds, set.Teardown.NeededKinds()...)
	}
	hold := func(suffix string, failure admissionv1.FailurePolicyType, condition string) entry {
		e := h.entry(shortName(p.Name)+suffix, route.Hold, failure, namespaced(rulesFor(set, kinds, nil, admissionv1.Delete)), condition)
		e.NamespaceSelector = unreleased(set, p.Spec.NamespaceSelector)
		return e
	}
	if p.Spec.FailurePolicy == admissionv1.Ignore {
		// One entry will do. Each costs the API server some time on every delete of these kinds, whoever makes it.
		return []entry{hold(".hold", admissionv1.Ignore, fmt.Sprintf("%s || %s || %s", callerIn(route.NamespaceController), collectionDelete, collector))}
	}
	// Where both controllers share a name, the namespace controller is the one that deletes whole collections.
	namespaceController := fmt.Sprintf("%s || %s && %s", callerIn(route.NamespaceController), callerIn(h.Callers.Managers()...), collectionDelete)
	return []entry{
		hold(".hold", admissionv1.Fail, namespaceController),
		hold(".hold-others", admissionv1.Ignore, fmt.Sprintf("!(%s) && (%s || %s)", namespaceController, collectionDelete, collector)),
	}
}

// protectedHoldEntry is the webhook for what ProtectionPolicies hold. It has no rules
// if none does, or if a TeardownPolicy's webhooks already see all the same deletes.
func (h teardownHandler) protectedHoldEntry(set *policy.Set) entry {
	seesAll := func(p *teardown.Policy) bool {
		return holdsNamespaces(p) && p.Spec.HoldNeeded && p.Spec.NamespaceSelector == nil
	}
	if !slices.ContainsFunc(set.Protection.Policies, (*protection.Policy).Holds) || slices.ContainsFunc(set.Teardown.Policies, seesAll) {
		return entry{}
	}
	rules := namespaced(rulesFor(set, set.Teardown.NeededKinds(), nil, admissionv1.Delete))
	e := h.entry("hold-protected", route.Hold, admissionv1.Ignore, rules, callerIn(route.NamespaceController)+" || "+collectionDelete)
	e.NamespaceSelector = unreleased(set, nil)
	return e
}

func holdsNamespaces(p *teardown.Policy) bool {
	return len(p.Errors) == 0 && !p.Audit() && !teardown.ForHelm(p)
}

// unreleased narrows a selector to the namespaces that may be held. The label lifts a hold with no help from Belay.
func unreleased(set *policy.Set, base *metav1.LabelSelector) *metav1.LabelSelector {
	selector := except(base, set.Independent()...)
	selector.MatchExpressions = append(selector.MatchExpressions, metav1.LabelSelectorRequirement{
		Key: v1alpha1.LabelTeardown, Operator: metav1.LabelSelectorOpNotIn, Values: []string{v1alpha1.TeardownReleased},
	})
	return selector
}
