// Package family has moved to package graph, and stays only until its last user has followed.
package family

import "belay.dev/belay/internal/cli/graph"

// Graph has moved.
type Graph = graph.Graph

// These have moved too.
var (
	Load      = graph.Load
	Sorted    = graph.Sorted
	Blind     = graph.Blind
	Installed = graph.Installed
	Policies  = graph.Policies
)
