package ownership

// State is the state of a claim.
type State string

// The states of a claim. The transitions table says how a claim moves between them.
const (
	// Pending: the owner has not been seen. Every claim begins here.
	Pending State = "pending"
	// Bound: tied by UID to an owner that Belay has seen.
	Bound State = "bound"
	// Scheduled: the owner's deletion is confirmed, and the child goes after the owner has.
	Scheduled State = "scheduled"
	// Contested: the child was created again after a prune.
	Contested State = "contested"
	// Pruned: keepWhile turned false, and something else kept the child.
	Pruned State = "pruned"
	// Ended: the owner was deleted, and something else kept the child.
	Ended State = "ended"
	// Orphaned: the owner went, and Belay doesn't know that the child was meant to go too.
	Orphaned State = "orphaned"
	// Kept: the owner was deleted, and asked that its children stay.
	Kept State = "kept"
	// Copied: the claim arrived inside another object's binding.
	Copied State = "copied"
)

// event is a finding that moves a claim. The manual's table of claim states uses the same words.
type event string

const (
	// ownerFound: an owner that the mark names exists, and wants the child.
	ownerFound event = "owner found"
	// foundInCopy: the mark came with another object's binding.
	foundInCopy event = "found in a copy"
	// postponed: the owner's deletion is confirmed, but the child goes after the owner.
	postponed event = "postponed"
	// outlived: the owner was deleted or an orphan was pruned, but something else keeps the child.
	outlived event = "outlived"
	// askedToStay: the owner was deleted with --cascade=orphan, or keepIf is true.
	askedToStay event = "asked to stay"
	// ownerLost: the owner vanished unseen or with its CRD, or its cascade was never approved.
	ownerLost event = "owner lost"
	// unwanted: keepWhile is false, but something else keeps the child.
	unwanted event = "unwanted"
	// recreated: an earlier object of this name was pruned, and keepWhile is still false.
	recreated event = "re-created"
	// restored: the child was created after its owner had gone, with stamps from a backup.
	restored event = "restored"
)

// transitions is a claim's whole life. A claim whose child is deleted just ceases, and so does
// one whose mark is removed. Nothing else leads out of Kept and Copied.
var transitions = map[State]map[event]State{
	Pending:   {ownerFound: Bound, foundInCopy: Copied},
	Bound:     {ownerFound: Bound, postponed: Scheduled, outlived: Ended, askedToStay: Kept, ownerLost: Orphaned, unwanted: Pruned, recreated: Contested, restored: Pending},
	Scheduled: {ownerFound: Bound, outlived: Ended, askedToStay: Kept, ownerLost: Orphaned, restored: Pending},
	Contested: {ownerFound: Bound, postponed: Scheduled, outlived: Ended, askedToStay: Kept, ownerLost: Orphaned, unwanted: Pruned, restored: Pending},
	Pruned:    {ownerFound: Bound, outlived: Ended, askedToStay: Kept, ownerLost: Orphaned, restored: Pending},
	Ended:     {ownerFound: Bound, outlived: Ended, askedToStay: Kept},
	Orphaned:  {ownerFound: Bound, outlived: Ended, askedToStay: Kept, ownerLost: Orphaned},
	Kept:      {},
	Copied:    {},
}

// Binds says whether a claim in this state gives the child labels and the owner a finalizer.
func (s State) Binds() bool { return s == Bound || s == Contested || s == Scheduled }

// permanent says that the state keeps its child for as long as the mark is there. It can't
// be worked out again from the cluster, so it must outlast any change to the policies.
func (s State) permanent() bool { return s == Kept || s == Copied }

// over says that a claim in this state no longer keeps its child.
func (s State) over() bool { return s == Ended || s == Pruned }
