package diagnose

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"belay.dev/belay/internal/kube"
	"belay.dev/belay/internal/world"
	"belay.dev/belay/policy/object"
	"belay.dev/belay/policy/ownership"
)

// awaitsBelay is nil unless Belay is going to delete a live child, or the owners that it goes with.
func (x *Examiner) awaitsBelay(ctx context.Context, o *kube.Object) *Finding {
	if !ownership.HasOwnStamps(&o.Object) || x.loadWorld(ctx) == nil {
		return nil
	}
	if f := x.comingDelete(ctx, &o.Object); f != nil {
		return f
	}
	return x.goesWithOwner(ctx, &o.Object)
}

// comingDelete is nil unless a child's last claim has ended, or ends with nothing more being deleted.
func (x *Examiner) comingDelete(ctx context.Context, child *object.Object) *Finding {
	w := x.loadWorld(ctx)
	switch d, _ := w.Set.Ownership.Decide(child, w.View, ownership.Circumstances{Now: x.cluster.Now()}); {
	case len(d.Deferred) > 0 && !d.Due.IsZero():
		return confirmed(causeBelayScheduled, "its owner has gone, and Belay deletes it at %s unless that owner is put back", clock(d.Due))
	case d.Action == ownership.Delete:
		return confirmed(causeBelayCascade, "%s, and Belay has yet to delete it", d.Reason).because(x.reported(ctx, d.Policies, departingOwners(w, child)...)...)
	case len(d.PruneCandidates) > 0:
		return x.comingPrune(ctx, child, d.PruneCandidates)
	}
	return nil
}

// comingPrune is nil if the child would outlive the prunes of those claims, as it does with another owner.
func (x *Examiner) comingPrune(ctx context.Context, child *object.Object, candidates []ownership.PruneCandidate) *Finding {
	w, now := x.loadWorld(ctx), x.cluster.Now()
	last := slices.MaxFunc(candidates, func(a, b ownership.PruneCandidate) int { return a.Due.Compare(b.Due) })
	then := ownership.Circumstances{Now: now}
	if last.Due.After(now) {
		then.Now = last.Due
	}
	var policies []string
	for _, candidate := range candidates {
		then.Prune, policies = append(then.Prune, candidate.UID), append(policies, candidate.Policies...)
	}
	if d, _ := w.Set.Ownership.Decide(child, w.View, then); d.Action != ownership.Delete {
		return nil
	}
	switch {
	case last.Due.IsZero():
		return confirmed(causeBelayScheduled, "keepWhile is false for its owner %s, so Belay is to prune it", last.Owner).because(x.pausedPrunes(ctx, policies)...)
	case last.Due.After(now):
		return confirmed(causeBelayScheduled, "it has no owner, and its prune falls due at %s", clock(last.Due))
	}
	return confirmed(causeBelayScheduled, "it has no owner, and its prune has been due since %s", clock(last.Due)).because(x.pausedPrunes(ctx, policies)...)
}

// goesWithOwner is nil unless Belay is going to delete owners further up a child's chain, and that takes the child along.
func (x *Examiner) goesWithOwner(ctx context.Context, child *object.Object) *Finding {
	w := x.loadWorld(ctx)
	var going []*object.Object
	reasons, visited := map[types.UID]*Finding{}, map[types.UID]bool{child.UID: true}
	for queue := livingOwners(w, child); len(queue) > 0; queue = queue[1:] {
		owner := queue[0]
		if visited[owner.UID] {
			continue
		}
		visited[owner.UID] = true
		if reason := x.comingDelete(ctx, owner); reason != nil {
			going, reasons[owner.UID] = append(going, owner), reason
		} else {
			queue = append(queue, livingOwners(w, owner)...)
		}
	}
	if len(going) == 0 {
		return nil
	}
	// The world notes a failure as a blind spot.
	taken, _ := x.graph(ctx).Delete("", going...).Takes(child)
	if taken == nil {
		return nil
	}
	owner := taken.Target()
	reason := reasons[owner.UID]
	return confirmed(reason.Cause, "it goes with %s, which is not being deleted yet", kube.RefTo(owner.Ref)).because(reason)
}

// livingOwners lists a child's owners whose deletion has not begun.
func livingOwners(w *world.World, child *object.Object) (owners []*object.Object) {
	binding, _ := ownership.ReadBinding(child)
	for _, claim := range binding.Claims {
		if owner, _ := w.Lookup(object.Mark{Ref: claim.Owner, UID: claim.UID}); owner != nil && !owner.Terminating() {
			owners = append(owners, owner)
		}
	}
	return owners
}

// departingOwners lists a child's owners that are terminating. If there is none it lists those that have gone, as under AfterOwner.
func departingOwners(w *world.World, child *object.Object) []object.Mark {
	var terminating, gone []object.Mark
	binding, _ := ownership.ReadBinding(child)
	for _, claim := range binding.Claims {
		mark := object.Mark{Ref: claim.Owner, UID: claim.UID}
		switch owner, err := w.Lookup(mark); {
		case err != nil || mark.UID == "":
		case owner == nil:
			gone = append(gone, mark)
		case owner.Terminating():
			terminating = append(terminating, mark)
		}
	}
	if len(terminating) > 0 {
		return terminating
	}
	return gone
}
