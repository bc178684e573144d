package ownership

import (
	"cmp"
	"time"
)

// CascadeState says where the deletion of one owner stands.
type CascadeState string

// The states of a cascade. [CascadeProgress.Next] says how it moves between them.
const (
	// CascadeWaitingForOwner: nothing is due until the owner's other finalizers have cleared. That wait has no timeout.
	CascadeWaitingForOwner CascadeState = "waiting for the owner"
	// CascadeSettling: a cascadeLimit applies, and other owners may be about to count against it too.
	CascadeSettling CascadeState = "settling"
	// CascadePaused: it passes a cascadeLimit, and waits for approval.
	CascadePaused CascadeState = "paused"
	// CascadeRunning: Belay is deleting children, or waiting for them to go.
	CascadeRunning CascadeState = "running"
	// CascadeFinished: no child keeps the owner. A new child makes it run again.
	CascadeFinished CascadeState = "finished"
	// CascadeTimedOut: the remaining deletes are sent without waiting between waves, and the owner is let go.
	CascadeTimedOut CascadeState = "timed out"
	// CascadeAbandoned: it timed out without approval, so the children become orphans and the owner is let go.
	CascadeAbandoned CascadeState = "abandoned"
)

// Overdue says that the timeout has passed. A cascade never leaves these states for the others.
func (s CascadeState) Overdue() bool { return s == CascadeTimedOut || s == CascadeAbandoned }

// Permit is what the policies' cascadeLimits say of a cascade.
type Permit int

// The permits.
const (
	// PermitGranted: no limit applies, or the cascade is within them all, or it was approved.
	PermitGranted Permit = iota
	// PermitSettling: the cascade has not been weighed yet.
	PermitSettling
	// PermitPaused: the cascade needs approval.
	PermitPaused
)

// CascadeFindings are what one look at a cascade has found.
type CascadeFindings struct {
	Plan   Cascade
	Permit Permit
	// OwnerFinalizing says that the owner still exists, and has finalizers other than Belay's.
	OwnerFinalizing bool
	// Unsure says that the plan may lack something: a kind of children can't be listed, or the last look failed.
	Unsure  bool
	Timeout time.Duration
	Now     time.Time
}

// CascadeProgress is a cascade's state and its one clock. The zero value is that of a cascade that was never looked at.
type CascadeProgress struct {
	State CascadeState
	// Since is when the wait that counts against the timeout began. It is zero while there is no such wait.
	Since time.Time
}

// Next returns the progress after a look. No new child restarts the clock, and nor does a new
// leader, which takes the start from the record in the plan.
func (p CascadeProgress) Next(found CascadeFindings) CascadeProgress {
	var since time.Time
	if found.clockRuns() {
		since = cmp.Or(p.Since, found.Plan.Started, found.Now)
	}
	timeIsUp := !since.IsZero() && found.Now.Sub(since) >= found.Timeout
	return CascadeProgress{State: nextState(p.State, found, timeIsUp), Since: since}
}

func nextState(was CascadeState, found CascadeFindings, timeIsUp bool) CascadeState {
	overdue := timeIsUp || was.Overdue()
	switch {
	case was == CascadeAbandoned:
		return CascadeAbandoned
	case found.Permit == PermitSettling && !was.Overdue():
		// Whether the timeout deletes the children or orphans them depends on the weighing, so it waits for that.
		return CascadeSettling
	case overdue && found.Permit == PermitPaused:
		return CascadeAbandoned
	case overdue:
		return CascadeTimedOut
	case found.Permit == PermitPaused:
		return CascadePaused
	case found.finished():
		return CascadeFinished
	case found.clockRuns():
		return CascadeRunning
	}
	return CascadeWaitingForOwner
}

func (f CascadeFindings) finished() bool { return f.Plan.Done() && !f.Unsure }

// clockRuns says whether Belay is what keeps the owner or its children waiting.
func (f CascadeFindings) clockRuns() bool {
	switch {
	case f.Permit == PermitPaused, !f.Plan.Deadline.IsZero():
		return true
	case f.finished():
		return false
	}
	return !f.OwnerFinalizing || len(f.Plan.Now) > 0
}
