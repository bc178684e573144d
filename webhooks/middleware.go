package webhooks

import (
	"fmt"
	"mime"
	"net/http"
	"runtime/debug"
	"time"

	"github.com/gorilla/mux"

	"belay.dev/belay/internal/metrics"
)

// measured carries the result of a review from its handler out to the metrics.
type measured struct {
	http.ResponseWriter
	result string
}

// Unwrap lets an http.ResponseController reach the connection.
func (m *measured) Unwrap() http.ResponseWriter { return m.ResponseWriter }

func measure(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		began, name, m := time.Now(), mux.CurrentRoute(r).GetName(), &measured{w, "error"}
		next.ServeHTTP(m, r)
		metrics.Admissions.WithLabelValues(name, m.result).Inc()
		metrics.AdmissionDuration.WithLabelValues(name).Observe(time.Since(began).Seconds())
	})
}

// recoverPanic answers with an HTTP error and not a refusal, so that a webhook that fails open still does.
func (h *handlers) recoverPanic(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		defer func() {
			if cause := recover(); cause != nil {
				h.log.Error(fmt.Errorf("%v", cause), "A webhook panicked", "webhook", mux.CurrentRoute(r).GetName(), "stack", string(debug.Stack()))
				http.Error(w, "Belay failed on this review; its log has the cause", http.StatusInternalServerError)
			}
		}()
		next.ServeHTTP(w, r)
	})
}

func (h *handlers) requireJSON(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if media, _, _ := mime.ParseMediaType(r.Header.Get("Content-Type")); media != "application/json" {
			h.fail(w, r, http.StatusUnsupportedMediaType, fmt.Errorf("the Content-Type must be application/json, not %.60q", media))
			return
		}
		next.ServeHTTP(w, r)
	})
}
