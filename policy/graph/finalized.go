package graph

import (
	"errors"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"belay.dev/belay/policy/object"
)

// ErrSomeKinds says that a list of finalized objects is complete but for some kinds that can't be listed.
var ErrSomeKinds = errors.New("some finalizers are not known")

// Cohort names the objects of one kind and namespace on which one program set one finalizer.
// They have the same operator, so a cluster's finalized objects take few questions.
type Cohort struct {
	Kind                               schema.GroupKind
	Namespace, Finalizer, FieldManager string
}

// Finalized describes a cohort that has objects.
type Finalized struct {
	Cohort
	Count int
	// Sample is the name of one of them.
	Sample   string
	Operator Operator
	// Evidence says what the operator is known by.
	Evidence string
}

// Object stands for the cohort in a question about its operator.
func (f Finalized) Object() *object.Object {
	return &object.Object{Ref: object.Ref{Kind: f.Kind, Namespace: f.Namespace, Name: f.Sample}, Finalizers: []string{f.Finalizer}}
}

// Workload is the state of an operator's workload.
type Workload struct {
	// Username is that of its account.
	Username string
	// Ready says that it has a ready Pod, and Wanted that it is not scaled to zero.
	Ready, Wanted bool
	// ClusterWide says that a ClusterRoleBinding lets it finalize objects. No tenant can make such a workload.
	ClusterWide bool
	// Changed is about when its spec last changed. It is zero if it never has.
	Changed time.Time
}

// upgradeLasts is how long after a change to a workload an installer may still be removing what the old version had.
const upgradeLasts = 10 * time.Minute

// Upgrading says whether an installer may still be removing what the workload's last version had.
func (w Workload) Upgrading(now time.Time) bool { return now.Sub(w.Changed) < upgradeLasts }
