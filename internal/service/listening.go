package service

import (
	"net/http"
	"sync/atomic"

	"sigs.k8s.io/controller-runtime/pkg/healthz"
	"sigs.k8s.io/controller-runtime/pkg/webhook"

	"belay.dev/belay/certs"
)

// listening passes once the webhook server has answered a TLS handshake. It tries no
// sooner and no longer than it must, since the server logs each handshake that
// fails, as this one does without a certificate or under --client-ca-file.
func listening(server webhook.Server, serving *certs.Serving) healthz.Checker {
	var answered atomic.Bool
	handshake := server.StartedChecker()
	return func(r *http.Request) error {
		if answered.Load() {
			return nil
		}
		for _, check := range []healthz.Checker{serving.Check, handshake} {
			if err := check(r); err != nil {
				return err
			}
		}
		answered.Store(true)
		return nil
	}
}
