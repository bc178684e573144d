package inventory

import (
	"hash/maphash"
	"maps"
)

var labelSeed = maphash.MakeSeed()

// labelSets lets objects with equal labels share one map. An owner's children
// mostly have the same, and the smallest map is a fifth of what a child costs.
type labelSets [2048]map[string]string

// share returns an equal map that it has seen lately, or else the given one. It is for one goroutine.
func (s *labelSets) share(labels map[string]string) map[string]string {
	if len(labels) == 0 {
		return labels
	}
	var sum uint64
	for key, value := range labels {
		sum += maphash.Comparable(labelSeed, [2]string{key, value})
	}
	slot := &s[sum%uint64(len(s))]
	if !maps.Equal(*slot, labels) {
		*slot = labels
	}
	return *slot
}
