package webhooks

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/gorilla/mux"
	"golang.org/x/time/rate"
	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"belay.dev/belay/internal/route"
	"belay.dev/belay/internal/waiting"
)

// These leave time to answer before the API server gives up on a webhook. The second is for those that list objects live.
const (
	lookupBudget = 2 * time.Second
	slowBudget   = route.SlowTimeout - 2*time.Second
	// retainBudget is for setting a new claim's volume to Retain. Where Belay hangs, that
	// webhook's timeout comes on top of protection's, and the two must fit into one request.
	retainBudget = 4 * time.Second
	// againBudget is for the second look at a delete that Helm's uninstall may have to wait with.
	againBudget = route.UninstallAgainTimeout - time.Second
	// waitingBudget is for those that may hold a request.
	waitingBudget = waiting.WebhookTimeout - 2*time.Second
)

// malformed is a review that no API server would send.
type malformed string

func (m malformed) Error() string { return string(m) }

// tooLarge is a review past one of the limits on size.
type tooLarge string

func (t tooLarge) Error() string { return string(t) }

// answer allows a request, unless it has a refusal.
type answer struct {
	refusal  *metav1.Status
	patch    []operation
	warnings []string
}

func refuse(message string) answer {
	return answer{refusal: &metav1.Status{Status: metav1.StatusFailure, Code: http.StatusForbidden, Reason: metav1.StatusReasonForbidden, Message: message}}
}

func notFound(message string) answer {
	return answer{refusal: &metav1.Status{Status: metav1.StatusFailure, Code: http.StatusNotFound, Reason: metav1.StatusReasonNotFound, Message: message}}
}

func (h *handlers) review(handle handler, budget time.Duration) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		err := h.memory.receive(w, r, func(req *request) error {
			ctx, cancel := context.WithTimeout(r.Context(), budget)
			defer cancel()
			// Only a test's ResponseWriter has no deadlines.
			_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(budget + sendingTime))
			req.token = mux.Vars(r)["token"]
			if timeout, err := time.ParseDuration(r.URL.Query().Get("timeout")); err == nil {
				req.answerBy = time.Now().Add(timeout)
			}
			a, err := h.answer(ctx, handle, req)
			if err == nil {
				h.respond(w, req, a)
			}
			return err
		})
		switch {
		case errors.As(err, new(tooLarge)):
			h.fail(w, r, http.StatusRequestEntityTooLarge, err)
		case errors.As(err, new(malformed)):
			h.fail(w, r, http.StatusBadRequest, err)
		case err != nil:
			h.fail(w, r, http.StatusServiceUnavailable, err)
		}
	})
}

// fail answers with an HTTP error and logs it. The API server passes over such an
// error at a webhook that fails open, so the log is the only place where it shows.
func (h *handlers) fail(w http.ResponseWriter, r *http.Request, status int, err error) {
	cause := shorten(err.Error())
	if h.failures.limiter.Allow() {
		h.log.Error(errors.New(cause), "A review got no answer", "webhook", mux.CurrentRoute(r).GetName(), "status", status, "client", r.RemoteAddr, "unlogged", h.failures.unlogged.Swap(0))
	} else {
		h.failures.unlogged.Add(1)
	}
	http.Error(w, cause, status)
}

// failures keeps a flood of bad requests from filling the log. The next line that is logged counts those that were not.
type failures struct {
	limiter  *rate.Limiter
	unlogged atomic.Int64
}

func newFailures() *failures { return &failures{limiter: rate.NewLimiter(1, 100)} }

// shorten cuts a message that may quote something of any length from the review.
func shorten(message string) string { return fmt.Sprintf("%.1000s", message) }

func (h *handlers) answer(ctx context.Context, handle handler, req *request) (answer, error) {
	// The server is up a moment before the policies are read.
	select {
	case <-h.inv.Started():
		return handle(ctx, h.inv.Forecast(ctx), req)
	case <-ctx.Done():
		return answer{}, errors.New("the policies have not been read yet")
	}
}

func (h *handlers) respond(w http.ResponseWriter, req *request, a answer) {
	// The API server cuts warnings short once they pass 4 KiB in all.
	const maxWarnings = 8
	// A warning may end in a command that names many objects.
	const longestWarning = 3000
	if more := len(a.warnings) - maxWarnings; more > 0 {
		a.warnings = append(a.warnings[:maxWarnings], fmt.Sprintf("and %d more", more))
	}
	response, result := &admissionv1.AdmissionResponse{UID: req.UID, Allowed: a.refusal == nil, Result: a.refusal}, "allowed"
	for _, warning := range a.warnings {
		response.Warnings = append(response.Warnings, fmt.Sprintf("belay: %.*s", longestWarning, warning))
	}
	var err error
	if a.refusal != nil {
		result = "denied"
	} else if len(a.patch) > 0 {
		response.Patch, err = json.Marshal(a.patch)
		response.PatchType, result = new(admissionv1.PatchTypeJSONPatch), "patched"
	}
	if err == nil {
		w.Header().Set("Content-Type", "application/json")
		err = json.NewEncoder(w).Encode(admissionv1.AdmissionReview{TypeMeta: reviewType, Response: response})
	}
	if err != nil {
		h.log.V(1).Info("An answer was not delivered", "error", err.Error())
	} else if m, ok := w.(*measured); ok {
		m.result = result
	}
}
