package ownership

import (
	"k8s.io/apimachinery/pkg/types"

	"belay.dev/belay/policy/object"
	"belay.dev/belay/policy/v1alpha1"
)

// waitingFor lists the objects whose deletion waits for this one's: its namespace, its CRD and its owners, and theirs.
func (s *Set) waitingFor(o *object.Object, c object.Cluster) map[types.UID]bool {
	waiting, containers := map[types.UID]bool{}, map[object.Ref]bool{}
	queue := []*object.Object{o}
	visit := func(next *object.Object) {
		if next.Terminating() && next.UID != o.UID && !waiting[next.UID] {
			waiting[next.UID], queue = true, append(queue, next)
		}
	}
	for ; len(queue) > 0; queue = queue[1:] {
		// The links of a chain mostly share their namespace and their CRD.
		if place := (object.Ref{Kind: queue[0].Kind, Namespace: queue[0].Namespace}); !containers[place] {
			containers[place] = true
			visit(c.Cached(object.Mark{Ref: object.NamespaceRef(place.Namespace)}))
			visit(c.Cached(object.Mark{Ref: object.DefinitionOf(s.kinds, place.Kind)}))
		}
		for owner := range s.boundOwners(queue[0], c) {
			visit(owner)
		}
	}
	return waiting
}

// mayLeadBack is false if none of the steps' children is among those of waitingFor. It looks down from the
// children, where few deletions have begun yet. Looking up would have each link of a chain walk all those before it.
func (s *Set) mayLeadBack(steps []Step, owner *object.Object, index Index) bool {
	var queue []*object.Object
	for _, step := range steps {
		queue = append(queue, step.Child)
	}
	for seen := map[types.UID]bool{}; len(queue) > 0; queue = queue[1:] {
		o := queue[0]
		if !o.Terminating() || seen[o.UID] {
			continue
		}
		if _, owns := owner.Labels[v1alpha1.LabelOwnerPrefix+string(o.UID)]; owns || object.IsContainer(o.Kind) {
			return true
		}
		if seen[o.UID] = true; len(s.byOwner[o.Kind]) > 0 {
			queue = append(queue, index.Children(o)...)
		}
	}
	return false
}
