package inventory

import (
	"belay.dev/belay/internal/operator"
	"belay.dev/belay/policy/protection"
)

// Operators says who is behind each finalizer now, and which objects carry them. The result is for one task, and not safe for concurrent use.
// It is nil if the inventory was given no directory.
func (v *View) Operators() *operator.Moment {
	if v.inv.Operators == nil {
		return nil
	}
	return v.inv.Operators.At(v.ctx)
}

func (w liveWorld) Directory() protection.Directory { return w.View.Operators() }
