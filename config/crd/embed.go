// Package crd embeds Belay's generated CustomResourceDefinitions.
package crd

import "embed"

// Files holds one YAML file for each CustomResourceDefinition.
//
//go:embed *.yaml
var Files embed.FS
