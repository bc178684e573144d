// Package graph is Belay's one model of deletion. Like the rest of package policy it does no I/O.
//
// Two kinds of edge lead from an object to others:
//
//   - It goes with its Namespace, its CRD, its native owners and its Belay owners, and with the Flux or Argo CD
//     object that will prune it. A volume with reclaim policy Delete goes with its claim. See [Graph.GoesWith].
//   - It needs the operator behind each of its finalizers, that operator's support, and what its spec names. A webhook,
//     an APIService or a conversion needs its server. See [Deletion.Needs].
//
// A [Deletion] is a set of deletes, such as one object, a folder of manifests, or all that a Helm release's manifest lists.
// It says what the set takes along, what it strands, and in which order it finishes.
//
// Edges are computed from the object that they start at, so a question about one object needs no index of the cluster.
// An error always means "unknown", never "no".
//
// The graph forecasts, refuses and orders. It never authorises a delete of Belay's: only a confirmed ownership decision does.
package graph
