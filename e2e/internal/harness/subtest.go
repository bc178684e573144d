package harness

import "testing"

// Run runs a parallel subtest on this test's cluster, with an Env and an ID of its own.
func (e *Env) Run(name string, test func(*Env)) {
	e.T.Run(name, func(t *testing.T) {
		t.Parallel()
		sub := newEnv(t, e.site)
		sub.local = e.local
		t.Cleanup(func() { sub.tidy() })
		test(sub)
	})
}
