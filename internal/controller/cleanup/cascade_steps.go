package cleanup

import (
	"fmt"
	"slices"
	"strings"

	"belay.dev/belay/policy/ownership"
)

// chooseSteps picks the children to write now, and the circumstances under which each is decided again.
func (l *look) chooseSteps() ([]ownership.Step, ownership.Circumstances) {
	var steps []ownership.Step
	switch l.cascade.progress.State {
	case ownership.CascadeAbandoned:
		untried := l.untriedSteps()
		// Children under order: First that no limit holds back are deleted. Only then are the others orphaned.
		steps = only(untried, l.deletesDespiteLimits)
		if len(without(steps, l.backsOffFrom)) == 0 {
			return without(untried, l.deletesDespiteLimits), ownership.Circumstances{Abandon: l.owner.UID}
		}
	case ownership.CascadeTimedOut:
		steps = without(l.untriedSteps(), l.braked)
		if l.cascade.tally.timeoutReported {
			// Every child has had its last try for the owner's sake.
			steps = without(steps, l.waitsForRetry)
		}
		// The waves still go one after another, but none waits for the one before it to be gone.
		steps = earliestWave(steps)
	default:
		steps = without(without(l.plan.Now, l.braked), l.waitsForRetry)
		if l.listingProblem != nil {
			// Children that can't be listed may still need what the later waves remove.
			steps = without(steps, inLaterWave)
		}
	}
	return append(without(steps, l.backsOffFrom), only(l.plan.Deferred, l.needsRecord)...), ownership.Circumstances{}
}

// untriedSteps lists the steps of all waves that have not had their last try since the timeout.
func (l *look) untriedSteps() []ownership.Step {
	return without(slices.Concat(l.plan.Now, l.plan.Later), l.triedOrChanged)
}

func (l *look) triedOrChanged(step ownership.Step) bool {
	return l.cascade.triedSinceTimeout.Has(step.Child.UID) || l.ctrl.inv.Outdated(step.Child)
}

// needsRecord says that a child which goes after the owner doesn't have that in its binding yet.
func (l *look) needsRecord(step ownership.Step) bool {
	return step.Decision.Changed && !step.Child.Terminating() && !l.triedOrChanged(step)
}

// braked says whether a cascadeLimit keeps a step from being taken now.
func (l *look) braked(step ownership.Step) bool {
	allowed := l.permit == ownership.PermitGranted && l.cascade.progress.State != ownership.CascadeAbandoned
	if allowed || !deletes(step) {
		return false
	}
	if !step.Decision.First() {
		return true
	}
	// A child under order: First answers to the limits of those policies alone, so that no other policy delays the end of access.
	return slices.ContainsFunc(step.Decision.FirstUnder, func(name string) bool {
		if l.permit == ownership.PermitSettling {
			return hasCascadeLimit(l.view.Set.Ownership.Policy(name))
		}
		return slices.Contains(l.cascade.pausedBy, name)
	})
}

func (l *look) deletesDespiteLimits(step ownership.Step) bool {
	return deletes(step) && !l.braked(step)
}

func (l *look) waitsForRetry(step ownership.Step) bool {
	return l.cascade.retries.wait(step.Child, l.now) > 0
}

// retryIfProtectionChanged ends the back-off when a ProtectionPolicy was edited or deleted, since that may have freed the children.
func (l *look) retryIfProtectionChanged() {
	var versions strings.Builder
	for _, p := range l.view.Set.Protection.Policies {
		fmt.Fprintln(&versions, p.UID, p.Generation)
	}
	if l.cascade.protectionSeen != versions.String() {
		l.cascade.protectionSeen = versions.String()
		clear(l.cascade.retries)
	}
}

func deletes(step ownership.Step) bool { return step.Decision.Action == ownership.Delete }

// inLaterWave says that a step comes after the ordinary children.
func inLaterWave(step ownership.Step) bool { return step.Wave > ownership.WaveOrdinary }

// earliestWave drops the steps of later waves than the first step's.
func earliestWave(steps []ownership.Step) []ownership.Step {
	return only(steps, func(step ownership.Step) bool { return step.Wave <= steps[0].Wave })
}

func without(steps []ownership.Step, unwanted func(ownership.Step) bool) []ownership.Step {
	return slices.DeleteFunc(slices.Clone(steps), unwanted)
}

func only(steps []ownership.Step, wanted func(ownership.Step) bool) []ownership.Step {
	return without(steps, func(step ownership.Step) bool { return !wanted(step) })
}
