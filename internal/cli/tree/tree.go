// Package tree shows an object's owners and children.
package tree

import (
	"cmp"
	"context"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"belay.dev/belay/internal/kube"
	"belay.dev/belay/internal/world"
	"belay.dev/belay/policy/graph"
	"belay.dev/belay/policy/object"
	"belay.dev/belay/policy/ownership"
)

// Tree is an object with its owners above it and its children below.
type Tree struct {
	*Node
	BlindSpots []kube.BlindSpot `json:"blindSpots"`
}

// State is an object's own state.
type State string

const (
	stateLive        State = "live"
	stateTerminating State = "terminating"
	stateMissing     State = "missing"
	stateUnknown     State = "unknown"
)

// Node is one object, and its relation to the node above it in the tree.
type Node struct {
	Object kube.Ref  `json:"object"`
	UID    types.UID `json:"uid,omitempty"`
	State  State     `json:"state"`
	// Keep says that the object is annotated to be kept.
	Keep bool `json:"keep,omitempty"`
	// Due is when Belay deletes the object, if its owner has gone.
	Due time.Time `json:"due,omitzero"`
	// ProtectedBy names a ProtectionPolicy that would refuse the deletion of the tree's root.
	ProtectedBy string `json:"protectedBy,omitempty"`
	// Finalizers are those that a terminating object waits for.
	Finalizers []string `json:"finalizers,omitempty"`

	// Claim is the state of Belay's claim, if there is one, under Policies.
	Claim    ownership.State `json:"claim,omitempty"`
	Policies []string        `json:"policies,omitempty"`
	// OwnerReference says that one of the two names the other in an ownerReference.
	OwnerReference bool `json:"ownerReference,omitempty"`

	// Relation is "volume" between a claim and the volume that goes with it, and "pruned" between a Flux or Argo CD object and what it deletes.
	Relation string `json:"relation,omitempty"`
	// Repeated says that the object has appeared before, with its relatives.
	Repeated bool    `json:"repeated,omitempty"`
	Owners   []*Node `json:"owners,omitempty"`
	Children []*Node `json:"children,omitempty"`

	object *object.Object
}

// Build follows the graph in both directions from one object.
func Build(ctx context.Context, c *kube.Reader, o *kube.Object) (*Tree, error) {
	g, err := world.Load(ctx, c, nil)
	if err != nil {
		return nil, err
	}
	b := builder{ctx, g, g.Graph(ctx, nil, c.Now())}
	root := present(&o.Object)
	expand(root, map[types.UID]bool{}, func(n *Node) []*Node { n.Children = b.children(n.object); return n.Children })
	expand(root, map[types.UID]bool{}, func(n *Node) []*Node { n.Owners = b.owners(n.object); return n.Owners })
	annotate(root, g)
	if r, refused := g.Refusal(root.object); refused {
		root.ProtectedBy = r.Policy
	}
	return &Tree{Node: root, BlindSpots: c.BlindSpots()}, nil
}

// annotate says when each object that is about to go does so.
func annotate(n *Node, g *world.World) {
	if n.object != nil && ownership.HasOwnStamps(n.object) {
		n.Due = g.Due(n.object)
	}
	for _, relative := range slices.Concat(n.Owners, n.Children) {
		annotate(relative, g)
	}
}

func expand(n *Node, seen map[types.UID]bool, relatives func(*Node) []*Node) {
	if n.object == nil {
		return
	}
	n.Repeated = seen[n.UID]
	if n.Repeated {
		return
	}
	seen[n.UID] = true
	for _, relative := range relatives(n) {
		expand(relative, seen, relatives)
	}
}

func present(o *object.Object) *Node {
	n := &Node{Object: kube.RefTo(o.Ref), UID: o.UID, State: stateLive, Keep: o.Kept(), object: o}
	if o.Terminating() {
		n.State, n.Finalizers = stateTerminating, o.Finalizers
	}
	return n
}

// builder reads the graph's edges, but for those to an object's Namespace and CRD.
type builder struct {
	ctx   context.Context
	world *world.World
	graph *world.Graph
}

func (b builder) children(owner *object.Object) []*Node {
	var nodes []*Node
	seen := map[types.UID]bool{}
	// What can't be read has been noted as a blind spot.
	below, _ := b.graph.Below(owner)
	for _, child := range below {
		if seen[child.UID] {
			continue
		}
		seen[child.UID] = true
		n := present(child)
		if claim, claimed := ownership.ClaimBy(owner, b.world.Claims(child)); claimed {
			n.Claim, n.Policies = claim.State, claim.Policies
		}
		edges, _ := b.graph.GoesWith(child)
		for _, edge := range edges {
			if edge.To == (object.Mark{Ref: owner.Ref, UID: owner.UID}) {
				n.relate(edge.Relation)
			}
		}
		if n.relation() != "" {
			nodes = append(nodes, n)
		}
	}
	slices.SortFunc(nodes, func(a, b *Node) int { return a.Object.Compare(b.Object) })
	return nodes
}

func (b builder) owners(child *object.Object) []*Node {
	var nodes []*Node
	nodeOf := func(owner object.Mark) *Node {
		if i := slices.IndexFunc(nodes, func(n *Node) bool { return owner.UID != "" && n.UID == owner.UID }); i >= 0 {
			return nodes[i]
		}
		n := &Node{Object: kube.RefTo(owner.Ref), UID: owner.UID, State: stateUnknown}
		if o, known := b.world.Find(b.ctx, owner.Ref, owner.UID); o != nil {
			n = present(o)
		} else if known {
			n.State = stateMissing
		}
		nodes = append(nodes, n)
		return n
	}
	// A claim has a state, which an edge lacks.
	for _, claim := range b.world.Claims(child) {
		n := nodeOf(object.Mark{Ref: claim.Owner, UID: claim.UID})
		n.Claim, n.Policies = claim.State, claim.Policies
	}
	edges, _ := b.graph.GoesWith(child)
	for _, edge := range edges {
		if edge.Relation == graph.NativeOwner || relationNames[edge.Relation] != "" {
			nodeOf(edge.To).relate(edge.Relation)
		}
	}
	return nodes
}

var relationNames = map[graph.Relation]string{graph.BoundClaim: "volume", graph.PrunedBy: "pruned"}

func (n *Node) relate(relation graph.Relation) {
	n.OwnerReference = n.OwnerReference || relation == graph.NativeOwner
	n.Relation = cmp.Or(n.Relation, relationNames[relation])
}
