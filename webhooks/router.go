// Package webhooks answers the API server's admission reviews. Its handlers read
// the inventory, ask package policy, and change no user's object themselves.
package webhooks

import (
	"context"
	"maps"
	"net/http"
	"path"
	"slices"

	"github.com/go-logr/logr"
	"github.com/gorilla/mux"

	"belay.dev/belay/internal/deferral"
	"belay.dev/belay/internal/inventory"
	"belay.dev/belay/internal/report"
	"belay.dev/belay/internal/route"
)

type handlers struct {
	inv *inventory.Inventory
	log logr.Logger
	Options

	memory   *memory
	failures *failures
	deferrer *deferral.Deferrer
}

// handler answers one review. An error is no answer, and leaves the outcome to the webhook's failurePolicy.
type handler func(context.Context, *inventory.View, *request) (answer, error)

// Options tell the handlers about the Belay that they are part of.
type Options struct {
	// Namespace is Belay's own, if it has one.
	Namespace string
	// Username is the one that Belay acts under.
	Username string
	// Token is the secret that the API server puts after a webhook's path. Without one no delete is deferred, and nothing is recorded.
	Token string
	// Callers recognises the controller manager.
	Callers route.Callers
	// Events must be set if Token is.
	Events report.Events
}

// NewRouter is [New] with no options.
func NewRouter(inv *inventory.Inventory, log logr.Logger) http.Handler {
	return New(inv, log, Options{})
}

// New returns the handler of every webhook path.
func New(inv *inventory.Inventory, log logr.Logger, opts Options) http.Handler {
	h := &handlers{inv: inv, log: log, Options: opts, deferrer: deferral.NewDeferrer(inv.API())}
	return h.router(map[string]handler{
		route.Stamp:     stamp,
		route.Orphaning: orphaning,
		route.Guard:     h.guard,
		route.Deletion:  h.deletion,
		route.Protect:   h.protect,
		route.Uninstall: h.uninstall,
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
	// The router tries its routes in turn, so the busiest comes first.
	paths := slices.Sorted(maps.Keys(routes))
	if i := slices.Index(paths, route.Stamp); i > 0 {
		paths[0], paths[i] = paths[i], paths[0]
	}
	for _, at := range paths {
		handle, budget := routes[at], lookupBudget
		if at == route.Protect || at == route.Uninstall {
			budget = slowBudget
		}
		for _, template := range []string{at, at + "/{token}"} {
			router.Handle(template, h.review(handle, budget)).Methods(http.MethodPost).Name(path.Base(at))
		}
	}
	router.Use(measure, h.recoverPanic, h.requireJSON)
	return router
}
