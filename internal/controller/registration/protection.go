package registration

import (
	"context"
	"fmt"
	"slices"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"belay.dev/belay/internal/metrics"
	"belay.dev/belay/internal/route"
	"belay.dev/belay/policy"
	"belay.dev/belay/policy/v1alpha1"
)

type protectionHandler struct{ *controller }

// entries makes one webhook that fails closed, for the policies that ask for that, and one that fails open.
func (h protectionHandler) entries(set *policy.Set) (mutating, validating []entry) {
	var closed, open []*policy.ProtectionPolicy
	for _, p := range set.Protections {
		switch {
		case len(p.Errors) > 0:
		case p.Spec.FailurePolicy == admissionv1.Fail && !p.Audit():
			closed = append(closed, p)
		default:
			open = append(open, p)
		}
	}
	swept := callerIn(h.Callers.Names()...)
	closedKinds, closedCondition := set.ProtectCondition(closed, swept)
	openKinds, openCondition := set.ProtectCondition(open, swept)
	// Kubernetes' own deletes, and those in kube-system, never depend on Belay being up.
	independent := fmt.Sprintf(`(%s || request.?namespace.orValue("") == %q || %s)`, swept, metav1.NamespaceSystem, route.WorkloadControllerCondition)
	validating = []entry{
		h.entry("protect", route.Protect+"/"+h.Token, admissionv1.Ignore, rulesFor(set, slices.Concat(openKinds, closedKinds), nil, admissionv1.Delete),
			fmt.Sprintf("%s || %s && %s", openCondition, closedCondition, independent)),
		h.entry("closed.protect", route.Protect+"/"+h.Token, admissionv1.Fail, rulesFor(set, closedKinds, nil, admissionv1.Delete),
			fmt.Sprintf("%s && !%s", closedCondition, independent)),
	}
	for i := range validating {
		e := &validating[i]
		e.SideEffects, e.TimeoutSeconds = new(admissionv1.SideEffectClassNoneOnDryRun), new(int32(route.SlowTimeout/time.Second))
		e.NamespaceSelector = except(nil, set.Independent()[1:]...)
		// The label lifts protection with no help from Belay.
		e.ObjectSelector.MatchExpressions = []metav1.LabelSelectorRequirement{{Key: v1alpha1.LabelAllowDelete, Operator: metav1.LabelSelectorOpNotIn, Values: []string{"true"}}}
	}
	return nil, validating
}

func (h protectionHandler) status(_ context.Context, _ *run, d *draft) error {
	if d.compiled == nil || len(d.compiled.Errors) > 0 {
		return nil
	}
	p := d.next.(*v1alpha1.ProtectionPolicy)
	counted := h.store.Protected(p.UID)
	if counted.ObservedGeneration != p.Generation {
		d.found.add(reasonSyncing, "the protected objects are still being counted")
		return nil
	}
	// A kind stays until the spec changes, or the webhook's rules would change as objects come and go.
	known := p.Status.OwnerKinds
	if p.Status.ObservedGeneration != p.Generation {
		known = nil
	}
	for _, kind := range counted.OwnerKinds {
		if !slices.Contains(known, kind) {
			known = append(known, kind)
		}
	}
	if !slices.Equal(known, p.Status.OwnerKinds) {
		d.found.add(reasonSyncing, "the owners' kinds are not registered yet")
	}
	counted.OwnerKinds, counted.Conditions = known, p.Status.Conditions
	p.Status = counted
	metrics.ProtectedObjects.WithLabelValues(p.Name).Set(float64(*counted.ProtectedCount))
	metrics.UnresolvedDependents.WithLabelValues(p.Name).Set(float64(*counted.UnresolvedCount))
	return nil
}

func (protectionHandler) forget(name string) {
	metrics.ProtectedObjects.DeleteLabelValues(name)
	metrics.UnresolvedDependents.DeleteLabelValues(name)
}
