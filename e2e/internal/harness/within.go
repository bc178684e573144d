package harness

import "testing"

// Within gives a subtest an Env of its own on the plane that Own started for its parent.
func (e *Env) Within(t *testing.T) *Env {
	inner := newEnv(t, e.site)
	inner.expose()
	inner.local = e.local
	return inner
}
