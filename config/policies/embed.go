// Package policies embeds the ready-made policies.
package policies

import "embed"

// Files holds the YAML files. Each has some policies, after the ClusterRole that they need:
// in the other order, kubectl apply would warn that they lack their rights.
//
//go:embed *.yaml
var Files embed.FS
