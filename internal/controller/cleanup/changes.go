package cleanup

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"belay.dev/belay/internal/inventory"
	"belay.dev/belay/policy/object"
	"belay.dev/belay/policy/ownership"
)

const (
	// The events of a cascade's own writes come in bursts. Each would have the whole cascade planned again, so the owner waits for the burst.
	ownerQueueDelay = 5 * time.Millisecond
	// A cascade takes a child through three events in a moment. The queue of children looks at it once, afterwards.
	cascadedChildDelay = time.Second
)

// change is one event of the inventory. Old is nil for a new object, and now for one that has gone.
type change struct{ old, now *object.Object }

func (ch change) object() *object.Object { return cmp.Or(ch.now, ch.old) }

// affectsChildren says whether something has changed that decisions about children read, keepWhile apart.
func (ch change) affectsChildren() bool {
	if ch.old == nil || ch.now == nil {
		return true
	}
	return !ch.old.Deleted.Equal(ch.now.Deleted) ||
		ch.old.Orphaning != ch.now.Orphaning ||
		!maps.Equal(ch.old.Labels, ch.now.Labels) ||
		!slices.Equal(ch.old.OtherFinalizers(), ch.now.OtherFinalizers())
}

// concerns says whether the object had a mark or a stamp, before the change or after it.
func (ch change) concerns(set *ownership.Set) bool {
	concerns := func(o *object.Object) bool { return o != nil && set.Concerns(o) }
	return concerns(ch.now) || concerns(ch.old)
}

// leavesAlone says that a child of many owners is still bound to this living one, so the change is about another.
func (ch change) leavesAlone(owner *object.Object) bool {
	if !hasManyOwners(ch.old) || !hasManyOwners(ch.now) {
		return false
	}
	return owner.Owning() && !owner.Terminating() && ch.now.Labels[ownerLabel(owner)] != ""
}

// objectChanged queues whatever a change may affect. An object can be a child, an owner and a namespace at once.
func (c *controller) objectChanged(old, now *object.Object, namedOwners []object.Mark) {
	if !c.children.Running() {
		return
	}
	view, ch := c.inv.Forecast(context.Background()), change{old, now}
	c.childChanged(view, ch, namedOwners)
	c.ownerChanged(view, ch)
	if old != nil && old.Kind == object.KindNamespace {
		c.namespaceChanged(view, ch)
	}
}

// childChanged queues the object as a child, and the owners that it names.
func (c *controller) childChanged(view *inventory.View, ch change, namedOwners []object.Mark) {
	inCascade := false
	var previous *object.Object
	for _, mark := range namedOwners {
		// A bound child names its owner twice in a row, by name and by UID.
		owner := lastKnown(view, mark)
		if owner == nil || owner == previous {
			continue
		}
		previous = owner
		inCascade = inCascade || owner.Terminating()
		if !ch.leavesAlone(owner) {
			c.owners.AddAfter(ownerQueueDelay, keyOf(owner))
		}
	}
	switch {
	case inCascade && ch.old != nil && !ch.now.Terminating():
		c.children.AddAfter(cascadedChildDelay, ch.object().Ref)
	case len(namedOwners) > 0 || ch.concerns(&view.Set.Ownership):
		c.children.Add(ch.object().Ref)
	}
}

// ownerChanged queues the object as an owner, and its children.
func (c *controller) ownerChanged(view *inventory.View, ch change) {
	owner := ch.object()
	policies := view.Set.Ownership.AsOwner(owner.Kind)
	if len(policies) == 0 && !owner.Owning() {
		return
	}
	if owner.Owning() || view.AnyChild(owner, func(*object.Object) bool { return true }) {
		c.owners.Add(keyOf(owner))
	}
	if !ch.affectsChildren() && !slices.ContainsFunc(policies, hasKeepWhile) {
		return
	}
	var soon, afterCascade []object.Ref
	for _, child := range view.Children(owner) {
		if ch.now.Terminating() && !child.Terminating() {
			afterCascade = append(afterCascade, child.Ref)
		} else {
			soon = append(soon, child.Ref)
		}
	}
	c.children.AddLast(soon...)
	c.children.AddLastAfter(cascadedChildDelay, afterCascade...)
}

// namespaceChanged queues the children in a namespace, and those of the owners in it.
func (c *controller) namespaceChanged(view *inventory.View, ch change) {
	set := &view.Set.Ownership
	if !ch.affectsChildren() && !slices.ContainsFunc(set.Policies, hasKeepWhile) {
		return
	}
	for _, o := range view.AllInNamespace(ch.object().Name) {
		if set.Concerns(o) {
			c.children.AddLast(o.Ref)
		}
		if len(set.AsOwner(o.Kind)) > 0 {
			c.children.AddLast(refsOf(view.Children(o))...)
		}
		// An owner that lives in its own child Namespace waits for the end of that namespace's hold.
		if o.Owning() && o.Terminating() {
			c.owners.Add(keyOf(o))
		}
	}
}

// hasKeepWhile says that the policy may read anything on an owner or a namespace, so that every change counts.
func hasKeepWhile(p *ownership.Policy) bool { return p.Spec.KeepWhile != "" }

// lastKnown returns the owner that a mark names, or its last state if it was seen to go.
func lastKnown(view *inventory.View, mark object.Mark) *object.Object {
	if owner := view.Cached(mark); owner != nil {
		return owner
	}
	if tombstone := view.Tombstone(mark); tombstone != nil {
		return tombstone.Object
	}
	return nil
}

func keyOf(owner *object.Object) object.Mark { return object.Mark{Ref: owner.Ref, UID: owner.UID} }

func refsOf(objects []*object.Object) []object.Ref {
	refs := make([]object.Ref, len(objects))
	for i, o := range objects {
		refs[i] = o.Ref
	}
	return refs
}
