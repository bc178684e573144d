package ownership

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"belay.dev/belay/policy/object"
)

// Action is what becomes of a child.
type Action int

// The actions.
const (
	// Stay: the child remains, with the metadata and keys that the decision gives it.
	Stay Action = iota
	// Delete: write the decision's metadata, if it changed, then delete the child.
	Delete
	// Await: the child would be deleted, and its deletion has already begun.
	Await
	// Leave: the child would be deleted, and its namespace's teardown will do that.
	Leave
)

// Circumstances is what a decision depends on beside the cluster.
type Circumstances struct {
	Now time.Time
	// Prune lists the owners whose claims on this child may be pruned now.
	Prune []types.UID
	// PrunedBefore lists the owners for which an earlier object of this name was pruned.
	PrunedBefore []types.UID
	// Asked says that a person asked for this child's deletion, so claims whose
	// owners are confirmed absent end without a grace period.
	Asked bool
	// Postpone names an owner that is let go before the child. Its claim is scheduled, in place of ending now.
	Postpone Postponement
	// Abandon names an owner whose cascade was not approved in time. Its claim is orphaned, in place of ending now.
	Abandon types.UID
}

// Decision says what should happen to one child, and why.
type Decision struct {
	Action Action
	// Want is the child's metadata as it should be; Changed says that it differs.
	Want    *object.Object
	Changed bool
	// Keys lists the keys to remove from a shared child's data and binaryData.
	Keys []string
	// Claims are the child's claims after the decision. If it goes, they are as before it.
	Claims []Claim
	// DeletedOwners lists the owners whose deletion has begun, and whose claims were open until now.
	DeletedOwners []types.UID
	// Deferred lists those of them that must be gone before their claims end.
	Deferred []types.UID
	// Due is when the last of the scheduled claims ends. It is zero if there is none, or while one's owner still exists.
	Due time.Time
	// Cause is the claim whose end takes the child, if it goes.
	Cause Claim
	// PruneCandidates lists the claims that a prune may end.
	PruneCandidates []PruneCandidate
	// Pruned says that a prune or a person's request, not an owner's deletion, ended a claim.
	Pruned bool
	// Spared says that the child outlives a claim that ended, for the Reason given.
	Spared bool
	// Held says that the child's finalizer waits for its owner's other finalizers.
	Held   bool
	Reason string
	// Problems lists what can't be read or evaluated, and Policies the policies that it concerns.
	Problems []string
	Policies []string

	// FirstUnder names the policies with order: First by which the child goes before every wave.
	FirstUnder []string
}

// First says that the child goes before every wave.
func (d Decision) First() bool { return len(d.FirstUnder) > 0 }

// SameWrite says whether two decisions about one child would be carried out alike.
func (d Decision) SameWrite(other Decision) bool {
	sameCause := d.Pruned == other.Pruned && d.First() == other.First() && slices.Equal(d.Policies, other.Policies)
	return sameCause && d.Action == other.Action && object.SameMetadata(d.Want, other.Want) && slices.Equal(d.Keys, other.Keys)
}
