// Package tree shows an object's owners and children.
package tree

import (
	"context"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"belay.dev/belay/internal/cli/graph"
	"belay.dev/belay/internal/deferral"
	"belay.dev/belay/internal/kube"
	"belay.dev/belay/policy"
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
	// Due is when Belay deletes the object, if its owner has gone or its Helm release has been uninstalled.
	Due time.Time `json:"due,omitzero"`
	// ProtectedBy names a ProtectionPolicy that would refuse the deletion of the tree's root.
	ProtectedBy string `json:"protectedBy,omitempty"`
	// Finalizers are those that a terminating object waits for.
	Finalizers []string `json:"finalizers,omitempty"`

	// Claim is the state of Belay's claim, if there is one, under Policies.
	Claim    policy.State `json:"claim,omitempty"`
	Policies []string     `json:"policies,omitempty"`
	// OwnerReference says that one of the two names the other in an ownerReference.
	OwnerReference bool `json:"ownerReference,omitempty"`

	// Repeated says that the object has appeared before, with its relatives.
	Repeated bool    `json:"repeated,omitempty"`
	Owners   []*Node `json:"owners,omitempty"`
	Children []*Node `json:"children,omitempty"`

	object *policy.Object
}

// Build follows claims and ownerReferences in both directions from one object.
func Build(ctx context.Context, c *kube.Reader, o *kube.Object) (*Tree, error) {
	g, err := graph.Load(ctx, c, nil)
	if err != nil {
		return nil, err
	}
	root := present(&o.Object)
	expand(root, map[types.UID]bool{}, func(n *Node) []*Node { n.Children = children(ctx, g, n.object); return n.Children })
	expand(root, map[types.UID]bool{}, func(n *Node) []*Node { n.Owners = owners(ctx, g, n.object); return n.Owners })
	annotate(root, g, graph.Deferred(ctx, c))
	if r, refused := g.Refusal(root.object); refused {
		root.ProtectedBy = r.Policy
	}
	return &Tree{Node: root, BlindSpots: c.BlindSpots()}, nil
}

// annotate says when each object that is about to go does so.
func annotate(n *Node, g *graph.Graph, records []deferral.Record) {
	if r := deferral.Of(records, n.UID); r != nil && r.Status.Deadline != nil {
		n.Due = r.Status.Deadline.UTC()
	} else if n.object != nil && policy.HasOwnStamps(n.object) {
		n.Due = g.Due(n.object)
	}
	for _, relative := range slices.Concat(n.Owners, n.Children) {
		annotate(relative, g, records)
	}
}

func expand(n *Node, seen map[types.UID]bool, relatives func(*Node) []*Node) {
	if n.object == nil {
		return
	}
	if n.Repeated = seen[n.UID]; n.Repeated {
		return
	}
	seen[n.UID] = true
	for _, relative := range relatives(n) {
		expand(relative, seen, relatives)
	}
}

func present(o *policy.Object) *Node {
	n := &Node{Object: kube.RefTo(o.Ref), UID: o.UID, State: stateLive, Keep: o.Kept(), object: o}
	if o.Terminating() {
		n.State, n.Finalizers = stateTerminating, o.Finalizers
	}
	return n
}

func children(ctx context.Context, g *graph.Graph, owner *policy.Object) []*Node {
	var nodes []*Node
	byUID := map[types.UID]*Node{}
	nodeOf := func(o *policy.Object) *Node {
		if byUID[o.UID] == nil {
			byUID[o.UID] = present(o)
			nodes = append(nodes, byUID[o.UID])
		}
		return byUID[o.UID]
	}
	for _, child := range g.Claimants(ctx, owner) {
		if claim, claimed := graph.ClaimBy(owner, g.Claims(child)); claimed {
			n := nodeOf(child)
			n.Claim, n.Policies = claim.State, claim.Policies
		}
	}
	for _, dependent := range g.Dependents(ctx, owner) {
		nodeOf(dependent).OwnerReference = true
	}
	slices.SortFunc(nodes, func(a, b *Node) int { return a.Object.Compare(b.Object) })
	return nodes
}

func owners(ctx context.Context, g *graph.Graph, child *policy.Object) []*Node {
	var nodes []*Node
	nodeOf := func(ref policy.Ref, uid types.UID) *Node {
		if i := slices.IndexFunc(nodes, func(n *Node) bool { return uid != "" && n.UID == uid }); i >= 0 {
			return nodes[i]
		}
		n := &Node{Object: kube.RefTo(ref), UID: uid, State: stateUnknown}
		if o, known := g.Find(ctx, ref, uid); o != nil {
			n = present(o)
		} else if known {
			n.State = stateMissing
		}
		nodes = append(nodes, n)
		return n
	}
	for _, claim := range g.Claims(child) {
		n := nodeOf(claim.Owner, claim.UID)
		n.Claim, n.Policies = claim.State, claim.Policies
	}
	for _, reference := range child.OwnerReferences {
		nodeOf(g.Referent(child, reference), reference.UID).OwnerReference = true
	}
	return nodes
}
