package policy

import "belay.dev/belay/policy/internal/matchconditions"

// Guard names what an update changes that takes the right to delete the object:
// a mark, keep, a label that a policy selects children by, or the binding. It is
// empty if the update changes none of them, or no enforcing policy cares.
func (s *Set) Guard(old, child *Object, c Cluster) string { return s.ownership.Guard(old, child, c) }

// GuardCondition is true for an update that [Set.Guard] may refuse, by someone who may not delete the object.
func (s *Set) GuardCondition() string { return matchconditions.Guard(s.ownership.Enforced()) }

// StampCondition is true for a write that gives an object a mark or a stamp, or changes either.
func (s *Set) StampCondition() string { return matchconditions.Stamp(s.ownership.Enforced()) }

// OrphanCondition is true for the collector's removal of the orphan finalizer from an object that outlasts it.
func (s *Set) OrphanCondition() string { return matchconditions.Orphan() }
