package graph

import (
	"cmp"
	"context"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"belay.dev/belay/policy/object"
)

// Deletion is a set of deletes, with what is known so far of all that it takes along.
//
// One rule, in takes.go, says whether an object goes, given which others do. It is applied until nothing changes,
// so cycles of owners need no special care. [Deletion.Takes] applies it upward from one object, and
// [Deletion.Explore] downward from the targets.
type Deletion struct {
	*Graph

	// nodes has every object that the rule has been asked about. They are keyed by UID, since two kinds can serve one object.
	nodes map[types.UID]*node
	taken map[object.Ref]*Taken
	// all lists what is taken, causes first, and pruners the GitOps objects among it.
	all, pruners []*Taken
	// queue has the nodes to apply the rule to, and waiting those to queue again when the object of that name is taken.
	queue   []*node
	waiting map[object.Ref][]*node
	// index is set by Explore.
	index Index

	holds   map[types.UID]map[types.UID]bool
	support map[types.UID]answer[[]*object.Object]
	pods    map[types.UID]answer[[]*object.Object]
}

// Taken is an object that goes.
type Taken struct {
	*object.Object
	// Cause is the object that it goes with, in that Relation. It is nil for a target.
	Cause    *Taken
	Relation Relation
	// Cascade is set if Belay's cascade would delete it, whether or not something else comes first.
	Cascade *Cascade

	// orphans says that its native dependents and its children stay, and foreground that its dependents go before it.
	orphans, foreground bool
	// withDefinition says that it goes because its CRD does. Belay then keeps its children.
	withDefinition bool
}

type node struct {
	object *object.Object
	taken  *Taken
	queued bool
	// err is why the rule could not be applied in full, and above lists the nodes that it asked about.
	err   error
	above []*node
}

// Index finds objects from above.
type Index interface {
	// Below lists the objects that may go with an object. It may list more than do. With an error it lists those that are known.
	Below(*object.Object) ([]*object.Object, error)
}

// Delete begins a forecast of the deletes of some objects. Propagation may be empty, which means background.
func (g *Graph) Delete(propagation metav1.DeletionPropagation, targets ...*object.Object) *Deletion {
	d := &Deletion{Graph: g, nodes: map[types.UID]*node{}, taken: map[object.Ref]*Taken{}, waiting: map[object.Ref][]*node{}}
	for _, o := range targets {
		d.Add(propagation, o)
	}
	return d
}

// Add makes one more object a target, unless it is known to go already.
func (d *Deletion) Add(propagation metav1.DeletionPropagation, target *object.Object) {
	n := d.node(target)
	if n.taken == nil {
		d.take(n, &Taken{
			Object:     target,
			orphans:    propagation == metav1.DeletePropagationOrphan || target.Orphaning,
			foreground: propagation == metav1.DeletePropagationForeground,
		})
	}
}

// Takes says how an object goes, and returns nil if it stays. An error means that it may go.
func (d *Deletion) Takes(o *object.Object) (*Taken, error) {
	n := d.node(o)
	for len(d.queue) > 0 {
		d.step()
	}
	if n.taken != nil {
		return n.taken, nil
	}
	return nil, n.doubt(map[*node]bool{})
}

// doubt finds an error at or above a node that is not taken.
func (n *node) doubt(visited map[*node]bool) error {
	if n.taken != nil || visited[n] {
		return nil
	}
	visited[n] = true
	err := n.err
	for _, above := range n.above {
		err = cmp.Or(err, above.doubt(visited))
	}
	return err
}

// Explore finds all that goes. An error means that there may be more. It stops early when the context ends.
// Call it before any other question, and again after [Deletion.Add].
func (d *Deletion) Explore(ctx context.Context, index Index) (err error) {
	d.index = index
	for explored := 0; explored < len(d.all) || len(d.queue) > 0; {
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if len(d.queue) > 0 {
			d.step()
			continue
		}
		below, failed := index.Below(d.all[explored].Object)
		err = cmp.Or(err, failed)
		for _, o := range below {
			d.enqueue(d.node(o))
		}
		explored++
	}
	for _, n := range d.nodes {
		if n.taken == nil {
			err = cmp.Or(err, n.err)
		}
	}
	return err
}

// All lists what Explore has found to go, the targets first.
func (d *Deletion) All() []*Taken { return d.all }

// Spared lists, in order, the objects that Explore has found below one that goes, and that stay.
func (d *Deletion) Spared() []*object.Object {
	var spared []*object.Object
	for _, n := range d.nodes {
		if n.taken == nil {
			spared = append(spared, n.object)
		}
	}
	slices.SortFunc(spared, func(a, b *object.Object) int { return compareRefs(a.Ref, b.Ref) })
	return spared
}

// Named says how the object of that name goes, and returns nil if it stays or doesn't exist.
func (d *Deletion) Named(ref object.Ref) (*Taken, error) {
	if t := d.taken[ref]; t != nil || d.index != nil {
		return t, nil
	}
	o, err := d.Find(object.Mark{Ref: ref})
	if o == nil {
		return nil, err
	}
	return d.Takes(o)
}

// node returns an object's node. A new one is queued.
func (d *Deletion) node(o *object.Object) *node {
	n := d.nodes[o.UID]
	if n == nil {
		n = &node{object: o}
		d.nodes[o.UID] = n
		d.enqueue(n)
	}
	return n
}

func (d *Deletion) enqueue(n *node) {
	if !n.queued {
		n.queued = true
		d.queue = append(d.queue, n)
	}
}

func (d *Deletion) step() {
	n := d.queue[0]
	d.queue, n.queued = d.queue[1:], false
	n.err, n.above = nil, nil
	d.apply(n)
}

func (d *Deletion) take(n *node, t *Taken) {
	n.taken, d.taken[t.Ref] = t, t
	d.all = append(d.all, t)
	if MayPrune(t.Object) {
		d.pruners = append(d.pruners, t)
	}
	d.wake(t.Ref)
}

// wake queues the nodes that have asked about an object, since the answer has changed.
func (d *Deletion) wake(ref object.Ref) {
	for _, n := range d.waiting[ref] {
		d.enqueue(n)
	}
	delete(d.waiting, ref)
}

// going says, for the rule at a node, whether an object above it is known to go. If it is
// found to go later, the rule is applied again. Without an index the search goes on upward from there.
func (d *Deletion) going(n *node, mark object.Mark) *Taken {
	t := d.taken[mark.Ref]
	if t != nil && !means(mark, t.Object) {
		return nil
	}
	if t == nil || t.withDefinition {
		d.waiting[mark.Ref] = append(d.waiting[mark.Ref], n)
	}
	if t == nil && d.index == nil && d.located(mark.Ref) {
		o, err := d.Find(mark)
		n.err = cmp.Or(n.err, err)
		if o != nil {
			n.above = append(n.above, d.node(o))
		}
	}
	return t
}
