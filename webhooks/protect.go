package webhooks

import (
	"context"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"belay.dev/belay/internal/inventory"
	"belay.dev/belay/internal/metrics"
	"belay.dev/belay/internal/policykind"
	"belay.dev/belay/internal/report"
	"belay.dev/belay/policy"
)

// protect refuses the delete of what a ProtectionPolicy protects, and of whatever would take that along.
func (h *handlers) protect(ctx context.Context, view *inventory.View, req *request) (a answer, _ error) {
	o := req.view(req.OldObject)
	if o == nil {
		return answer{}, malformed("the request has no oldObject")
	}
	// The lists get most of the time, and the questions about the caller's rights the rest.
	listing, cancel := context.WithTimeout(ctx, slowBudget-lookupBudget)
	defer cancel()
	refusals, err := view.WithContext(listing).CheckDelete(h.deleteRequest(req, o))
	if err != nil && len(refusals) == 0 {
		// With no answer the object would go where the webhook fails open. The first error stands if the cache knows no more.
		refusals, _ = view.ForecastDelete(h.deleteRequest(req, o))
	}
	for _, r := range refusals {
		message := view.Set.ExplainRefusal(r, o, func(other *policy.Object) bool { return h.maySee(ctx, view, req, other) })
		// Helm and some other clients show a warning, but not the text of an error.
		if a.warnings = append(a.warnings, message); !r.Audit && a.refusal == nil {
			a.refusal = refuse(message).refusal
			// A 403 would end the namespace controller's sweep of that kind, where a 404 skips the one object.
			// Pods are the exception: while one is skipped, nothing else in the namespace is deleted.
			if !r.Until.IsZero() && req.Name == "" && o.Kind != (schema.GroupKind{Kind: "Pod"}) {
				a.refusal = notFound(message).refusal
			}
		}
		h.recordRefusal(view, req, o, r)
	}
	if a.refusal != nil {
		return a, nil
	}
	return a, err
}

func (h *handlers) deleteRequest(req *request, o *policy.Object) policy.DeleteRequest {
	r := policy.DeleteRequest{Object: o, Orphan: req.orphans(), Now: time.Now()}
	if user := req.UserInfo.Username; h.Callers.ControlPlane(user) {
		r.Caller = policy.Sweeper
	} else if h.Callers.ReplacesPods(user, o.Kind) {
		r.Caller = policy.WorkloadController
	}
	return r
}

func (h *handlers) recordRefusal(view *inventory.View, req *request, o *policy.Object, r policy.Refusal) {
	if req.DryRun || !h.genuine(req) {
		return
	}
	reason, result := report.DeleteRefused, "refused"
	if r.Audit {
		reason, result = report.WouldRefuse, "audited"
	} else if !r.Until.IsZero() {
		reason, result = report.Held, "held"
	}
	metrics.ProtectionRefusals.WithLabelValues(r.Policy, result).Inc()
	p := view.Set.Protections[slices.IndexFunc(view.Set.Protections, func(p *policy.ProtectionPolicy) bool { return p.Name == r.Policy })]
	h.Events.OnPolicy(policykind.Protection, p, o.String(), reason, fmt.Sprintf("the delete of %s by %s: %s is protected, as %s",
		o.Ref, req.UserInfo.Username, r.Object.Ref, r.Reason(func(*policy.Object) bool { return true })))
}
