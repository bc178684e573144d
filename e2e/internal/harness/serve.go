package harness

import (
	"net/http"

	"belay.dev/belay/e2e/internal/loopback"
)

// Serve serves HTTPS on 127.0.0.1 until the test ends, for the API server to call.
//
// The API server of an existing cluster, such as kind's, can't reach this machine's loopback. So that
// the mistake shows on every machine, Serve fails any test that such a cluster wouldn't skip.
func (e *Env) Serve(handler http.Handler) *loopback.Server {
	e.T.Helper()
	if !e.local {
		e.T.Fatal("a test that serves on loopback must begin with harness.SharedLocal, Proxied or Own, so that kind skips it")
	}
	server, err := loopback.Serve(handler)
	e.Must(err)
	e.T.Cleanup(server.Close)
	return server
}

// Dead returns an endpoint at which nothing listens, for a webhook that is down. Any test may use it.
func (e *Env) Dead() loopback.Endpoint {
	e.T.Helper()
	endpoint, err := loopback.Dead()
	e.Must(err)
	return endpoint
}
