package policy

import (
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"belay.dev/belay/policy/internal/ownership"
	"belay.dev/belay/policy/v1alpha1"
)

// What becomes of children.
type (
	// Circumstances is what a decision depends on beside the cluster.
	Circumstances = ownership.Circumstances
	// Decision says what should happen to one child, and why.
	Decision = ownership.Decision
	// Action is what becomes of a child.
	Action = ownership.Action
	// Cascade is where the deletion of one owner stands.
	Cascade = ownership.Cascade
	// Step is one child's part in a cascade.
	Step = ownership.Step
	// Lapse is a prune candidate: a claim that a prune may end.
	Lapse = ownership.PruneCandidate
	// Postponement asks that a cascade's remaining children be scheduled, since their owner is let go before them.
	Postponement = ownership.Postponement
	// Prune is a prune candidate that is due, or will be within LapseDelay.
	Prune = ownership.Prune
	// Brake says whether a policy's deletions must wait for approval. It is empty if they may go.
	Brake = ownership.Brake
)

// The actions.
const (
	// Stay: the child remains, with the metadata and keys that the decision gives it.
	Stay = ownership.Stay
	// Delete: write the decision's metadata, if it changed, then delete the child.
	Delete = ownership.Delete
	// Await: the child would be deleted, and its deletion has already begun.
	Await = ownership.Await
	// Leave: the child would be deleted, and its namespace's teardown will do that.
	Leave = ownership.Leave
)

// PendingOwners stands in for an owner's UID in the prune of a child whose owners were never seen.
const PendingOwners = ownership.PendingOwners

// LapseDelay is how long keepWhile must have been false before a prune is due.
const LapseDelay = ownership.PruneDelay

// The waves of a cascade, in order.
const (
	// WaveFirst has the children of policies with order: First.
	WaveFirst = ownership.WaveFirst
	// WaveOrdinary has every kind that no other wave has.
	WaveOrdinary = ownership.WaveOrdinary
	// WaveContainers has Namespaces and CRDs.
	WaveContainers = ownership.WaveContainers
	// WaveAccess has RBAC and ServiceAccounts.
	WaveAccess = ownership.WaveAccess
)

// Decide says what happens to a child. An error means that some question went
// unanswered and Decide should be asked again; the decision is safe even so.
func (s *Set) Decide(child *Object, c Cluster, when Circumstances) (Decision, error) {
	return s.ownership.Decide(child, c, when)
}

// Cascade orders the decisions about the children of an owner whose deletion has
// begun. Objects that turn out not to be its children are passed over.
func (s *Set) Cascade(owner *Object, children []*Object, c Cluster, now time.Time) Cascade {
	return s.CascadeBy(func(child *Object) (Decision, error) { return s.Decide(child, c, Circumstances{Now: now}) }, owner, children, c, now)
}

// CascadeBy is [Set.Cascade] for a caller that has the decisions about some children at hand.
func (s *Set) CascadeBy(decide func(child *Object) (Decision, error), owner *Object, children []*Object, c Cluster, now time.Time) Cascade {
	return s.ownership.Cascade(owner, children, c, now, decide, func(namespace *Object) bool { return s.Teardown(namespace).Holding() })
}

// Wave gives the place of a kind in the order of deletion: ordinary objects (0),
// then Namespaces and CRDs (1), then RBAC and ServiceAccounts (2).
func Wave(kind schema.GroupKind) int { return ownership.Wave(kind) }

// CascadeTimeout is how long the cascade of an owner of that kind may wait, if its children are under the named policies.
func (s *Set) CascadeTimeout(owner schema.GroupKind, policies []string) time.Duration {
	return s.ownership.Timeout(owner, policies)
}

// WithCascadeStart returns the owner with the record of when its cascade's wait began, or given a zero time, without one.
func WithCascadeStart(owner *Object, start time.Time) *Object {
	return ownership.WithCascadeStart(owner, start)
}

// CascadeBrake says whether the cascades of some owners, which delete so many children under a policy,
// must wait for approval. Recent counts the children of cascades that were let through just before.
func CascadeBrake(p *Ownership, owners []Mark, children, recent int) Brake {
	return ownership.CascadeBrake(p, owners, children, recent)
}

// RecordPrunes adds prunes to the counts by minute, and drops the counts that are over an hour old.
func RecordPrunes(recent []v1alpha1.PruneCount, count int, now time.Time) []v1alpha1.PruneCount {
	return ownership.RecordPrunes(recent, count, now)
}
