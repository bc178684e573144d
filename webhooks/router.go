// Package webhooks answers the API server's admission reviews. Its handlers read
// the inventory, ask package policy, and change nothing themselves.
package webhooks

import (
	"context"
	"net/http"
	"path"

	"github.com/go-logr/logr"
	"github.com/gorilla/mux"

	"belay.dev/belay/internal/inventory"
	"belay.dev/belay/internal/route"
)

type handlers struct {
	inv *inventory.Inventory
	log logr.Logger

	memory   *memory
	failures *failures
}

// handler answers one review. An error is no answer, and leaves the outcome to the webhook's failurePolicy.
type handler func(context.Context, *inventory.View, *request) (answer, error)

// NewRouter returns the handler of every webhook path.
func NewRouter(inv *inventory.Inventory, log logr.Logger) http.Handler {
	h := &handlers{inv: inv, log: log}
	return h.router(map[string]handler{
		route.Stamp:     stamp,
		route.Orphaning: orphaning,
		route.Guard:     guard,
		route.Hold:      h.hold,
		route.Policy:    validatePolicy,
		route.Probe: func(context.Context, *inventory.View, *request) (answer, error) {
			return refuse(route.ProbeAnswer), nil
		},
	})
}

func (h *handlers) router(routes map[string]handler) *mux.Router {
	h.memory, h.failures = newMemory(), newFailures()
	router := mux.NewRouter()
	for route, handle := range routes {
		router.Handle(route, h.review(handle)).Methods(http.MethodPost).Name(path.Base(route))
	}
	router.Use(measure, h.recoverPanic, h.requireJSON)
	return router
}
