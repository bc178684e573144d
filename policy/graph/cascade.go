package graph

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"belay.dev/belay/policy/object"
	"belay.dev/belay/policy/ownership"
	"belay.dev/belay/policy/v1alpha1"
)

// afterAnyDelay moves the clock past any delay that a policy puts between an owner's deletion and its children's.
const afterAnyDelay = 100 * 365 * 24 * time.Hour

// Cascade is Belay's part in a child's deletion.
type Cascade struct {
	// Owner is the one whose deletion ends the child's last claim.
	Owner *Taken
	// Policies are those of the claims that end. For access under order: First, they are only those with that order.
	Policies []*ownership.Policy
	// Wave is the child's place among the owner's children.
	Wave   int
	Reason string
}

func (c *Cascade) first() bool { return c != nil && c.Wave == ownership.WaveFirst }

// timing says when the child goes. Of several policies the one that waits longest wins.
func (c *Cascade) timing() (afterOwner, immediately bool) {
	immediately = len(c.Policies) > 0
	for _, p := range c.Policies {
		afterOwner = afterOwner || p.Spec.DeleteChildren == v1alpha1.DeleteAfterOwner
		immediately = immediately && p.Spec.DeleteChildren == v1alpha1.DeleteImmediately
	}
	return afterOwner, immediately
}

// cascade asks the OwnershipPolicies whether they delete a node's object, and returns nil if they don't.
func (d *Deletion) cascade(n *node) *Cascade {
	if !d.Ownership.Concerns(n.object) || d.Ownership.HasLivingOwner(n.object, future{d.World, d, n}) {
		return nil
	}
	decision, err := d.decide(n, d.Ownership)
	n.err = cmp.Or(n.err, err)
	owner := d.lastOf(decision.DeletedOwners)
	if decision.Action == ownership.Stay || owner == nil {
		return nil
	}
	c := &Cascade{Owner: owner, Policies: ownership.Timing(n.object.Kind, d.policiesOf(decision.Claims)), Wave: ownership.Wave(n.object.Kind), Reason: decision.Reason}
	if decision.First() {
		c.Wave = ownership.WaveFirst
	}
	return c
}

func (d *Deletion) decide(n *node, policies *ownership.Set) (ownership.Decision, error) {
	after, later := future{d.World, d, n}, ownership.Circumstances{Now: d.Now.Add(afterAnyDelay)}
	decision, err := policies.Decide(n.object, after, later)
	if !slices.ContainsFunc(decision.Claims, func(c ownership.Claim) bool { return c.State == ownership.Pending }) {
		return decision, err
	}
	// Belay binds a child before its owner goes, if it hasn't yet.
	bound, err := policies.Decide(n.object, d.World, ownership.Circumstances{Now: d.Now})
	if err != nil {
		return decision, err
	}
	return policies.Decide(bound.Want, after, later)
}

// lastOf returns the last of some objects that this deletion takes, or nil if it takes none.
func (d *Deletion) lastOf(uids []types.UID) (last *Taken) {
	for _, uid := range uids {
		if n := d.nodes[uid]; n != nil && n.taken != nil {
			last = n.taken
		}
	}
	return last
}

func (d *Deletion) policiesOf(claims []ownership.Claim) (policies []*ownership.Policy) {
	for _, claim := range claims {
		for _, name := range claim.Policies {
			p := d.Ownership.Policy(name)
			if p != nil && claim.State.Binds() && !slices.Contains(policies, p) {
				policies = append(policies, p)
			}
		}
	}
	return policies
}

// future is the cluster as a decision about one node's object sees it: what is known to go has gone, and Belay saw it go.
type future struct {
	object.Cluster
	deletion *Deletion
	asker    *node
}

// tombstone returns an object's last state if it goes, and otherwise nil.
// One that goes with its CRD counts as staying, since that deletes none of its children.
func (f future) tombstone(o *object.Object) *object.Tombstone {
	if o == nil {
		return nil
	}
	t := f.deletion.going(f.asker, markOf(o))
	if t == nil || t.withDefinition {
		return nil
	}
	last := *o
	last.Deleted, last.Orphaning = cmp.Or(o.Deleted, f.deletion.Now), t.orphans
	last.Finalizers = o.FinalizersBy(object.ByBelay, object.ByCollector)
	return &object.Tombstone{Object: &last, At: f.deletion.Now}
}

// outcome returns what has become of the object that a mark found.
func (f future) outcome(mark object.Mark, o *object.Object) *object.Object {
	tombstone := f.tombstone(o)
	switch {
	case tombstone == nil:
		return o
	case o.Kind == object.KindNamespace && mark.UID == "":
		// The children inside a namespace are decided while it is still terminating, and need its labels.
		return tombstone.Object
	}
	return nil
}

func (f future) Cached(mark object.Mark) *object.Object {
	return f.outcome(mark, f.Cluster.Cached(mark))
}

func (f future) Read(mark object.Mark) (*object.Object, error) {
	o, err := remembered(&f.deletion.reads, mark, func() (*object.Object, error) { return f.Cluster.Read(mark) })
	return f.outcome(mark, o), err
}

func (f future) Tombstone(mark object.Mark) *object.Tombstone {
	if o := f.Cluster.Cached(mark); o != nil {
		return f.tombstone(o)
	}
	return f.Cluster.Tombstone(mark)
}

// Inside leaves out what has been deleted by the time that a cascade comes to its Namespaces and CRDs.
func (f future) Inside(container *object.Object) ([]*object.Object, error) {
	inside, err := f.Cluster.Inside(container)
	return slices.DeleteFunc(slices.Clone(inside), func(o *object.Object) bool {
		t := f.deletion.going(f.asker, markOf(o))
		return t != nil && t.Relation == Asked
	}), err
}

// Content shows an expression the deletionTimestamp that the object would have.
func (f future) Content(o *object.Object) (object.Content, error) {
	content, err := f.Cluster.Content(o)
	metadata, readable := content["metadata"].(object.Content)
	if !readable || !o.Terminating() {
		return content, err
	}
	content, metadata = maps.Clone(content), maps.Clone(metadata)
	content["metadata"], metadata["deletionTimestamp"] = metadata, o.Deleted.UTC().Format(time.RFC3339)
	return content, err
}
