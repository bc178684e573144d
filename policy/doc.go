// Package policy makes every decision of Belay's, as functions of objects. It
// does no I/O: what it needs to know about a cluster it asks of a [Cluster].
//
// [Compile] turns the stored policies into a [Set]. The stamp webhook asks
// [Set.Admit], the guard [Set.Guard], and everything that may delete a child
// asks [Set.Decide]. [Set.Cascade] orders those decisions for one owner, and
// [Set.Teardown] says what a terminating namespace holds and awaits.
//
// This package is a front door: each kind of policy is decided in a package under internal.
package policy
