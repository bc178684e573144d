package graph

import (
	"cmp"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"belay.dev/belay/policy/object"
)

// Relation is the way in which an object goes with another.
type Relation int

// The relations.
const (
	// Asked is that of an object that a deletion names. It goes with no other.
	Asked Relation = iota
	// InNamespace: the namespace controller deletes it with its Namespace.
	InNamespace
	// OfDefinition: the API server deletes it with its CRD.
	OfDefinition
	// BelayOwner: Belay deletes it once its last claim has ended.
	BelayOwner
	// NativeOwner: the garbage collector deletes it once all its owners have gone.
	NativeOwner
	// BoundClaim: it is a volume with reclaim policy Delete, and is destroyed once its claim has gone.
	BoundClaim
	// PrunedBy: the finalizer of a Flux or Argo CD object deletes it.
	PrunedBy
)

// Edge leads from an object to one whose deletion may take it along. That one may have gone.
type Edge struct {
	Relation Relation
	To       object.Mark
}

// GoesWith lists an object's edges. With an error it lists those that are known.
func (g *Graph) GoesWith(o *object.Object) ([]Edge, error) {
	edges := g.containers(o)
	for _, mark := range g.Ownership.Marks(o) {
		// A mark may lack the owner's name or its UID.
		if owner := g.World.Cached(mark); owner != nil {
			mark = markOf(owner)
		}
		if edge := (Edge{BelayOwner, mark}); !slices.Contains(edges, edge) {
			edges = append(edges, edge)
		}
	}
	for _, reference := range o.OwnerReferences {
		edges = append(edges, Edge{NativeOwner, g.NativeOwner(o, reference)})
	}
	claim, err := g.destroyingClaim(o)
	if claim.Name != "" {
		edges = append(edges, Edge{BoundClaim, claim})
	}
	managers, failed := g.managers(o)
	err = cmp.Or(err, failed)
	for _, manager := range managers {
		prunes, failed := g.prunes(manager, o)
		err = cmp.Or(err, failed)
		if prunes {
			edges = append(edges, Edge{PrunedBy, markOf(manager)})
		}
	}
	return edges, err
}

// Above visits the edges of an object and of all that it goes with, at any depth, where they lead to an object that exists.
// It passes over the objects in visited, and adds to them.
func (g *Graph) Above(o *object.Object, visited map[types.UID]bool, visit func(from *object.Object, edge Edge)) error {
	if visited[o.UID] {
		return nil
	}
	visited[o.UID] = true
	edges, err := g.GoesWith(o)
	for _, edge := range edges {
		if !g.located(edge.To.Ref) {
			continue
		}
		next, failed := g.Find(edge.To)
		if next != nil {
			visit(o, edge)
			failed = g.Above(next, visited, visit)
		}
		err = cmp.Or(err, failed)
	}
	return err
}

// Lists returns the objects that an object's own body lists as going with it: a claim's volume, and what a
// Kustomization or an Application manages. An [Index] needs it, since those carry no ownerReference.
func (g *Graph) Lists(o *object.Object) (listed []*object.Object, err error) {
	if o.Kind != object.KindClaim && !MayPrune(o) {
		return nil, nil
	}
	spec, err := g.Spec(o)
	refs := slices.SortedFunc(maps.Keys(spec.Inventory), compareRefs)
	if spec.Volume != "" {
		refs = append(refs, object.Ref{Kind: object.KindVolume, Name: spec.Volume})
	}
	for _, ref := range refs {
		found, failed := g.Find(object.Mark{Ref: ref})
		err = cmp.Or(err, failed)
		if found != nil {
			listed = append(listed, found)
		}
	}
	return listed, err
}

func (g *Graph) containers(o *object.Object) (edges []Edge) {
	if o.Namespace != "" {
		edges = append(edges, Edge{InNamespace, object.Mark{Ref: object.NamespaceRef(o.Namespace)}})
	}
	if !builtIn(o.Kind) {
		edges = append(edges, Edge{OfDefinition, object.Mark{Ref: object.DefinitionOf(g.Kinds, o.Kind)}})
	}
	return edges
}

// destroyingClaim names the claim whose deletion destroys a volume. It is empty for any other object.
func (g *Graph) destroyingClaim(o *object.Object) (object.Mark, error) {
	if o.Kind != object.KindVolume {
		return object.Mark{}, nil
	}
	spec, err := g.Spec(o)
	if !spec.LosesDataWithClaim() {
		return object.Mark{}, err
	}
	return spec.Claim, nil
}

// located says whether a name is enough to read an object by. The garbage collector never
// collects an object that has an owner which isn't, such as a namespaced owner of a cluster-scoped object.
func (g *Graph) located(ref object.Ref) bool {
	served, known := g.Kinds[ref.Kind]
	return known && ref.Name != "" && served.Namespaced == (ref.Namespace != "")
}

func markOf(o *object.Object) object.Mark { return object.Mark{Ref: o.Ref, UID: o.UID} }

func compareRefs(a, b object.Ref) int {
	return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Kind.Kind, b.Kind.Kind), cmp.Compare(a.Kind.Group, b.Kind.Group), cmp.Compare(a.Name, b.Name))
}
