package webhooks

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"time"

	jsonv2 "github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	kjson "k8s.io/apimachinery/pkg/util/json"

	"belay.dev/belay/policy"
)

// lookupBudget leaves time to answer before the API server gives up on a webhook.
const lookupBudget = 2 * time.Second

var reviewType = metav1.TypeMeta{APIVersion: admissionv1.SchemeGroupVersion.String(), Kind: "AdmissionReview"}

// request is the part of an admission request that the handlers read. Decoding
// it skips over the objects' bodies, which can be large and secret.
type request struct {
	UID      types.UID               `json:"uid"`
	Kind     metav1.GroupVersionKind `json:"kind"`
	Name     string                  `json:"name"`
	UserInfo struct {
		Username string `json:"username"`
	} `json:"userInfo"`
	Object    *object `json:"object"`
	OldObject *object `json:"oldObject"`

	body []byte
}

type object struct {
	Metadata struct {
		metav1.ObjectMeta `json:",inline"`
		ManagedFields     skipped `json:"managedFields"`
	} `json:"metadata"`
}

type skipped struct{}

func (*skipped) UnmarshalJSON([]byte) error { return nil }

func (r *request) view(o *object) *policy.Object {
	if o == nil {
		return nil
	}
	return policy.NewObject(schema.GroupKind{Group: r.Kind.Group, Kind: r.Kind.Kind}, &o.Metadata.ObjectMeta)
}

// whole decodes the request's objects in full.
func whole[T any](r *request) (object, old *T, err error) {
	var review struct {
		Request struct {
			Object    *T `json:"object"`
			OldObject *T `json:"oldObject"`
		} `json:"request"`
	}
	err = kjson.Unmarshal(r.body, &review)
	return review.Request.Object, review.Request.OldObject, err
}

// malformed is a review that no API server would send.
type malformed string

func (m malformed) Error() string { return string(m) }

// answer allows a request, unless it has a refusal.
type answer struct {
	refusal  *metav1.Status
	patch    []operation
	warnings []string
}

func refuse(message string) answer {
	return answer{refusal: &metav1.Status{Status: metav1.StatusFailure, Code: http.StatusForbidden, Reason: metav1.StatusReasonForbidden, Message: message}}
}

func (h *handlers) review(handle handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		req, err := decode(r)
		var a answer
		if err == nil {
			ctx, cancel := context.WithTimeout(r.Context(), lookupBudget)
			defer cancel()
			a, err = h.answer(ctx, handle, req)
		}
		switch {
		case errors.As(err, new(*http.MaxBytesError)):
			refuseSize(w)
		case errors.As(err, new(malformed)):
			http.Error(w, err.Error(), http.StatusBadRequest)
		case err != nil:
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
		default:
			h.respond(w, req, a)
		}
	})
}

func (h *handlers) answer(ctx context.Context, handle handler, req *request) (answer, error) {
	// The server is up a moment before the policies are read.
	select {
	case <-h.inv.Started():
		return handle(ctx, h.inv.Forecast(ctx), req)
	case <-ctx.Done():
		return answer{}, errors.New("the policies have not been read yet")
	}
}

// lenient reads what encoding/json would. The second version is used as it makes one pass and not two.
var lenient = jsonv2.JoinOptions(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))

func decode(r *http.Request) (*request, error) {
	// The length is only the sender's word, so it reserves no more than an ordinary review needs.
	body := bytes.NewBuffer(make([]byte, 0, min(max(r.ContentLength, 0), 1<<20)+bytes.MinRead))
	if _, err := body.ReadFrom(r.Body); err != nil {
		return nil, fmt.Errorf("reading the body: %w", err)
	}
	var review struct {
		metav1.TypeMeta `json:",inline"`
		Request         *request `json:"request"`
	}
	switch err := jsonv2.Unmarshal(body.Bytes(), &review, lenient); {
	case err != nil:
		return nil, malformed("the body is not an AdmissionReview: " + err.Error())
	case review.TypeMeta != reviewType:
		return nil, malformed(fmt.Sprintf("the body is not an AdmissionReview of %s, but %.60q of %.60q", reviewType.APIVersion, review.Kind, review.APIVersion))
	case review.Request == nil || review.Request.UID == "":
		return nil, malformed("the AdmissionReview has no request with a uid")
	}
	review.Request.body = body.Bytes()
	return review.Request, nil
}

func (h *handlers) respond(w http.ResponseWriter, req *request, a answer) {
	// The API server cuts warnings short once they pass 4 KiB in all.
	const maxWarnings = 8
	if more := len(a.warnings) - maxWarnings; more > 0 {
		a.warnings = append(a.warnings[:maxWarnings], fmt.Sprintf("and %d more", more))
	}
	response, result := &admissionv1.AdmissionResponse{UID: req.UID, Allowed: a.refusal == nil, Result: a.refusal}, "allowed"
	for _, warning := range a.warnings {
		response.Warnings = append(response.Warnings, "belay: "+warning)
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
