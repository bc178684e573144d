package policy

import (
	"time"

	"belay.dev/belay/policy/object"
	"belay.dev/belay/policy/ownership"
)

// Cascade orders the decisions about the children of an owner whose deletion has
// begun. Objects that turn out not to be its children are passed over.
func (s *Set) Cascade(owner *object.Object, children []*object.Object, c object.Cluster, now time.Time) ownership.Cascade {
	decide := func(child *object.Object) (ownership.Decision, error) {
		return s.Ownership.Decide(child, c, ownership.Circumstances{Now: now})
	}
	return s.CascadeBy(decide, owner, children, c, now)
}

// CascadeBy is [Set.Cascade] for a caller that has the decisions about some children at hand.
func (s *Set) CascadeBy(decide func(child *object.Object) (ownership.Decision, error), owner *object.Object, children []*object.Object, c object.Cluster, now time.Time) ownership.Cascade {
	held := func(namespace *object.Object) bool { return s.Teardown.ForNamespace(namespace).Holding() }
	return s.Ownership.Cascade(owner, children, c, now, decide, held)
}
