package registration

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"belay.dev/belay/internal/inventory"
	"belay.dev/belay/internal/kube"
	"belay.dev/belay/internal/report"
	"belay.dev/belay/policy"
	"belay.dev/belay/policy/v1alpha1"
)

// reconcileOwnership keeps a policy's finalizer and status, and says whether it needs no further look.
func (c *controller) reconcileOwnership(ctx context.Context, view *inventory.View, stored *v1alpha1.OwnershipPolicy, registration error, reported map[series]bool) (bool, error) {
	p, deleting := view.Set.Policy(stored.Name), stored.DeletionTimestamp != nil
	if deleting != (p == nil) || p != nil && (p.UID != stored.UID || p.Generation != stored.Generation) {
		// A reset follows when the inventory has caught up.
		reported[series{ownershipKind, stored.Name}] = true
		return true, nil
	}
	var wanted []schema.GroupKind
	found := findings{}
	if deleting {
		found.add(reasonReleasing, "the policy is being deleted, and stays until its stamps are removed")
	} else {
		var err error
		if wanted, err = c.inspect(ctx, view, p, found); err != nil {
			return false, err
		}
		if !p.Audit() {
			found.addError(reasonNotRegistered, registration)
		}
	}
	if len(wanted) > 0 {
		if err := c.addFinalizer(ctx, stored); err != nil {
			return false, err
		}
	}

	next := stored.DeepCopy()
	releasing := c.recordKinds(view, p, next, wanted, found)
	if !deleting {
		next.Status.Children = c.counts(stored.Name)
		meta.SetStatusCondition(&next.Status.Conditions, paused(c.board.Prunes(stored.Name).Brake, stored.Generation))
	}
	next.Status.ObservedGeneration = stored.Generation
	found.setReady(&next.Status.Conditions, stored.Generation, p != nil && p.Audit())
	if !deleting {
		c.reportOwnership(next, reported)
	}
	if err := c.writeStatus(ctx, stored, next); err != nil {
		return false, err
	}
	if len(next.Status.StampedKinds) == 0 && controllerutil.ContainsFinalizer(next, v1alpha1.FinalizerPolicy) {
		o := policy.NewObject(v1alpha1.GroupVersion.WithKind(ownershipKind).GroupKind(), &next.ObjectMeta)
		if present, err := c.writer.Patch(ctx, kube.OwnershipPolicies, o, o.WithFinalizer(v1alpha1.FinalizerPolicy, false)); !present {
			return false, err
		}
		c.events.OnPolicy(next, "", report.Released, "released its children: their stamps are removed, and none was deleted")
	}
	return found.settled() && !releasing, nil
}

// inspect finds what keeps a policy from being in force, and returns the kinds that it may stamp.
func (c *controller) inspect(ctx context.Context, view *inventory.View, p *policy.Ownership, found findings) ([]schema.GroupKind, error) {
	if found.addError(reasonInvalid, p.Errors.ToAggregate()); len(p.Errors) > 0 {
		return nil, nil
	}
	var wanted []schema.GroupKind
	for _, kind := range p.Kinds() {
		found.addKind(kind, view.Problem(kind))
		if p.Audit() {
			continue
		}
		missing, err := c.missing(ctx, p.OwnershipPolicy, view.Set.OwnershipRights(p, kind))
		if err != nil {
			return nil, err
		}
		if found.add(reasonForbidden, missing); missing != "" {
			continue
		}
		// The finalizer of a child that Belay can't see would never be removed.
		if view.Problem(kind) == nil || view.Set.InForce(kind) {
			wanted = append(wanted, kind)
		}
		if !view.Set.InForce(kind) {
			found.add(reasonSyncing, fmt.Sprintf("%s is not stamped yet", kind))
		}
	}
	found.addKind(policy.KindNamespace, view.Problem(policy.KindNamespace))
	return wanted, nil
}

// recordKinds sets stampedKinds to the wanted kinds and those that still carry the policy's stamps, and says whether any does.
func (c *controller) recordKinds(view *inventory.View, p *policy.Ownership, next *v1alpha1.OwnershipPolicy, wanted []schema.GroupKind, found findings) (releasing bool) {
	kinds := slices.DeleteFunc(next.Status.StampedKinds, func(kind v1alpha1.Kind) bool {
		if p != nil && !p.Audit() && slices.Contains(p.Kinds(), kind.GroupKind()) {
			return false
		}
		left, err := stampsLeft(view, next.Name, kind.GroupKind())
		if err == nil && len(left) == 0 || errors.Is(err, policy.ErrNotServed) {
			return true
		}
		if releasing = true; p == nil && err != nil {
			found.add(reasonReleasing, fmt.Sprintf("%s: %v", kind.GroupKind(), err))
		} else if p == nil {
			found.add(reasonReleasing, fmt.Sprintf("objects of kind %s still have them", kind.GroupKind()))
		}
		return false
	})
	for _, kind := range wanted {
		if recorded := (v1alpha1.Kind{Group: kind.Group, Kind: kind.Kind}); !slices.Contains(kinds, recorded) {
			kinds = append(kinds, recorded)
		}
	}
	next.Status.StampedKinds = kinds
	return releasing
}

// stampsLeft lists the objects of a kind that a policy must outlast: those whose
// bindings name it, and any stamped one that no other policy has Belay watch.
func stampsLeft(view *inventory.View, name string, kind schema.GroupKind) ([]*policy.Object, error) {
	enforcing := func(p *policy.Ownership) bool { return !p.Audit() }
	lastAsChild, lastAsOwner := !slices.ContainsFunc(view.Set.AsChild(kind), enforcing), !slices.ContainsFunc(view.Set.AsOwner(kind), enforcing)
	quoted := strconv.Quote(name)
	return view.Select(kind, func(o *policy.Object) bool {
		switch {
		case lastAsOwner && o.Owning():
			return true
		case o.Terminating():
			return lastAsChild && o.HasFinalizer(v1alpha1.FinalizerChild)
		case lastAsChild:
			return o.Stamped()
		case !strings.Contains(o.Annotations[v1alpha1.AnnotationBindings], quoted):
			return false
		}
		binding, _ := policy.ReadBinding(o)
		return slices.ContainsFunc(binding.Claims, func(claim policy.Claim) bool { return slices.Contains(claim.Policies, name) })
	})
}

func (c *controller) addFinalizer(ctx context.Context, p *v1alpha1.OwnershipPolicy) error {
	if controllerutil.ContainsFinalizer(p, v1alpha1.FinalizerPolicy) {
		return nil
	}
	patch := client.MergeFromWithOptions(p.DeepCopy(), client.MergeFromWithOptimisticLock{})
	controllerutil.AddFinalizer(p, v1alpha1.FinalizerPolicy)
	return c.client.Patch(ctx, p, patch)
}

func (c *controller) counts(name string) *v1alpha1.ChildCounts {
	count := func(state policy.State) int32 { return c.board.Count(name, state) }
	return &v1alpha1.ChildCounts{
		Bound: count(policy.Bound), Pending: count(policy.Pending), Orphaned: count(policy.Orphaned), Kept: count(policy.Kept),
		Copied: count(policy.Copied), Contested: count(policy.Contested), Unreadable: count(policy.Unreadable),
		Prunable: int32(c.board.Prunes(name).Count),
	}
}

func paused(brake policy.Brake, generation int64) metav1.Condition {
	condition := metav1.Condition{Type: v1alpha1.ConditionPaused, ObservedGeneration: generation, Status: metav1.ConditionTrue, Reason: "PruneLimit", Message: brake.Message}
	switch {
	case brake.Token == "":
		condition.Status, condition.Reason, condition.Message = metav1.ConditionFalse, "NotPaused", "no prune waits for approval"
	case brake.Undefined:
		condition.Reason = "DefinitionRemoved"
	}
	return condition
}
