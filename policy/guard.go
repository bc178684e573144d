package policy

import (
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"belay.dev/belay/policy/internal/matchconditions"
	"belay.dev/belay/policy/internal/ownership"
)

// Index finds objects among those that are cached.
type Index = ownership.Index

// GuardedChange is a change to one object that decides whether Belay deletes others.
type GuardedChange = ownership.GuardedChange

// Guard names what an update changes that decides whether Belay deletes the object itself: a mark,
// keep, the binding, or a label, annotation or reference that a policy's selectors or expressions
// read. It is empty if the update changes none of them, or no enforcing policy cares.
func (s *Set) Guard(old, child *Object, c Cluster) string { return s.ownership.Guard(old, child, c) }

// GuardUnselected names a mark that an update changes under a policy that would
// select the child, if only the child's namespace had other labels.
func (s *Set) GuardUnselected(old, child *Object, c Cluster) string {
	return s.ownership.GuardUnselected(old, child, c)
}

// GuardOthers lists what an update changes that decides whether Belay deletes other objects:
// the children of an owner, those in a namespace, and those to which the object is related.
func (s *Set) GuardOthers(old, updated *Object, c Cluster, index Index, now time.Time) []GuardedChange {
	return s.ownership.GuardOthers(old, updated, c, index, now)
}

// GuardedKinds lists the kinds that [Set.GuardCondition] is for, and those that [Set.ComputedGuardCondition] is for.
func (s *Set) GuardedKinds() (all, computed []schema.GroupKind) {
	for _, k := range s.ownership.Guarded() {
		if all = append(all, k.Kind); k.AsChild.Computed || k.Others.Computed {
			computed = append(computed, k.Kind)
		}
	}
	return all, computed
}

// GuardCondition is true for an update of something that decisions read by name, by someone who may not delete the object.
func (s *Set) GuardCondition() string { return matchconditions.Guard(s.ownership.Guarded()) }

// ComputedGuardCondition is true for an update of any key of an object whose keys an expression computes, by someone who may not delete it.
func (s *Set) ComputedGuardCondition() string {
	return matchconditions.ComputedGuard(s.ownership.Guarded())
}

// StampCondition is true for a write that gives an object a mark or a stamp, or changes either.
func (s *Set) StampCondition() string { return matchconditions.Stamp(s.ownership.Enforced()) }

// OrphanCondition is true for the collector's removal of the orphan finalizer from an object that outlasts it.
func (s *Set) OrphanCondition() string { return matchconditions.Orphan() }
