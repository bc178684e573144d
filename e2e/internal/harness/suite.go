// Package harness gives each test a cluster with Belay on it, and small helpers that fail the test.
//
// A test package calls Main from TestMain. Each test then starts with one of
// Shared, Exclusive, Proxied and Own, none of which may follow t.Parallel.
// Planes start when a test first needs them. With $BELAY_E2E_KUBECONFIG set, the
// tests use that cluster and the Belay that runs there.
package harness

import (
	"flag"
	"fmt"
	"os"
	"sync"
	"testing"

	"belay.dev/belay/e2e/internal/plane"
	"belay.dev/belay/e2e/internal/service"
)

// Tests mostly wait, so these limits are set by what a small machine bears, not by its cores.
var (
	sharedTurns = make(chan struct{}, 14)
	spareTurns  = make(chan struct{}, 3)
	ownTurns    = make(chan struct{}, 2)
)

var suite struct {
	sync.Mutex
	all, spare []*site
}

var sharedSite = sync.OnceValues(func() (*site, error) {
	if kubeconfig := externalKubeconfig(); kubeconfig != "" {
		return connectSite(kubeconfig)
	}
	return startSite(Options{})
})

func externalKubeconfig() string { return os.Getenv("BELAY_E2E_KUBECONFIG") }

// Main runs a package's tests and stops what they started. Logs stay if a test failed.
func Main(m *testing.M) {
	// A test that waits for a plane takes up one of go test's parallel slots. An explicit -parallel still wins.
	_ = flag.Set("test.parallel", "512")
	code := m.Run()
	for _, s := range suite.all {
		if err := s.close(code != 0); err != nil {
			fmt.Fprintln(os.Stderr, err)
			code = 1
		}
	}
	os.Exit(code)
}

// Options describes a plane of a test's own.
type Options struct {
	Plane plane.Options
	Belay service.Options
	// NoBelay leaves the plane bare: no CRDs, no account, no process.
	NoBelay bool
	// Stopped installs Belay but leaves starting it to the test.
	Stopped bool
	// RealTimers gives Belay the timers that users get, in place of short ones.
	RealTimers bool
}

// Shared runs the test in parallel with others on one cluster. The test must
// scope its policies with Selector, and must not stop Belay.
func Shared(t *testing.T) *Env {
	t.Helper()
	takeTurn(t, sharedTurns)
	return share(t)
}

// SharedWaiting is Shared for a test that waits for about a minute and does little else. It takes no turn, so it isn't left until last.
func SharedWaiting(t *testing.T) *Env {
	t.Helper()
	t.Parallel()
	return share(t)
}

func share(t *testing.T) *Env {
	t.Helper()
	s, err := sharedSite()
	if err != nil {
		t.Fatal(err)
	}
	e := newEnv(t, s)
	t.Cleanup(func() { e.tidy() })
	return e
}

// SharedLocal is Shared for a test that calls Env.Serve. It skips the test on an external cluster.
func SharedLocal(t *testing.T) *Env {
	t.Helper()
	skipIfExternal(t, "an API server on this machine")
	e := Shared(t)
	e.local = true
	return e
}

// Exclusive lends the test a cluster that no other test uses meanwhile, so it
// may stop Belay. Locally that is one of a few spare planes; on an external
// cluster such tests run one by one, before the parallel ones, so a subtest that
// calls it must not have a parallel parent.
func Exclusive(t *testing.T) *Env {
	t.Helper()
	if externalKubeconfig() == "" {
		// The test must do with what it would get on an existing cluster.
		e := Proxied(t)
		e.local = false
		return e
	}
	s, err := sharedSite()
	if err != nil {
		t.Fatal(err)
	}
	e := newEnv(t, s)
	e.Belay = s.belay
	t.Cleanup(func() { e.restore(); e.tidy() })
	return e
}

// Proxied is Exclusive with Env.Proxy, Env.Plane and Env.Service. It skips the test on an external cluster.
func Proxied(t *testing.T) *Env {
	t.Helper()
	skipIfExternal(t, "a fault proxy between Belay and the API server")
	takeTurn(t, spareTurns)
	s, err := borrowSite()
	if err != nil {
		t.Fatal(err)
	}
	e := newEnv(t, s)
	e.expose()
	t.Cleanup(func() {
		if e.restore() && e.tidy() && !t.Failed() {
			suite.Lock()
			defer suite.Unlock()
			suite.spare = append(suite.spare, s)
		} else if err := s.close(true); err != nil {
			t.Error(err)
		}
	})
	return e
}

// Own starts a plane for this test alone, which costs about three CPU-seconds. It
// is for tests that need other flags or wreck the cluster, and skips the test on an external cluster.
func Own(t *testing.T, options Options) *Env {
	t.Helper()
	skipIfExternal(t, "a control plane of its own")
	takeTurn(t, ownTurns)
	s, err := startSite(options)
	if err != nil {
		t.Fatal(err)
	}
	e := newEnv(t, s)
	e.expose()
	t.Cleanup(func() {
		if err := s.close(t.Failed()); err != nil {
			t.Error(err)
		}
	})
	return e
}

func borrowSite() (*site, error) {
	suite.Lock()
	if last := len(suite.spare) - 1; last >= 0 {
		defer suite.Unlock()
		s := suite.spare[last]
		suite.spare = suite.spare[:last]
		return s, nil
	}
	suite.Unlock()
	return startSite(Options{Belay: service.Options{Proxy: true}})
}

func takeTurn(t *testing.T, turns chan struct{}) {
	t.Parallel()
	turns <- struct{}{}
	t.Cleanup(func() { <-turns })
}

func skipIfExternal(t *testing.T, need string) {
	t.Helper()
	if externalKubeconfig() != "" {
		t.Skipf("needs %s, which the cluster of $BELAY_E2E_KUBECONFIG can't give", need)
	}
}
