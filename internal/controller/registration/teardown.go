package registration

import (
	"cmp"
	"context"
	"fmt"

	"belay.dev/belay/internal/metrics"
	"belay.dev/belay/policy"
	"belay.dev/belay/policy/object"
	"belay.dev/belay/policy/v1alpha1"
)

const maxHeldListed = 50

type teardownHandler struct{ *controller }

func (h teardownHandler) entries(set *policy.Set) (mutating, validating []entry) {
	mutating, validating = h.uninstallEntries(set)
	for _, p := range set.Teardown.Policies {
		if holdsNamespaces(p) {
			validating = append(validating, h.holdEntries(set, p)...)
		}
	}
	return mutating, append(validating, h.protectedHoldEntry(set))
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
	if scope == v1alpha1.ScopeHelmRelease {
		metrics.PolicyDeletions.WithLabelValues(d.stored.GetName(), "teardown")
		return nil
	}
	d.problems = append(d.problems, h.checkCaller(ctx, r, held)...)
	return h.require(ctx, d, object.Right{Resource: r.view.Set.Kinds()[object.KindNamespace].Resource.GroupResource(), Verb: "patch"})
}

func (teardownHandler) forget(name string) {
	metrics.PolicyDeletions.DeleteLabelValues(name, "teardown")
}
