package registration

import (
	"cmp"
	"context"
	"fmt"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"belay.dev/belay/internal/deferral"
	"belay.dev/belay/internal/metrics"
	"belay.dev/belay/internal/route"
	"belay.dev/belay/policy"
	"belay.dev/belay/policy/v1alpha1"
)

const maxHeldListed = 50

type teardownHandler struct{ *controller }

func (h teardownHandler) entries(set *policy.Set) (mutating, validating []entry) {
	var deferred []schema.GroupKind
	for _, p := range set.Teardowns {
		switch {
		case len(p.Errors) > 0:
		case p.Spec.Scope == v1alpha1.ScopeHelmRelease:
			deferred = append(deferred, p.HeldKinds()...)
		case !p.Audit():
			validating = append(validating, h.holdEntries(set, p)...)
		}
	}
	return nil, append(validating, h.uninstallEntry(set, deferred))
}

// uninstallEntry sees the deletes, by name, of objects that Helm has installed. It always fails open.
func (h teardownHandler) uninstallEntry(set *policy.Set, kinds []schema.GroupKind) entry {
	condition := fmt.Sprintf(`request.?name.orValue("") != "" && !has(oldObject.metadata.deletionTimestamp) && %q in oldObject.metadata.?annotations.orValue({}) && !(%s)`,
		deferral.AnnotationRelease, callerIn(h.Username, route.NamespaceController, route.Collector))
	e := h.entry("uninstall", route.Uninstall+"/"+h.Token, admissionv1.Ignore, rulesFor(set, kinds, nil, admissionv1.Delete), condition)
	e.SideEffects, e.TimeoutSeconds = new(admissionv1.SideEffectClassNoneOnDryRun), new(int32(route.SlowTimeout/time.Second))
	e.NamespaceSelector, e.ObjectSelector = except(nil, set.Independent()...), &metav1.LabelSelector{MatchLabels: deferral.ManagedByHelm}
	return e
}

// holdEntries makes a TeardownPolicy's two webhooks. Only the namespace controller
// meets the policy's failurePolicy: the other callers act in live namespaces too.
func (h teardownHandler) holdEntries(set *policy.Set, p *policy.TeardownPolicy) []entry {
	selector := except(p.Spec.NamespaceSelector, set.Independent()...)
	// The label lifts the hold with no help from Belay.
	selector.MatchExpressions = append(selector.MatchExpressions, metav1.LabelSelectorRequirement{
		Key: v1alpha1.LabelTeardown, Operator: metav1.LabelSelectorOpNotIn, Values: []string{v1alpha1.TeardownReleased},
	})
	// Where both controllers share a name, the namespace controller is the one that deletes whole collections.
	const collection = `request.?name.orValue("") == ""`
	namespaceController := fmt.Sprintf("%s || %s && %s", callerIn(route.NamespaceController), callerIn(h.Callers.Managers()...), collection)
	others := fmt.Sprintf("!(%s) && (%s || %s)", namespaceController, collection, callerIn(h.Callers.Names()...))

	rules := namespaced(rulesFor(set, p.HeldKinds(), nil, admissionv1.Delete))
	entries := []entry{
		h.entry(shortName(p.Name)+".hold", route.Hold, cmp.Or(p.Spec.FailurePolicy, admissionv1.Fail), rules, namespaceController),
		h.entry(shortName(p.Name)+".hold-others", route.Hold, admissionv1.Ignore, rules, others),
	}
	for i := range entries {
		entries[i].NamespaceSelector = selector
	}
	return entries
}

func (h teardownHandler) status(ctx context.Context, r *run, d *draft) error {
	if d.compiled == nil {
		return nil
	}
	scope := cmp.Or(d.next.(*v1alpha1.TeardownPolicy).Spec.Scope, v1alpha1.ScopeNamespace)
	for _, kind := range d.compiled.Named {
		if served, err := r.view.Served(kind); err == nil && !served.Namespaced && scope == v1alpha1.ScopeNamespace {
			d.found.add(reasonInvalid, fmt.Sprintf("%s is cluster-scoped, so no namespace contains one", kind))
		}
	}
	status := &d.next.(*v1alpha1.TeardownPolicy).Status
	// A new leader leaves its predecessor's list until it has looked at the namespaces itself.
	held, known := h.store.Held(scope, d.stored.GetName())
	if known {
		status.HeldCount, status.Held = new(int32(len(held))), held[:min(len(held), maxHeldListed)]
	}
	if !d.enforcing() {
		return nil
	}
	metrics.PolicyDeletions.WithLabelValues(d.stored.GetName(), "teardown")
	if scope == v1alpha1.ScopeHelmRelease {
		return h.require(ctx, d, policy.Right{Resource: deferral.Resource.GroupResource(), Verb: "create"})
	}
	d.problems = append(d.problems, h.checkCaller(ctx, r, held)...)
	return h.require(ctx, d, policy.Right{Resource: r.view.Set.Kinds()[policy.KindNamespace].Resource.GroupResource(), Verb: "patch"})
}

func (teardownHandler) forget(name string) {
	metrics.PolicyDeletions.DeleteLabelValues(name, "teardown")
}
