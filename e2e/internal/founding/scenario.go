// Package founding plays the faults that Belay was built to cure. The
// demo and the tests share it. A scenario takes the same steps without Belay
// and with it, but for applying a policy, and fails unless the cluster shows the outcome stated for that run.
package founding

import (
	"context"
	"errors"
	"slices"

	"belay.dev/belay/e2e/internal/cluster"
)

// Scenario is one fault.
type Scenario struct {
	// Letter and Name identify it, and Title and Story introduce it to a reader.
	Letter, Name, Title, Story string
	// LocalDisks says that it reads volumes' files, and so needs a control plane on this machine.
	LocalDisks bool

	play func(*stage)
}

// Scenarios lists them in order.
var Scenarios = []Scenario{dispatchedSecrets, sharedConfigMap, secretDeletedTwice, lockedOutOperator, lostQuota, uninstalledOperator, deletedNamespace, strandedObjects}

// Narrator is told what happens.
type Narrator interface {
	// Did reports a step.
	Did(step string)
	// Applied reports the policy.
	Applied(manifest string)
	// Saw reports something read from the cluster. fault says that it is the fault on show.
	Saw(subject, observed string, fault bool)
}

// Run says where and how a scenario is played.
type Run struct {
	Cluster *cluster.Cluster
	// WithBelay applies the scenario's policy, and so needs Belay to be running.
	WithBelay bool
	// Suffix ends each cluster-wide name, and must be unique to this run of the scenario.
	Suffix   string
	Narrator Narrator
}

// Play plays the scenario and removes what it made.
func (sc Scenario) Play(ctx context.Context, run Run) error {
	s := &stage{Run: run, ctx: ctx, id: sc.Letter + "-" + run.Suffix}
	sc.play(s)
	for _, undo := range slices.Backward(s.undo) {
		s.err = errors.Join(s.err, undo())
	}
	return s.err
}
