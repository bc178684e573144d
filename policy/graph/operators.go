package graph

import "belay.dev/belay/policy/object"

// Operators says who removes finalizers, and what those workloads run on. An error means unknown.
type Operators interface {
	// Behind says who removes one of an object's finalizers.
	Behind(o *object.Object, finalizer string) (Operator, error)
	// Support lists what a workload needs in order to run and to act. Going says what a deletion
	// takes: a binding or a role is left out if others, which stay, grant all the same rights.
	Support(workload *object.Object, going func(*object.Object) bool) ([]*object.Object, error)
}

// Operator is what is known of whoever removes a finalizer.
type Operator struct {
	Attribution Attribution
	// Workloads are Deployments, StatefulSets and DaemonSets, and Pods that belong to none of these.
	// Under a certain attribution, each of them can remove the finalizer alone.
	Workloads []*object.Object
}

// Attribution says how well the operator behind a finalizer is known.
type Attribution string

// The attributions.
const (
	// Observed: admission saw the workload's Pod remove or add the finalizer.
	Observed Attribution = "Observed"
	// SingledOut: rights, field manager and names agree on one workload.
	SingledOut Attribution = "SingledOut"
	// Corrected: a ProtectionPolicy names the workload.
	Corrected Attribution = "Corrected"
	// Candidates: any of the workloads may be the operator.
	Candidates Attribution = "Candidates"
	// Outside: a User has the rights, so the operator runs outside the cluster.
	Outside Attribution = "Outside"
	// Gone: nothing is left that could remove the finalizer.
	Gone Attribution = "Gone"
)

// Certain says whether the attribution is good enough to refuse a delete. A hold only delays, so any will do for that.
func (a Attribution) Certain() bool { return a == Observed || a == SingledOut || a == Corrected }
