package registration

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"belay.dev/belay/internal/inventory"
	"belay.dev/belay/internal/orphaning"
	"belay.dev/belay/internal/policykind"
	"belay.dev/belay/internal/report"
	"belay.dev/belay/policy/object"
	"belay.dev/belay/policy/ownership"
	"belay.dev/belay/policy/v1alpha1"
)

type ownershipHandler struct{ *controller }

// status also keeps the policy's finalizer, which is there for as long as the status records a stamped kind.
func (h ownershipHandler) status(ctx context.Context, r *run, d *draft) error {
	stored, next := d.stored.(*v1alpha1.OwnershipPolicy), d.next.(*v1alpha1.OwnershipPolicy)
	p := r.view.Set.Ownership.Policy(stored.Name)
	if d.compiled == nil {
		p = nil
	}
	var wanted []schema.GroupKind
	if d.enforcing() {
		wanted = stampable(r.view, p, d)
		h.awaitOrphaning(r, p, d)
	}
	switch has := controllerutil.ContainsFinalizer(stored, v1alpha1.FinalizerPolicy); {
	case !has && len(wanted) > 0:
		if err := h.addFinalizer(ctx, stored); err != nil {
			return err
		}
		stored.DeepCopyInto(next)
	case has && len(wanted)+len(stored.Status.StampedKinds) == 0:
		d.superseded = true
		return h.removeFinalizer(ctx, stored)
	}
	recordKinds(r.view, p, d, wanted)
	if p == nil {
		h.forget(stored.Name)
		return nil
	}
	r.comeBack(h.count(next, d.tracked, func() bool { return h.catchUp.counted(r.view, p.ChildKinds, r.view.Set.Ownership.Concerns) }))
	startCounters(stored.Name)
	if len(d.found)+len(d.missing) == 0 {
		d.problems = append(d.problems, h.bindsNothing(r, d, p, next.Status.Children)...)
	}
	return nil
}

// awaitOrphaning keeps a policy from being Ready while an owner that is deleted with Belay down would only orphan its children.
func (h ownershipHandler) awaitOrphaning(r *run, p *ownership.Policy, d *draft) {
	now := h.clock.Now()
	if r.unregistered == nil && orphaning.Awaited(r.mutating, r.view.Set.Kinds()[p.OwnerKind].Resource.GroupResource(), now) {
		d.found.add(reasonSyncing, fmt.Sprintf("the webhook that records --cascade=orphan is not in place for %s yet", p.OwnerKind))
		r.comeBack(now.Truncate(time.Second).Add(time.Second).Sub(now))
	}
}

// stampable lists those of an enforcing policy's kinds that Belay is able to stamp and to clean again.
func stampable(view *inventory.View, p *ownership.Policy, d *draft) (wanted []schema.GroupKind) {
	missing := func(right object.Right) bool { return slices.Contains(d.missing, right) }
	for _, kind := range p.Kinds() {
		if slices.ContainsFunc(view.Set.Ownership.Rights(p, kind), missing) {
			continue
		}
		// The finalizer of a child that Belay can't see would never be removed.
		if view.Problem(kind) == nil || view.Set.Ownership.InForce(kind) {
			wanted = append(wanted, kind)
		}
		// Another policy's record of the kind won't do, since that policy may go before this one's record is in place.
		if !slices.Contains(p.Status.StampedKinds, v1alpha1.Kind{Group: kind.Group, Kind: kind.Kind}) {
			d.found.add(reasonSyncing, fmt.Sprintf("%s is not stamped yet", kind))
		}
	}
	return wanted
}

// recordKinds sets stampedKinds to the wanted kinds and those that still carry the policy's stamps. P is nil for a policy that is being deleted.
func recordKinds(view *inventory.View, p *ownership.Policy, d *draft, wanted []schema.GroupKind) {
	next := d.next.(*v1alpha1.OwnershipPolicy)
	kinds := slices.DeleteFunc(next.Status.StampedKinds, func(kind v1alpha1.Kind) bool {
		if p != nil && !p.Audit() && slices.Contains(p.Kinds(), kind.GroupKind()) {
			return false
		}
		left, err := stampsLeft(view, next.Name, kind.GroupKind())
		if err == nil && len(left) == 0 || errors.Is(err, object.ErrNotServed) {
			return true
		}
		d.waiting = true
		switch {
		case p == nil && err != nil:
			d.found.add(reasonDeleting, fmt.Sprintf("it stays until its stamps are removed from %s: %v", kind.GroupKind(), err))
		case p == nil:
			d.found.add(reasonDeleting, fmt.Sprintf("it stays until its stamps are removed from %s", kind.GroupKind()))
		case err != nil && !errors.Is(err, inventory.ErrSyncing):
			d.problems = append(d.problems, report.Problem{Reason: "StampsLeft", Message: fmt.Sprintf(
				"the policy's stamps can't be removed from %s until Belay can read that kind again: %v", kind.GroupKind(), err)})
		}
		return false
	})
	for _, kind := range wanted {
		if recorded := (v1alpha1.Kind{Group: kind.Group, Kind: kind.Kind}); !slices.Contains(kinds, recorded) {
			kinds = append(kinds, recorded)
		}
	}
	next.Status.StampedKinds = kinds
}

// stampsLeft lists the objects of a kind that have to be cleaned before a policy stops recording it: those
// whose bindings name the policy, and every one with a finalizer if no other policy would keep Belay watching the kind.
func stampsLeft(view *inventory.View, name string, kind schema.GroupKind) ([]*object.Object, error) {
	enforcing := func(p *ownership.Policy) bool { return !p.Audit() }
	lastAsChild, lastAsOwner := !slices.ContainsFunc(view.Set.Ownership.AsChild(kind), enforcing), !slices.ContainsFunc(view.Set.Ownership.AsOwner(kind), enforcing)
	quoted := strconv.Quote(name)
	auditing := slices.ContainsFunc(view.Set.Ownership.AsChild(kind), func(p *ownership.Policy) bool { return p.Name == name })
	return view.Select(kind, func(o *object.Object) bool {
		switch {
		case lastAsOwner && o.Owning():
			return true
		case o.Terminating():
			return lastAsChild && o.HasFinalizer(v1alpha1.FinalizerChild)
		case !ownership.HasOwnStamps(o):
			return false
		case lastAsChild && o.HasFinalizer(v1alpha1.FinalizerChild):
			return true
		case !strings.Contains(o.Annotations[v1alpha1.AnnotationBindings], quoted) || ownership.CarriesCopy(o):
			return false
		}
		binding, _ := ownership.ReadBinding(o)
		return slices.ContainsFunc(binding.Claims, func(claim ownership.Claim) bool {
			// What keeps a child stays on record under a policy that only audits.
			dormant := auditing && (claim.State == ownership.Kept || claim.State == ownership.Copied)
			return slices.Contains(claim.Policies, name) && !dormant
		})
	})
}

func (h ownershipHandler) addFinalizer(ctx context.Context, p *v1alpha1.OwnershipPolicy) error {
	patch := client.MergeFromWithOptions(p.DeepCopy(), client.MergeFromWithOptimisticLock{})
	controllerutil.AddFinalizer(p, v1alpha1.FinalizerPolicy)
	return h.client.Patch(ctx, p, patch)
}

func (h ownershipHandler) removeFinalizer(ctx context.Context, p *v1alpha1.OwnershipPolicy) error {
	o := object.NewObject(policykind.Ownership.GroupKind(), &p.ObjectMeta)
	present, err := h.writer.Patch(ctx, policykind.Ownership.Resource, o, o.WithFinalizer(v1alpha1.FinalizerPolicy, false))
	if present {
		h.events.OnPolicy(policykind.Ownership, p, "", report.Released, "its stamps are removed from its children, and none was deleted")
	}
	return err
}
