// Package cases tests Belay's behaviour on a real control plane.
package cases

import (
	"testing"

	"belay.dev/belay/e2e/internal/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }
