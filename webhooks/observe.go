package webhooks

import (
	"context"
	"time"

	jsonv2 "github.com/go-json-experiment/json"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"

	"belay.dev/belay/internal/inventory"
	"belay.dev/belay/internal/operator"
	"belay.dev/belay/policy/object"
)

// observe notes which account adds or removes an operator's finalizer. It allows every request, and reads nothing from the cluster.
func (h *handlers) observe(_ context.Context, _ *inventory.View, req *request) (answer, error) {
	account, isAccount := operator.AccountOf(req.UserInfo.Username)
	if !isAccount || req.DryRun || !h.genuine(req) || req.Object == nil || req.OldObject == nil {
		return answer{}, nil
	}
	// Other webhooks have no use for these, so a request's own decoding skips them.
	var review struct {
		Request struct {
			Options struct {
				FieldManager string `json:"fieldManager"`
			} `json:"options"`
			Object struct {
				Metadata struct {
					ManagedFields []metav1.ManagedFieldsEntry `json:"managedFields"`
				} `json:"metadata"`
			} `json:"object"`
		} `json:"request"`
	}
	if err := jsonv2.Unmarshal(req.body, &review, lenient, limitValues(req.body)); err != nil {
		return answer{}, malformed("the object's managedFields can't be read: " + err.Error())
	}
	extra := func(key string) string {
		if values := req.UserInfo.Extra[key]; len(values) == 1 {
			return values[0]
		}
		return ""
	}
	h.inv.Observer.Observe(operator.Update{
		Old: req.view(req.OldObject), New: req.view(req.Object),
		ManagedFields: review.Request.Object.Metadata.ManagedFields, FieldManager: review.Request.Options.FieldManager,
		Account: account, At: time.Now(),
		Pod: object.Mark{
			Ref: object.Ref{Kind: object.KindPod, Namespace: account.Namespace, Name: extra(serviceaccount.PodNameKey)},
			UID: types.UID(extra(serviceaccount.PodUIDKey)),
		},
	})
	return answer{}, nil
}
