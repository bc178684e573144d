package inventory

import (
	"time"

	"belay.dev/belay/policy/object"
)

// NewlySelected answers an update that brings an object under a ProtectionPolicy, in spite of an earlier allow-delete label.
func (v *View) NewlySelected(old, updated *object.Object, now time.Time) (without *object.Object, warnings []string) {
	return v.Set.Protection.NewlySelected(old, updated, v.liveWorld(), now)
}
