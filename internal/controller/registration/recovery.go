package registration

import (
	"context"
	"fmt"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"belay.dev/belay/internal/metrics"
	"belay.dev/belay/internal/policykind"
	"belay.dev/belay/internal/report"
	"belay.dev/belay/internal/route"
	"belay.dev/belay/internal/write"
	"belay.dev/belay/policy"
	"belay.dev/belay/policy/object"
	"belay.dev/belay/policy/recovery"
	"belay.dev/belay/policy/v1alpha1"
)

type recoveryHandler struct{ *controller }

// entries makes the webhook that hears who deletes a claim or a namespace, and warns whoever deletes a retained volume. It refuses nothing, and disks are kept without it.
func (h recoveryHandler) entries(set *policy.Set) (mutating, validating []entry) {
	if !slices.ContainsFunc(set.Recovery.Policies, (*recovery.Policy).Enforcing) {
		return nil, nil
	}
	rules := rulesFor(set, []schema.GroupKind{object.KindClaim, object.KindNamespace, object.KindVolume}, nil, admissionv1.Delete)
	e := h.entry("recovery", route.Recovery+"/"+h.Token, admissionv1.Ignore, rules, "!has(oldObject.metadata.deletionTimestamp)")
	e.SideEffects = new(admissionv1.SideEffectClassNoneOnDryRun)
	return []entry{h.retainEntry(set)}, []entry{e}
}

// retainEntry hears of kubectl's updates of a retained volume, any of which may be meant to ask for Retain. A program's writes are not.
func (h recoveryHandler) retainEntry(set *policy.Set) entry {
	condition := strings.Join([]string{
		`request.options.?fieldManager.orValue("").startsWith("kubectl")`,
		fmt.Sprintf(`object.metadata.?annotations[?%q].hasValue()`, v1alpha1.AnnotationRecoveryRecord),
	}, " && ")
	e := h.entry("retain.recovery", route.Retain, admissionv1.Ignore, rulesFor(set, []schema.GroupKind{object.KindVolume}, nil, admissionv1.Update), condition)
	e.TimeoutSeconds = new(int32(2))
	return e
}

// status also keeps the policy's finalizer, which is there for as long as a bound volume may have to be given back.
func (h recoveryHandler) status(ctx context.Context, _ *run, d *draft) error {
	stored, next := d.stored.(*v1alpha1.RecoveryPolicy), d.next.(*v1alpha1.RecoveryPolicy)
	found, finalized := h.store.Recovery(stored.UID), controllerutil.ContainsFinalizer(stored, v1alpha1.FinalizerPolicy)
	switch {
	case found.Status.ObservedGeneration != stored.Generation:
		d.found.add(reasonSyncing, "the volumes are still being counted")
		return nil
	case found.Unreadable != nil:
		d.found.addKind(object.KindVolume, found.Unreadable)
		return nil
	case d.enforcing() && !finalized && len(d.missing) == 0:
		d.superseded = true
		controllerutil.AddFinalizer(next, v1alpha1.FinalizerPolicy)
		return h.client.Patch(ctx, next, client.MergeFromWithOptions(stored, client.MergeFromWithOptimisticLock{}))
	case !d.enforcing() && finalized && found.GivenBack:
		d.superseded = true
		return h.letGo(ctx, stored, found.Status)
	case d.enforcing() && !found.Covered:
		d.found.add(reasonSyncing, "the selected volumes are still being set to Retain")
	case d.compiled == nil && finalized:
		d.found.add(reasonDeleting, "it stays until its bound volumes have their reclaim policy back")
	}
	if d.enforcing() {
		metrics.PolicyDeletions.WithLabelValues(stored.Name, string(write.Expiry))
	}
	d.problems = append(d.problems, found.Problems...)
	found.Status.Conditions = next.Status.Conditions
	next.Status = found.Status
	return nil
}

// letGo removes a policy's finalizer, and tells of the disks that it leaves.
func (h recoveryHandler) letGo(ctx context.Context, p *v1alpha1.RecoveryPolicy, status v1alpha1.RecoveryPolicyStatus) error {
	o := object.NewObject(policykind.Recovery.GroupKind(), &p.ObjectMeta)
	present, err := h.writer.Patch(ctx, policykind.Recovery.Resource, o, o.WithFinalizer(v1alpha1.FinalizerPolicy, false))
	if !present {
		return err
	}
	h.events.OnPolicy(policykind.Recovery, p, "", report.Released, "its bound volumes have their reclaim policy back, unless another policy selects them or their disk is to be kept or is shared, and no disk was destroyed")
	var left []string
	for _, kept := range status.Kept {
		if kept.Until == nil {
			left = append(left, fmt.Sprintf("%s (%s)", kept.Name, kept.Claim))
		}
	}
	if len(left) > 0 {
		h.events.OnPolicy(policykind.Recovery, p, "", report.VolumesLeft,
			"kept disks are left that will not expire; belay restore -A --dry-run lists them all, and belay purge destroys them: "+strings.Join(left, ", "))
	}
	return nil
}

func (recoveryHandler) forget(name string) {
	metrics.PolicyDeletions.DeleteLabelValues(name, string(write.Expiry))
}

// giveBackRights lists what it takes to give volumes their reclaim policy back, if a policy may have changed any.
func giveBackRights(set *policy.Set) (rights []object.Right) {
	changesVolumes := func(p *recovery.Policy) bool {
		return p.Enforcing() || controllerutil.ContainsFinalizer(p, v1alpha1.FinalizerPolicy)
	}
	if !slices.ContainsFunc(slices.Concat(set.Recovery.Policies, set.Recovery.Deleting), changesVolumes) {
		return nil
	}
	for _, resource := range []string{"persistentvolumes", "persistentvolumeclaims"} {
		for _, verb := range []string{"get", "list", "watch"} {
			rights = append(rights, object.Right{Resource: schema.GroupResource{Resource: resource}, Verb: verb})
		}
	}
	return append(rights, object.Right{Resource: write.Volumes.GroupResource(), Verb: "patch"})
}
