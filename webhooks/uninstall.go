package webhooks

import (
	"context"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"belay.dev/belay/internal/inventory"
	"belay.dev/belay/policy"
)

// uninstall defers the delete of an object that the dependents of a Helm release still need.
//
// It answers 404, since Helm takes that for success, and with --wait waits until the object has really gone.
func (h *handlers) uninstall(ctx context.Context, view *inventory.View, req *request) (answer, error) {
	o := req.view(req.OldObject)
	if o == nil {
		return answer{}, malformed("the request has no oldObject")
	}
	// Belay will make this delete with its own rights, so only the API server may ask for it.
	if !h.genuine(req) {
		return answer{}, nil
	}
	offer, err := h.deferrer.Consider(ctx, view.Set, o)
	if offer == nil {
		return answer{}, err
	}
	// A delete that protection refuses must not be made later.
	refusals, _ := view.CheckDelete(h.deleteRequest(req, o))
	if slices.ContainsFunc(refusals, func(r policy.Refusal) bool { return !r.Audit }) {
		return answer{}, nil
	}
	if !req.DryRun {
		propagation := req.Options.PropagationPolicy
		if req.orphans() {
			propagation = metav1.DeletePropagationOrphan
		}
		if err := h.deferrer.Store(ctx, offer, propagation, req.UserInfo.Username); err != nil {
			return answer{}, err
		}
	}
	a := answer{warnings: []string{offer.Explain()}}
	if offer.Defers {
		a.refusal = notFound(offer.Explain()).refusal
	}
	return a, nil
}
