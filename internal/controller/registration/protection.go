package registration

import (
	"cmp"
	"context"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"belay.dev/belay/internal/metrics"
	"belay.dev/belay/policy/v1alpha1"
)

type protectionHandler struct{ *controller }

func (h protectionHandler) status(_ context.Context, r *run, d *draft) error {
	if d.compiled == nil || len(d.compiled.Errors) > 0 {
		return nil
	}
	p := d.next.(*v1alpha1.ProtectionPolicy)
	if p.Spec.Operators != nil && r.counting {
		// A finalizer is added once. If that isn't observed, its operator may never be told from the other candidates.
		d.found.add(reasonSyncing, "the objects that have finalizers are still being listed")
		r.comeBack(time.Second)
		return nil
	}
	counted := h.store.Protected(p.UID)
	if counted.ObservedGeneration != p.Generation {
		d.found.add(reasonSyncing, "the protected objects are still being counted")
		return nil
	}
	recorded := p.Status
	if recorded.ObservedGeneration != p.Generation {
		recorded = v1alpha1.ProtectionPolicyStatus{}
	}
	// A kind stays until the spec changes, or the webhook's rules would change as objects come and go.
	counted.OwnerKinds = withKinds(recorded.OwnerKinds, counted.OwnerKinds)
	counted.SelectedKinds = withKinds(recorded.SelectedKinds, counted.SelectedKinds)
	if !slices.Equal(counted.OwnerKinds, p.Status.OwnerKinds) || !slices.Equal(counted.SelectedKinds, p.Status.SelectedKinds) {
		d.found.add(reasonSyncing, "the kinds of the protected objects and of their owners are not registered yet")
	}
	counted.RegisteredKinds = registeredKinds(counted.SelectedKinds, r, d)
	counted.Operators = onceRegistered(counted.Operators, recorded.Operators, r, d)
	counted.Conditions = p.Status.Conditions
	p.Status = counted
	metrics.ProtectedObjects.WithLabelValues(p.Name).Set(float64(*counted.ProtectedCount))
	metrics.UnresolvedDependents.WithLabelValues(p.Name).Set(float64(*counted.UnresolvedCount))
	return nil
}

// registeredKinds lists the selected kinds that the webhooks in force cover. For any
// other kind, the shipped ValidatingAdmissionPolicy refuses the garbage collector in Belay's place.
func registeredKinds(selected []v1alpha1.Kind, r *run, d *draft) []v1alpha1.Kind {
	covered := d.compiled.Object.(*v1alpha1.ProtectionPolicy).Status.SelectedKinds
	if r.unregistered != nil {
		covered = d.stored.(*v1alpha1.ProtectionPolicy).Status.RegisteredKinds
	}
	return slices.DeleteFunc(slices.Clone(selected), func(kind v1alpha1.Kind) bool {
		_, served := r.view.Set.Kinds()[kind.GroupKind()]
		return !served || !slices.Contains(covered, kind)
	})
}

// onceRegistered names a new operator in the status only when Belay is asked about the deletes of all its support.
func onceRegistered(counted, recorded *v1alpha1.OperatorsStatus, r *run, d *draft) *v1alpha1.OperatorsStatus {
	// A namespace stays after its operator has gone, so that the webhooks change seldom, until there are this many.
	const mostNamespaces = 200
	if counted == nil {
		return nil
	}
	recorded = cmp.Or(recorded, &v1alpha1.OperatorsStatus{})
	namespaces := sets.List(sets.New(recorded.Namespaces...).Insert(counted.Namespaces...))
	if len(namespaces) > mostNamespaces {
		namespaces = counted.Namespaces
	}
	inForce := cmp.Or(d.compiled.Object.(*v1alpha1.ProtectionPolicy).Status.Operators, &v1alpha1.OperatorsStatus{})
	next := *counted
	if r.unregistered != nil || !sets.New(inForce.Namespaces...).HasAll(counted.Namespaces...) {
		next, d.waiting = *recorded, true
		d.found.add(reasonSyncing, "the operators' namespaces are not registered yet")
	}
	next.Namespaces = namespaces
	return &next
}

func withKinds(known, more []v1alpha1.Kind) []v1alpha1.Kind {
	known = slices.Clone(known)
	for _, kind := range more {
		if !slices.Contains(known, kind) {
			known = append(known, kind)
		}
	}
	return known
}

func (protectionHandler) forget(name string) {
	metrics.ProtectedObjects.DeleteLabelValues(name)
	metrics.UnresolvedDependents.DeleteLabelValues(name)
}
