package cleanup

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"belay.dev/belay/internal/inventory"
	"belay.dev/belay/internal/queue"
	"belay.dev/belay/policy/object"
	"belay.dev/belay/policy/ownership"
	"belay.dev/belay/policy/v1alpha1"
)

// The start of a cascade's wait is recorded on the owner only after this long. Most cascades are over by then, and save that write.
const recordStartAfter = time.Second

// updateOwner lets the owner go if it may, and otherwise records on it when the wait began. LookErr is what went wrong in this look.
func (l *look) updateOwner(ctx context.Context, done bool, lookErr error) error {
	switch {
	case l.ownerGone:
		return nil
	case done, l.cascade.overdue():
		return l.releaseOwner(ctx)
	case l.ownerGoesWithItsCRD() && !queue.Raced(lookErr):
		// The removal of a CRD must not wait for Belay. The children are orphans, whose prune needs approval.
		return l.releaseOwner(ctx)
	case l.shouldReleaseOwnerEarly():
		return l.releaseOwnerEarly(ctx)
	case l.owner.Owning() && startRecordIsWrong(l.cascade.progress.Since, l.plan.Started, l.now):
		return l.ctrl.patchOwner(ctx, l.view, l.owner, ownership.WithCascadeStart(l.owner, l.cascade.progress.Since))
	}
	return nil
}

// startRecordIsWrong says whether the record of a wait's start should be written, or removed because the clock has stopped.
func startRecordIsWrong(since, recorded, now time.Time) bool {
	if since.IsZero() {
		return !recorded.IsZero()
	}
	return recorded.IsZero() && now.Sub(since) >= recordStartAfter
}

func (l *look) releaseOwner(ctx context.Context) error {
	return l.ctrl.patchOwner(ctx, l.view, l.owner, l.owner.WithFinalizer(v1alpha1.FinalizerCascade, false))
}

func (l *look) ownerGoesWithItsCRD() bool {
	definition, _, _ := l.view.Definition(l.owner.Kind)
	return definition.Terminating() && !l.owner.Deleted.Before(definition.Deleted)
}

// shouldReleaseOwnerEarly says whether the cascade can finish only once the owner has gone.
func (l *look) shouldReleaseOwnerEarly() bool {
	keptOnlyByBelay := l.owner.Owning() && len(l.owner.OtherFinalizers()) == 0
	if !keptOnlyByBelay || l.permit != ownership.PermitGranted {
		return false
	}
	return l.onlyRecreatedChildrenAreDue() || l.stalledOnNativeDependents()
}

// releaseOwnerEarly first records on the remaining children that they go after the owner, so that a restart doesn't lose them.
func (l *look) releaseOwnerEarly(ctx context.Context) error {
	postpone := ownership.Circumstances{Postpone: ownership.Postponement{Owner: l.owner.UID, Since: l.cascade.progress.Since}}
	outOfTime, err := l.run(ctx, slices.Concat(l.plan.Now, l.plan.Later), postpone)
	if outOfTime || queue.Raced(err) {
		return err
	}
	return l.releaseOwner(ctx)
}

// stalledOnNativeDependents says whether the cascade may be waiting for its own owner to go. The garbage
// collector takes an owner's dependents only after the owner, and a child's finalizer may wait for those.
func (l *look) stalledOnNativeDependents() bool {
	if l.owner.HasFinalizer(metav1.FinalizerDeleteDependents) {
		// In a foreground deletion the collector takes them first.
		return false
	}
	c := l.cascade
	if !c.ownerHasNativeDependents && c.stall.isDue(l.now) {
		c.stall.searched(l.now)
		dependents := sets.New(l.view.NativeDependents(l.owner)...)
		// Those that Belay deletes itself don't wait for the collector.
		for _, step := range slices.Concat(l.plan.Now, l.plan.Later) {
			dependents.Delete(step.Child.UID)
		}
		c.ownerHasNativeDependents = dependents.Len() > 0
	}
	return c.ownerHasNativeDependents
}

var errChildMissed = fmt.Errorf("a child has not reached the cache: %w", inventory.ErrSyncing)

// confirmNoChildMissed looks for children that were created just before the owner's deletion, and are not in the plan.
func (l *look) confirmNoChildMissed(ctx context.Context) error {
	for _, kind := range childKinds(l.view, l.owner) {
		// A cache that has shown one of this cascade's own writes has shown all earlier writes to that kind too.
		if l.cascade.writtenKinds.Has(kind) {
			continue
		}
		if err := l.confirmCacheHasChildren(ctx, kind); err != nil {
			return err
		}
	}
	planned := sets.New[types.UID]()
	for _, child := range l.children {
		planned.Insert(child.UID)
	}
	if l.view.AnyChild(l.owner, func(child *object.Object) bool { return !planned.Has(child.UID) }) {
		return errChildMissed
	}
	return nil
}

// confirmCacheHasChildren lists the owner's children of one kind live, and fails if the cache lacks one.
func (l *look) confirmCacheHasChildren(ctx context.Context, kind schema.GroupKind) error {
	label := ownerLabel(l.owner)
	var missed error
	_, err := l.ctrl.inv.API().Each(ctx, l.view.Set.Kinds()[kind].Resource, "", metav1.ListOptions{LabelSelector: label}, func(m *metav1.ObjectMeta) {
		cached := l.view.Cached(object.Mark{Ref: object.Ref{Kind: kind}, UID: m.UID})
		known := cached != nil && cached.Labels[label] != ""
		if !known && m.DeletionTimestamp == nil {
			missed = errChildMissed
		}
	})
	return cmp.Or(err, missed)
}
