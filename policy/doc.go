// Package policy compiles a cluster's policies into a [Set].
//
// Every decision of Belay's is a function of objects, in a package below this one, and does no I/O.
// Package graph says what a delete takes along, and each kind of policy has a package for its own decisions.
package policy
