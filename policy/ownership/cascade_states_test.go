package ownership

import (
	"testing"
	"time"

	. "github.com/onsi/gomega"
)

func TestACascadeMovesBetweenItsStates(t *testing.T) {
	now := time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)
	lately, longAgo, stopped := now.Add(-time.Hour+time.Second), now.Add(-time.Hour), time.Time{}
	due, undecided := Cascade{Now: make([]Step, 1)}, Cascade{Undecided: make([]Step, 1)}
	awaited := Cascade{Awaited: make([]Step, 1), Deadline: now.Add(time.Hour)}
	type (
		progress = CascadeProgress
		found    = CascadeFindings
	)
	for name, c := range map[string]struct {
		was   progress
		found found
		want  progress
	}{
		"no children":                           {progress{}, found{}, progress{CascadeFinished, stopped}},
		"only children that go after the owner": {progress{}, found{Plan: Cascade{Deferred: make([]Step, 1)}}, progress{CascadeFinished, stopped}},
		"children are due":                      {progress{}, found{Plan: due}, progress{CascadeRunning, now}},
		"children may be unknown":               {progress{}, found{Unsure: true}, progress{CascadeRunning, now}},
		"the last child has gone":               {progress{CascadeRunning, longAgo}, found{}, progress{CascadeFinished, stopped}},
		"a child comes after the last":          {progress{CascadeFinished, stopped}, found{Plan: due}, progress{CascadeRunning, now}},

		"the owner is finalizing":                  {progress{}, found{Plan: undecided, OwnerFinalizing: true}, progress{CascadeWaitingForOwner, stopped}},
		"the owner is finalizing, and Belay blind": {progress{}, found{Unsure: true, OwnerFinalizing: true}, progress{CascadeWaitingForOwner, stopped}},
		"children are due before the owner is":     {progress{}, found{Plan: due, OwnerFinalizing: true}, progress{CascadeRunning, now}},
		"children are going before the owner is":   {progress{}, found{Plan: awaited, OwnerFinalizing: true}, progress{CascadeRunning, now}},
		"those children have gone":                 {progress{CascadeRunning, longAgo}, found{Plan: undecided, OwnerFinalizing: true}, progress{CascadeWaitingForOwner, stopped}},
		"the owner has finalized":                  {progress{CascadeWaitingForOwner, stopped}, found{Plan: due}, progress{CascadeRunning, now}},

		"a new child keeps the clock":  {progress{CascadeRunning, lately}, found{Plan: due}, progress{CascadeRunning, lately}},
		"a new leader keeps the clock": {progress{}, found{Plan: Cascade{Now: due.Now, Started: lately}}, progress{CascadeRunning, lately}},
		"a new leader comes too late":  {progress{}, found{Plan: Cascade{Now: due.Now, Started: longAgo}}, progress{CascadeTimedOut, longAgo}},
		"the timeout passes":           {progress{CascadeRunning, longAgo}, found{Plan: awaited}, progress{CascadeTimedOut, longAgo}},
		"a timeout is not taken back":  {progress{CascadeTimedOut, longAgo}, found{}, progress{CascadeTimedOut, stopped}},

		"a limit applies":                 {progress{}, found{Plan: due, Permit: PermitSettling}, progress{CascadeSettling, now}},
		"it is within the limit":          {progress{CascadeSettling, lately}, found{Plan: due}, progress{CascadeRunning, lately}},
		"it passes the limit":             {progress{CascadeSettling, lately}, found{Plan: due, Permit: PermitPaused}, progress{CascadePaused, lately}},
		"a pause is always timed":         {progress{}, found{Plan: undecided, Permit: PermitPaused, OwnerFinalizing: true}, progress{CascadePaused, now}},
		"it is approved":                  {progress{CascadePaused, lately}, found{Plan: due}, progress{CascadeRunning, lately}},
		"the timeout waits for the limit": {progress{CascadeSettling, longAgo}, found{Plan: due, Permit: PermitSettling}, progress{CascadeSettling, longAgo}},
		"it is never approved":            {progress{CascadePaused, longAgo}, found{Plan: due, Permit: PermitPaused}, progress{CascadeAbandoned, longAgo}},
		"late children are weighed":       {progress{CascadeTimedOut, longAgo}, found{Plan: due, Permit: PermitSettling}, progress{CascadeTimedOut, longAgo}},
		"late children pass the limit":    {progress{CascadeTimedOut, stopped}, found{Plan: due, Permit: PermitPaused}, progress{CascadeAbandoned, now}},
		"an approval comes too late":      {progress{CascadeAbandoned, longAgo}, found{Plan: due}, progress{CascadeAbandoned, longAgo}},
	} {
		t.Run(name, func(t *testing.T) {
			c.found.Timeout, c.found.Now = time.Hour, now
			NewWithT(t).Expect(c.was.Next(c.found)).To(Equal(c.want))
		})
	}
}
