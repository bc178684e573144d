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

// maxBody is above the largest review that an API server sends: two objects of
// 3 MiB, each of whose bytes JSON may write as six.
const maxBody = 40 << 20

// measured lets a handler say how its review ended.
type measured struct {
	http.ResponseWriter
	result string
}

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
				h.log.Error(fmt.Errorf("%v", cause), "A webhook panicked", "path", r.URL.Path, "stack", string(debug.Stack()))
				http.Error(w, "Belay failed on this review; its log has the cause", http.StatusInternalServerError)
			}
		}()
		next.ServeHTTP(w, r)
	})
}

func requireJSON(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if media, _, _ := mime.ParseMediaType(r.Header.Get("Content-Type")); media != "application/json" {
			http.Error(w, fmt.Sprintf("the Content-Type must be application/json, not %.60q", media), http.StatusUnsupportedMediaType)
			return
		}
		next.ServeHTTP(w, r)
	})
}

func limitBody(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.ContentLength > maxBody {
			refuseSize(w)
			return
		}
		r.Body = http.MaxBytesReader(w, r.Body, maxBody)
		next.ServeHTTP(w, r)
	})
}

func refuseSize(w http.ResponseWriter) {
	http.Error(w, fmt.Sprintf("the body is over the limit of %d MiB", maxBody>>20), http.StatusRequestEntityTooLarge)
}
