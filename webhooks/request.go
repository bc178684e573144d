package webhooks

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"time"

	jsonv2 "github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	admissionv1 "k8s.io/api/admission/v1"
	authenticationv1 "k8s.io/api/authentication/v1"
	"k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	kjson "k8s.io/apimachinery/pkg/util/json"

	"belay.dev/belay/policy/object"
)

// A few bytes of JSON can decode to a hundred times their size, so the limit on
// the body is not enough. The decoder itself stops at 10,000 levels of nesting,
// which is also where the API server's does.
const (
	// maxValues is above what the labels, annotations and references of two objects that fit into etcd add up to.
	maxValues = 1_000_000
	// maxWholeValues applies where an expression or a validation needs the objects' bodies too.
	maxWholeValues = 500_000
	// maxName is for the texts that an answer may repeat.
	maxName = 4096
)

var reviewType = metav1.TypeMeta{APIVersion: admissionv1.SchemeGroupVersion.String(), Kind: "AdmissionReview"}

// request is the part of an admission request that the handlers read. Decoding
// it skips over the objects' bodies, which can be large and secret.
type request struct {
	UID         types.UID                 `json:"uid"`
	Kind        metav1.GroupVersionKind   `json:"kind"`
	SubResource string                    `json:"subResource"`
	Namespace   string                    `json:"namespace"`
	Name        string                    `json:"name"`
	Operation   admissionv1.Operation     `json:"operation"`
	UserInfo    authenticationv1.UserInfo `json:"userInfo"`
	DryRun      bool                      `json:"dryRun"`
	// Options are those of a delete, or of an update.
	Options struct {
		FieldManager      string                     `json:"fieldManager"`
		PropagationPolicy metav1.DeletionPropagation `json:"propagationPolicy"`
		OrphanDependents  *bool                      `json:"orphanDependents"`
	} `json:"options"`
	Object    *reviewedObject `json:"object"`
	OldObject *reviewedObject `json:"oldObject"`

	body []byte
	// token is the secret in the path, if the webhook has one.
	token string
	// answerBy is when the API server gives up on the answer, or zero if it didn't say.
	answerBy time.Time
}

type reviewedObject struct {
	Metadata struct {
		metav1.ObjectMeta `json:",inline"`
		ManagedFields     skipped `json:"managedFields"`
	} `json:"metadata"`
}

type skipped struct{}

func (*skipped) UnmarshalJSON([]byte) error { return nil }

func (r *request) view(o *reviewedObject) *object.Object {
	if o == nil {
		return nil
	}
	return object.NewObject(schema.GroupKind{Group: r.Kind.Group, Kind: r.Kind.Kind}, &o.Metadata.ObjectMeta)
}

// orphans says whether a delete asks that the object's dependents stay. Without
// an option, the API server goes by the finalizer that the object already has.
func (r *request) orphans() bool {
	switch {
	case r.Options.OrphanDependents != nil:
		return *r.Options.OrphanDependents
	case r.Options.PropagationPolicy != "":
		return r.Options.PropagationPolicy == metav1.DeletePropagationOrphan
	}
	return r.OldObject != nil && slices.Contains(r.OldObject.Metadata.Finalizers, metav1.FinalizerOrphanDependents)
}

// lenient reads what encoding/json would. The second version is used as it makes one pass and not two.
var lenient = jsonv2.JoinOptions(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))

func decode(body []byte) (*request, error) {
	var review struct {
		metav1.TypeMeta `json:",inline"`
		Request         *request `json:"request"`
	}
	var limit tooLarge
	switch err := jsonv2.Unmarshal(body, &review, lenient, limitValues(body)); {
	case errors.As(err, &limit):
		return nil, limit
	case err != nil:
		return nil, malformed("the body is not an AdmissionReview: " + err.Error())
	case review.TypeMeta != reviewType:
		return nil, malformed(fmt.Sprintf("the body is not an AdmissionReview of %s, but %.60q of %.60q", reviewType.APIVersion, review.Kind, review.APIVersion))
	case review.Request == nil || review.Request.UID == "":
		return nil, malformed("the AdmissionReview has no request with a uid")
	}
	review.Request.body = body
	return review.Request, review.Request.checkSizes()
}

// limitValues stops one decoding once it has stored maxValues values. What it skips doesn't count.
func limitValues(body []byte) jsonv2.Options {
	// No byte counts for more than two values, so an ordinary review needs no counting.
	if 2*len(body) <= maxValues {
		return jsonv2.JoinOptions()
	}
	values := 0
	return jsonv2.WithUnmarshalers(jsonv2.UnmarshalFromFunc(func(_ *jsontext.Decoder, target any) error {
		values++
		if _, ok := target.(*metav1.OwnerReference); ok {
			// Even an empty reference takes the room of five strings.
			values += 4
		}
		if values > maxValues {
			return tooLarge(fmt.Sprintf("the review's metadata is over the limit of %d values", maxValues))
		}
		// This leaves the value to the ordinary decoder.
		return errors.ErrUnsupported
	}))
}

func (r *request) checkSizes() error {
	names := []string{string(r.UID), r.Kind.Group, r.Kind.Kind, r.Namespace, r.Name, r.UserInfo.Username}
	for _, o := range []*reviewedObject{r.Object, r.OldObject} {
		if o == nil {
			continue
		}
		// The binding is an annotation that is decoded in its turn.
		if err := validation.ValidateAnnotationsSize(o.Metadata.Annotations); err != nil {
			return tooLarge(err.Error())
		}
		names = append(names, o.Metadata.Name, o.Metadata.GenerateName, o.Metadata.Namespace, string(o.Metadata.UID))
	}
	if slices.ContainsFunc(names, func(name string) bool { return len(name) > maxName }) {
		return tooLarge(fmt.Sprintf("a name in the review is over the limit of %d bytes", maxName))
	}
	return nil
}

// whole decodes the request's objects in full.
func whole[T any](r *request) (object, old *T, err error) {
	if countValues(r.body) > maxWholeValues {
		return nil, nil, tooLarge(fmt.Sprintf("the review is over the limit of %d values for objects that are read whole", maxWholeValues))
	}
	var review struct {
		Request struct {
			Object    *T `json:"object"`
			OldObject *T `json:"oldObject"`
		} `json:"request"`
	}
	err = kjson.Unmarshal(r.body, &review)
	return review.Request.Object, review.Request.OldObject, err
}

// countValues counts the keys and values of valid JSON, nested ones included, and stores none of them.
func countValues(body []byte) (values int) {
	for decoder := jsontext.NewDecoder(bytes.NewBuffer(body), lenient); ; {
		token, err := decoder.ReadToken()
		if err != nil {
			return values
		}
		if kind := token.Kind(); kind != '}' && kind != ']' {
			values++
		}
	}
}

// propagation is the policy that a delete is made with. It is empty where the default applies.
func (r *request) propagation() metav1.DeletionPropagation {
	if r.orphans() {
		return metav1.DeletePropagationOrphan
	}
	return r.Options.PropagationPolicy
}
