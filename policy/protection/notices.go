package protection

import (
	"fmt"
	"time"

	"belay.dev/belay/policy/object"
	"belay.dev/belay/policy/v1alpha1"
)

// NewlySelected answers an update that brings an object under a policy, where an earlier allow-delete label would make that meaningless.
// Without is the object without its own such label, if that has to go: whoever set it didn't need to be on the policy's override list.
func (s *Set) NewlySelected(old, updated *object.Object, world World, now time.Time) (without *object.Object, warnings []string) {
	if old == nil || s.partOfBelay(updated) {
		return nil, nil
	}
	e := s.evaluate(world, now, updated.Namespace)
	for _, p := range s.enforcing() {
		// What can't be read counts as not selected.
		was, _ := e.selects(p, old)
		is, _ := e.selects(p, updated)
		if was || !is {
			continue
		}
		stale := Lifted(old) && Lifted(updated)
		switch {
		case stale && p.Spec.Override != nil:
			without = unlifted(updated)
			warnings = append(warnings, fmt.Sprintf("ProtectionPolicy %s now covers it, so its earlier label %s was removed", p.Name, v1alpha1.LabelAllowDelete))
		case stale:
			warnings = append(warnings, fmt.Sprintf("ProtectionPolicy %s doesn't protect it while it has the label %s", p.Name, v1alpha1.LabelAllowDelete))
		case updated.Namespace != "":
			if namespace, _ := e.get(object.NamespaceRef(updated.Namespace)); Lifted(namespace) {
				warnings = append(warnings, fmt.Sprintf("its namespace has the label %s, so ProtectionPolicy %s won't keep that from taking it along", v1alpha1.LabelAllowDelete, p.Name))
			}
		}
	}
	return without, warnings
}
