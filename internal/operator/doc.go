// Package operator says who removes a finalizer, and what that workload runs on.
//
// Nothing in Kubernetes ties a finalizer to a workload, so a [Finder] weighs evidence:
// rights, field managers and names. It does no I/O of its own, and reads a [Source]:
// [Read] for a command, and [Watched] for the service. A [Directory] adds which objects
// are finalized, and an [Observer] what admission sees of finalizers being added and removed.
//
// A certain answer can refuse a delete, so a doubtful one is always "candidates".
package operator
