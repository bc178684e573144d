package inventory

import "belay.dev/belay/policy/object"

// HasRight asks the API server whether Belay has a right in every namespace.
func (v *View) HasRight(right object.Right) (bool, error) { return v.inv.api.HasRight(v.ctx, right) }
