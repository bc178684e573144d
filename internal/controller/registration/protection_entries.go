package registration

import (
	"fmt"
	"maps"
	"slices"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"belay.dev/belay/internal/helm"
	"belay.dev/belay/internal/route"
	"belay.dev/belay/internal/waiting"
	"belay.dev/belay/policy"
	"belay.dev/belay/policy/matchconditions"
	"belay.dev/belay/policy/protection"
	"belay.dev/belay/policy/v1alpha1"
)

// Each selector gets entries of its own, since the API server passes over those at no cost. Past this many they share one pair.
const maxSelectorEntries = 8

// entries makes pairs of webhooks.
//
// The first of a pair fails open and has the token, so it can name objects and keep records. It is a mutating one only
// because those are called first: its refusal is the one that the user reads. The second is for what must be refused while
// Belay is down. It has no token, since the error for a webhook that fails closed shows its URL to whoever made the request.
func (h protectionHandler) entries(set *policy.Set) (mutating, validating []entry) {
	var deletes, closedDeletes []protection.Concern
	var labelled, changed []matchconditions.Guarded
	for _, p := range set.Protection.Policies {
		if len(p.Errors) > 0 {
			continue
		}
		deletes = append(deletes, set.Protection.Concerns(p)...)
		if p.Audit() {
			continue
		}
		refusable := slices.DeleteFunc(set.Protection.Concerns(p), func(c protection.Concern) bool { return c.OnlyWarns || c.Swept })
		if p.Spec.FailurePolicy == admissionv1.Fail {
			closedDeletes = append(closedDeletes, refusable...)
		}
		labelled = append(labelled, guarded(refusable, p)...)
		changed = append(changed, guarded(set.Protection.ChangeConcerns(p), p)...)
	}
	for _, pair := range append([]entryPair{h.deleteEntries(set, deletes, closedDeletes), h.allowDeleteEntries(set, labelled)}, h.changeEntries(set, changed)...) {
		mutating, validating = append(mutating, pair.open), append(validating, pair.closed)
	}
	return mutating, validating
}

type entryPair struct{ open, closed entry }

// pair makes two entries that still lack their rules and conditions.
func (h protectionHandler) pair(set *policy.Set, name string) entryPair {
	p := entryPair{
		open:   h.entry(name, route.Protect+"/"+h.Token, admissionv1.Ignore, nil, ""),
		closed: h.entry("closed."+name, route.Protect, admissionv1.Fail, nil, ""),
	}
	p.open.SideEffects = new(admissionv1.SideEffectClassNoneOnDryRun)
	p.open.NamespaceSelector, p.closed.NamespaceSelector = except(nil, set.Independent()[1:]...), except(nil, set.Independent()...)
	p.open.TimeoutSeconds, p.closed.TimeoutSeconds = new(int32(route.SlowTimeout/time.Second)), new(int32(route.SlowTimeout/time.Second))
	return p
}

func (h protectionHandler) deleteEntries(set *policy.Set, all, closed []protection.Concern) entryPair {
	p, swept := h.pair(set, "protect"), callerIn(h.Callers.Names()...)
	p.open.Rules = rulesFor(set, concernedKinds(all), nil, admissionv1.Delete)
	concerned := matchconditions.Protect(all, swept)
	if seesHelmDeletes(set) {
		// The entry for Helm's deletes asks protection itself.
		concerned += fmt.Sprintf(" && !(%s && %s)", matchconditions.DeletedHasLabels(helm.ManagedByHelm), h.helmDelete())
	}
	p.open.MatchConditions = matching(concerned)

	// An operator's delete may be held until its last objects have gone.
	if slices.ContainsFunc(set.Protection.Policies, func(p *protection.Policy) bool { return p.ProtectsOperators() && !p.Audit() }) {
		p.open.TimeoutSeconds = new(int32(waiting.WebhookTimeout / time.Second))
	}

	p.closed.Rules = rulesFor(set, concernedKinds(closed), nil, admissionv1.Delete)
	// Kubernetes' own deletes never depend on Belay being up.
	p.closed.MatchConditions = matching(fmt.Sprintf("%s && !(%s || %s)", matchconditions.Protect(closed, swept), swept, route.WorkloadControllerCondition))
	// The label lifts protection with no help from Belay.
	p.closed.ObjectSelector.MatchExpressions = []metav1.LabelSelectorRequirement{{Key: v1alpha1.LabelAllowDelete, Operator: metav1.LabelSelectorOpNotIn, Values: []string{"true"}}}
	return p
}

// allowDeleteEntries guard the label. With Belay down, whoever has the right still sets it, since the closed entry isn't called for them.
func (h protectionHandler) allowDeleteEntries(set *policy.Set, concerns []matchconditions.Guarded) entryPair {
	p := h.pair(set, "allow-delete.protect")
	p.set(rulesFor(set, guardedKinds(concerns), metadataSubresources, admissionv1.Create, admissionv1.Update),
		&metav1.LabelSelector{MatchLabels: map[string]string{v1alpha1.LabelAllowDelete: "true"}})
	p.open.MatchConditions = matching(matchconditions.SetsAllowDelete())
	p.closed.MatchConditions = matching(matchconditions.SetsAllowDeleteWithoutRight(concerns))
	return p
}

// changeEntries guard the labels that protect objects, and those objects' owners.
func (h protectionHandler) changeEntries(set *policy.Set, all []matchconditions.Guarded) (pairs []entryPair) {
	bySelector := map[string][]matchconditions.Guarded{}
	for _, c := range all {
		bySelector[c.Labels.String()] = append(bySelector[c.Labels.String()], c)
	}
	if len(bySelector) > maxSelectorEntries {
		bySelector = map[string][]matchconditions.Guarded{"": all}
	}
	// Belay takes its own labels off objects that it may not delete.
	notBelay := fmt.Sprintf("!(%s) && ", callerIn(h.Username))
	for i, text := range slices.Sorted(maps.Keys(bySelector)) {
		concerns, p := bySelector[text], h.pair(set, fmt.Sprintf("changes-%d.protect", i))
		selector, err := metav1.ParseToLabelSelector(text)
		if err != nil {
			selector = &metav1.LabelSelector{}
		}
		p.set(rulesFor(set, guardedKinds(concerns), metadataSubresources, admissionv1.Update), selector)
		p.open.MatchConditions = matching(notBelay + matchconditions.ChangesProtection(concerns))
		p.closed.MatchConditions = matching(notBelay + matchconditions.DeselectsWithoutRight(concerns))
		if !slices.ContainsFunc(concerns, func(c matchconditions.Guarded) bool { return len(c.Labels) > 0 }) {
			// No label protects these, and an entry without rules is left out.
			p.closed.Rules = nil
		}
		pairs = append(pairs, p)
	}
	return pairs
}

func (p *entryPair) set(rules []admissionv1.RuleWithOperations, objects *metav1.LabelSelector) {
	p.open.Rules, p.closed.Rules = rules, rules
	p.open.ObjectSelector, p.closed.ObjectSelector = objects, objects.DeepCopy()
}

func matching(condition string) []admissionv1.MatchCondition {
	return []admissionv1.MatchCondition{{Name: "concerns-belay", Expression: condition}}
}

func guarded(concerns []protection.Concern, p *protection.Policy) (all []matchconditions.Guarded) {
	for _, c := range concerns {
		all = append(all, matchconditions.Guarded{Concern: c, Override: p.Spec.Override})
	}
	return all
}

func concernedKinds(concerns []protection.Concern) (kinds []schema.GroupKind) {
	for _, c := range concerns {
		kinds = append(kinds, c.Kind)
	}
	return kinds
}

func guardedKinds(concerns []matchconditions.Guarded) (kinds []schema.GroupKind) {
	for _, c := range concerns {
		kinds = append(kinds, c.Kind)
	}
	return kinds
}
