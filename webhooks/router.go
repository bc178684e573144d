// Package webhooks answers the API server's admission reviews. Its handlers read
// the inventory, ask package policy, and change no user's object themselves.
package webhooks

import (
	"cmp"
	"context"
	"maps"
	"net/http"
	"path"
	"slices"
	"time"

	"github.com/go-logr/logr"
	"github.com/gorilla/mux"

	"belay.dev/belay/internal/inventory"
	"belay.dev/belay/internal/report"
	"belay.dev/belay/internal/route"
	"belay.dev/belay/internal/uninstall"
	"belay.dev/belay/internal/waiting"
)

type handlers struct {
	inv *inventory.Inventory
	log logr.Logger
	Options

	memory   *memory
	failures *failures
}

// handler answers one review. An error is no answer, and leaves the outcome to the webhook's failurePolicy.
type handler func(context.Context, *inventory.View, *request) (answer, error)

// Options tell the handlers about the Belay that they are part of.
type Options struct {
	// Namespace is Belay's own, if it has one.
	Namespace string
	// Username is the one that Belay acts under.
	Username string
	// Token is the secret that the API server puts after a webhook's path. Without one no uninstall waits, and nothing is recorded.
	Token string
	// Callers recognises the controller manager.
	Callers route.Callers
	// Events must be set if Token is.
	Events report.Events
	// Volumes must be set if Token is.
	Volumes VolumeKeeper
	// Room has the seats of the requests that wait, and Uninstalls answers Helm. Both must be set if Token is.
	Room       *waiting.Room
	Uninstalls *uninstall.Gate
}

// New returns the handler of every webhook path.
func New(inv *inventory.Inventory, log logr.Logger, opts Options) http.Handler {
	h := &handlers{inv: inv, log: log, Options: opts}
	return h.router(map[string]handler{
		route.Stamp:     stamp,
		route.Orphaning: orphaning,
		route.Guard:     h.guard,
		route.Deletion:  h.deletion,
		route.Protect:   h.protect,
		route.Hold:      h.hold,
		route.Recovery:  h.recovery,
		route.Retain:    retain,
		route.Observe:   h.observe,
		route.Policy:    validatePolicy,
		route.Probe: func(context.Context, *inventory.View, *request) (answer, error) {
			return refuse(route.ProbeAnswer), nil
		},

		route.SideEffects: h.sideEffects,

		route.BeginUninstall: h.beginUninstall,
		route.Uninstall:      h.helmDelete,
		route.UninstallAgain: h.helmDeleteAgain,
		route.UninstallHook:  h.uninstallHook,
	})
}

// budgets has the time of each handler that gets more than lookupBudget.
var budgets = map[string]time.Duration{
	route.Protect:        waitingBudget,
	route.Recovery:       retainBudget,
	route.BeginUninstall: waitingBudget,
	route.Uninstall:      waitingBudget,
	route.UninstallAgain: againBudget,
	route.UninstallHook:  slowBudget,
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
		handle, budget := routes[at], cmp.Or(budgets[at], lookupBudget)
		for _, template := range []string{at, at + "/{token}"} {
			router.Handle(template, h.review(handle, budget)).Methods(http.MethodPost).Name(path.Base(at))
		}
	}
	router.Use(measure, h.recoverPanic, h.requireJSON)
	return router
}
