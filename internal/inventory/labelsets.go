package inventory

import (
	"hash/maphash"
	"maps"
)

var labelSeed = maphash.MakeSeed()

// labelSets lets objects with equal labels share one map. An owner's children
// mostly have the same, and the smallest map is a fifth of what a child costs.
type labelSets map[uint64]map[string]string

// mostLabelSets bounds what is kept for objects that have gone, or share with none.
const mostLabelSets = 8192

// share returns an equal map that it has seen lately, or else the given one. It is for one goroutine.
func (s labelSets) share(labels map[string]string) map[string]string {
	if len(labels) == 0 {
		return labels
	}
	var sum uint64
	for key, value := range labels {
		sum += maphash.Comparable(labelSeed, [2]string{key, value})
	}
	if seen := s[sum]; maps.Equal(seen, labels) {
		return seen
	}
	if len(s) >= mostLabelSets {
		clear(s)
	}
	s[sum] = labels
	return labels
}
