package graph

import (
	"cmp"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"belay.dev/belay/policy/object"
)

// cause is an object that goes, and takes another along.
type cause struct {
	*Taken
	relation Relation
}

// apply is the rule: it finds out whether a node's object goes, given what is known to go.
func (d *Deletion) apply(n *node) {
	if n.taken != nil && n.taken.Relation == Asked {
		return
	}
	causes, cascade := d.causes(n)
	if len(causes) == 0 {
		return
	}
	withDefinition := !n.object.Terminating() && decidedByDefinition(causes)

	t, first := n.taken, causes[0]
	if t == nil {
		t = &Taken{Object: n.object, withDefinition: withDefinition}
		t.goWith(first)
		d.take(n, t)
	}
	t.Cascade = cmp.Or(t.Cascade, cascade)
	// Belay leaves a child in a namespace that goes to that namespace's teardown, unless its policy puts it first.
	leftToNamespace := first.relation == InNamespace && !t.Cascade.first()
	if leftToNamespace && !first.goesWith(t) {
		t.goWith(first)
	}
	if t.withDefinition && !withDefinition {
		t.withDefinition = false
		d.wake(t.Ref)
	}
}

// causes lists the objects that take a node's object along, its Namespace first.
func (d *Deletion) causes(n *node) (causes []cause, cascade *Cascade) {
	add := func(t *Taken, relation Relation) {
		if t != nil {
			causes = append(causes, cause{t, relation})
		}
	}
	for _, edge := range d.containers(n.object) {
		add(d.going(n, edge.To), edge.Relation)
	}
	// That settles a question about one object, and spares the reads of its owners.
	if d.index == nil && len(causes) > 0 && causes[0].relation == InNamespace {
		return causes, nil
	}

	cascade = d.cascade(n)
	if cascade != nil {
		add(cascade.Owner, BelayOwner)
	}
	add(d.lastNativeOwner(n), NativeOwner)
	claim, err := d.destroyingClaim(n.object)
	n.err = cmp.Or(n.err, err)
	if claim.Name != "" {
		add(d.going(n, claim), BoundClaim)
	}
	add(d.pruner(n), PrunedBy)
	return causes, cascade
}

// decidedByDefinition says whether an object's CRD is sure to be terminating by the time that the object is deleted.
func decidedByDefinition(causes []cause) bool {
	i := slices.IndexFunc(causes, func(c cause) bool { return c.relation == OfDefinition })
	if i < 0 {
		return false
	}
	definition := causes[i].Taken
	return definition.Relation == Asked || !slices.ContainsFunc(causes, func(c cause) bool { return !c.goesWith(definition) })
}

func (t *Taken) goWith(c cause) {
	t.Cause, t.Relation = c.Taken, c.relation
	t.foreground = c.relation == NativeOwner && c.foreground
	// The namespace controller overrides the propagation policy that an object's finalizer asks for.
	asksToOrphan := c.relation != InNamespace && t.HasFinalizer(metav1.FinalizerOrphanDependents)
	t.orphans = t.Orphaning || asksToOrphan
}

// Target returns the target whose delete leads to the object's.
func (t *Taken) Target() *Taken {
	for t.Cause != nil {
		t = t.Cause
	}
	return t
}

// OnlyWithDefinition says that the object would stay if its CRD did.
func (t *Taken) OnlyWithDefinition() bool { return t.withDefinition }

// goesWith says whether the other is this object, or is among its causes.
func (t *Taken) goesWith(other *Taken) bool {
	for ; t != nil; t = t.Cause {
		if t == other {
			return true
		}
	}
	return false
}

// lastNativeOwner returns the owner after which the garbage collector deletes a node's object, or nil if it doesn't.
func (d *Deletion) lastNativeOwner(n *node) *Taken {
	last, keeper := d.nativeOwners(n, n.object)
	if last == nil || keeper != "" {
		return nil
	}
	if !d.Ownership.Concerns(n.object) {
		return last
	}
	// Belay takes a departed owner's reference off a child that another owner still claims.
	decision, err := d.decide(n, d.Ownership)
	if err == nil && len(decision.Want.OwnerReferences) < len(n.object.OwnerReferences) {
		last, _ = d.nativeOwners(n, decision.Want)
	}
	return last
}

// nativeOwners finds the last of an object's owners that goes and doesn't orphan it, and says which owner keeps it, if one does.
func (d *Deletion) nativeOwners(n *node, o *object.Object) (last *Taken, keeper string) {
	var others []object.Mark
	for _, reference := range o.OwnerReferences {
		owner := d.NativeOwner(o, reference)
		switch t := d.going(n, owner); {
		case t == nil:
			others = append(others, owner)
		case !t.orphans:
			last = t
		}
	}
	if last == nil {
		return nil, ""
	}
	for _, owner := range others {
		if !d.located(owner.Ref) {
			return last, fmt.Sprintf("the garbage collector can't look up its owner %s", owner.Ref)
		}
		live, err := d.Find(owner)
		if err != nil {
			n.err = cmp.Or(n.err, err)
			return last, fmt.Sprintf("%s may still own it", owner.Ref)
		}
		if live != nil && !live.Terminating() {
			return last, fmt.Sprintf("%s still owns it", owner.Ref)
		}
	}
	return last, ""
}

// pruner returns the GitOps object that goes and deletes a node's object, or nil.
func (d *Deletion) pruner(n *node) *Taken {
	if d.index == nil {
		managers, err := d.managers(n.object)
		n.err = cmp.Or(n.err, err)
		for _, manager := range managers {
			d.going(n, markOf(manager))
		}
	}
	for _, manager := range d.pruners {
		prunes, err := d.prunes(manager.Object, n.object)
		n.err = cmp.Or(n.err, err)
		if prunes {
			return manager
		}
	}
	return nil
}
