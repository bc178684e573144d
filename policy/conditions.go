package policy

import (
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// GuardedKinds lists the kinds that the guard is called for, and those of them whose keys an expression computes.
func (s *Set) GuardedKinds() (all, computed []schema.GroupKind) {
	for _, k := range s.Ownership.Guarded() {
		all = append(all, k.Kind)
		if k.AsChild.Computed || k.Others.Computed {
			computed = append(computed, k.Kind)
		}
	}
	return all, computed
}
