package webhooks

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/go-logr/logr"
	. "github.com/onsi/gomega"
	admissionv1 "k8s.io/api/admission/v1"

	"belay.dev/belay/internal/inventory"
	"belay.dev/belay/internal/route"
	"belay.dev/belay/policy"
	"belay.dev/belay/policy/object"
)

const emptyReview = `{"apiVersion":"admission.k8s.io/v1","kind":"AdmissionReview","request":{"uid":"1"}}`

// noPolicies is an inventory of a cluster that serves nothing, so it makes no request.
func noPolicies(t *testing.T) *inventory.Inventory {
	inv, err := inventory.Load(t.Context(), nil, policy.Input{Kinds: object.Kinds{}})
	NewWithT(t).Expect(err).NotTo(HaveOccurred())
	return inv
}

func post(router http.Handler, path, contentType string, body io.Reader) *httptest.ResponseRecorder {
	r, w := httptest.NewRequest(http.MethodPost, path, body), httptest.NewRecorder()
	r.Header.Set("Content-Type", contentType)
	router.ServeHTTP(w, r)
	return w
}

type spaces struct{}

func (spaces) Read(p []byte) (int, error) {
	for i := range p {
		p[i] = ' '
	}
	return len(p), nil
}

func TestABadBodyIsRefusedWithItsCause(t *testing.T) {
	router := New(noPolicies(t), logr.Discard(), Options{})
	for name, c := range map[string]struct {
		contentType, body string
		code              int
		cause             string
	}{
		"empty":            {"application/json", "", http.StatusBadRequest, "not an AdmissionReview"},
		"cut short":        {"application/json", emptyReview[:40], http.StatusBadRequest, "not an AdmissionReview"},
		"a list":           {"application/json", "[]", http.StatusBadRequest, "not an AdmissionReview"},
		"nested too deep":  {"application/json", strings.Repeat("[", 100_000), http.StatusBadRequest, "not an AdmissionReview"},
		"another kind":     {"application/json", `{"apiVersion":"v1","kind":"Pod"}`, http.StatusBadRequest, `but "Pod" of "v1"`},
		"another version":  {"application/json", strings.Replace(emptyReview, "/v1", "/v1beta1", 1), http.StatusBadRequest, "v1beta1"},
		"no request":       {"application/json", `{"apiVersion":"admission.k8s.io/v1","kind":"AdmissionReview"}`, http.StatusBadRequest, "no request"},
		"no object":        {"application/json; charset=utf-8", emptyReview, http.StatusBadRequest, "the request"},
		"a mistyped field": {"application/json", strings.Replace(emptyReview, `"uid":"1"`, `"uid":"1","object":{"metadata":{"labels":7}}`, 1), http.StatusBadRequest, "labels"},
		"YAML":             {"application/yaml", emptyReview, http.StatusUnsupportedMediaType, "must be application/json"},
		"no content type":  {"", emptyReview, http.StatusUnsupportedMediaType, "must be application/json"},
	} {
		t.Run(name, func(t *testing.T) {
			for _, path := range []string{route.Stamp, route.Orphaning, route.Guard, route.Hold, route.Policy} {
				NewWithT(t).Expect(post(router, path, c.contentType, strings.NewReader(c.body))).
					To(And(HaveHTTPStatus(c.code), HaveHTTPBody(ContainSubstring(c.cause))), path)
			}
		})
	}
}

func TestABodyOverTheLimitIsRefused(t *testing.T) {
	g, router := NewWithT(t), New(noPolicies(t), logr.Discard(), Options{})
	tooLarge := And(HaveHTTPStatus(http.StatusRequestEntityTooLarge), HaveHTTPBody(ContainSubstring("40 MiB")))
	g.Expect(post(router, route.Probe, "application/json", spaces{})).To(tooLarge, "an endless body")

	body := &io.LimitedReader{R: spaces{}, N: maxBody + 1}
	r, w := httptest.NewRequest(http.MethodPost, route.Probe, body), httptest.NewRecorder()
	r.Header.Set("Content-Type", "application/json")
	r.ContentLength = body.N
	router.ServeHTTP(w, r)
	g.Expect(w).To(tooLarge)
	g.Expect(body.N).To(Equal(r.ContentLength), "a declared length is refused unread")
}

func TestOnlyPostsToKnownPathsAreRouted(t *testing.T) {
	g, router := NewWithT(t), New(noPolicies(t), logr.Discard(), Options{})
	g.Expect(post(router, "/mutate", "application/json", strings.NewReader(emptyReview))).To(HaveHTTPStatus(http.StatusNotFound))
	w := httptest.NewRecorder()
	router.ServeHTTP(w, httptest.NewRequest(http.MethodGet, route.Stamp, nil))
	g.Expect(w).To(HaveHTTPStatus(http.StatusMethodNotAllowed))
}

// A refusal would reject the write even at a webhook that fails open.
func TestAPanicOrAnErrorIsNoAnswerAndTheServerGoesOn(t *testing.T) {
	g := NewWithT(t)
	router := (&handlers{inv: noPolicies(t), log: logr.Discard()}).router(map[string]handler{
		"/panics": func(context.Context, *inventory.View, *request) (answer, error) { panic("a bug") },
		"/fails": func(context.Context, *inventory.View, *request) (answer, error) {
			return answer{}, errors.New("no luck")
		},
		"/allows": func(context.Context, *inventory.View, *request) (answer, error) { return answer{}, nil },
	})
	g.Expect(post(router, "/panics", "application/json", strings.NewReader(emptyReview))).To(HaveHTTPStatus(http.StatusInternalServerError))
	g.Expect(post(router, "/fails", "application/json", strings.NewReader(emptyReview))).To(HaveHTTPStatus(http.StatusServiceUnavailable))

	var review admissionv1.AdmissionReview
	g.Expect(json.Unmarshal(post(router, "/allows", "application/json", strings.NewReader(emptyReview)).Body.Bytes(), &review)).To(Succeed())
	g.Expect(review.Response).To(Equal(&admissionv1.AdmissionResponse{UID: "1", Allowed: true}))
}
