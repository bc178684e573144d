// Package policies embeds the ready-made policies.
package policies

import "embed"

// Files holds the YAML files. Each has some policies, and the ClusterRole that they need.
//
//go:embed *.yaml
var Files embed.FS
