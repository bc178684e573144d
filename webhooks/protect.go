package webhooks

import (
	"context"
	"fmt"
	"slices"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"belay.dev/belay/internal/inventory"
	"belay.dev/belay/internal/metrics"
	"belay.dev/belay/internal/policykind"
	"belay.dev/belay/internal/report"
	"belay.dev/belay/policy/object"
	"belay.dev/belay/policy/protection"
)

// listingBudget is the time for protection's reads. The questions about the caller's rights get the rest.
const listingBudget = slowBudget - lookupBudget

// protect refuses the delete of what a ProtectionPolicy protects, and of whatever would take that along.
func (h *handlers) protect(ctx context.Context, view *inventory.View, req *request) (a answer, _ error) {
	if req.Operation == admissionv1.Create || req.Operation == admissionv1.Update {
		return h.guardProtection(ctx, view, req)
	}
	o := req.view(req.OldObject)
	if o == nil {
		return answer{}, malformed("the request has no oldObject")
	}
	deletion := h.deleteRequest(req, o)
	if protection.Lifted(o) {
		return h.overridden(ctx, view, req, deletion), nil
	}
	refusals, err := objections(ctx, view, deletion)
	refusals, pause := h.waitOut(ctx, view, req, deletion, refusals)
	if pause > 0 {
		enforced := refusals[slices.IndexFunc(refusals, func(r protection.Refusal) bool { return !r.Audit })]
		return tryLater(h.explain(ctx, view, req, enforced), pause), nil
	}
	for _, r := range refusals {
		stands, held := h.confirmHold(view, req, r)
		if !stands {
			continue
		}
		message := h.explain(ctx, view, req, r)
		// The second of the two webhooks would only repeat the warning, without the names.
		if h.genuine(req) || !r.Audit {
			// Helm and some other clients show a warning, but not the text of an error.
			a.warnings = append(a.warnings, message)
		}
		if !r.Audit && a.refusal == nil {
			a.refusal = refuse(message).refusal
			a.refusal.Details = &metav1.StatusDetails{Causes: []metav1.StatusCause{{Type: r.Cause()}}}
			if held != nil {
				a.refusal = held
			}
		}
		h.recordRefusal(view, req, r)
	}
	if a.refusal != nil {
		return a, nil
	}
	if warning := view.DeleteWarning(deletion); warning != "" {
		a.warnings = append(a.warnings, warning)
	}
	return a, err
}

// objections asks the policies about a delete. An error means that there may be more.
func objections(ctx context.Context, view *inventory.View, deletion protection.Request) ([]protection.Refusal, error) {
	listing, cancel := context.WithTimeout(ctx, listingBudget)
	defer cancel()
	refusals, err := view.WithContext(listing).WithNewKinds(deletion).CheckDelete(deletion)
	// An upgrade deletes a role right after it has made that role's successor, which the watches may not have shown yet.
	if deletion.Object.Kind.Group == object.RBACGroup && deletion.Caller == protection.Anyone && anyEnforced(refusals) && listing.Err() == nil {
		time.Sleep(cacheGrace)
		refusals, err = view.WithContext(listing).CheckDelete(deletion)
	}
	if err == nil || anyEnforced(refusals) {
		return refusals, err
	}
	// With no answer the object would go where the webhook fails open. The first error stands if the cache knows no more.
	if remembered, _ := view.ForecastDelete(deletion); anyEnforced(remembered) {
		return remembered, err
	}
	return refusals, err
}

func anyEnforced(refusals []protection.Refusal) bool {
	return slices.ContainsFunc(refusals, func(r protection.Refusal) bool { return !r.Audit })
}

func (h *handlers) deleteRequest(req *request, o *object.Object) protection.Request {
	r := protection.Request{Object: o, User: req.UserInfo.Username, Propagation: req.propagation(), Now: time.Now()}
	if user := req.UserInfo.Username; h.Callers.ControlPlane(user) {
		r.Caller = protection.Sweeper
	} else if h.Callers.ReplacesPods(user, o.Kind) {
		r.Caller = protection.WorkloadController
	}
	return r
}

// explain gives the text of a refusal, with only what the user of a request may see and do.
func (h *handlers) explain(ctx context.Context, view *inventory.View, req *request, r protection.Refusal) string {
	mayNotLabel := func(o *object.Object) bool { return !h.mayLabel(ctx, view, req, o) }
	return view.Set.Protection.Explain(r, protection.Audience{
		User:     req.UserInfo,
		MaySee:   func(o *object.Object) bool { return h.maySee(ctx, view, req, o) },
		MayLabel: !r.Audit && !slices.ContainsFunc(r.ToLabel(), mayNotLabel),
	})
}

// recordRefusal names nothing in the event but what the user asked to delete, since a policy's
// events are in the namespace default. The log and the policy's status have the rest.
func (h *handlers) recordRefusal(view *inventory.View, req *request, r protection.Refusal) {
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
	subject := "it"
	if r.Object.UID != r.Target.UID {
		subject = "something that would go with it"
	}
	user := req.UserInfo.Username
	h.log.Info("A ProtectionPolicy objected to a delete", "policy", r.Policy, "result", result, "object", r.Target.String(), "user", user,
		"protected", r.Object.String(), "reason", r.Reason(func(*object.Object) bool { return true }))
	h.protectionEvent(view, r.Policy, r.Target.String(), reason, fmt.Sprintf("the delete of %s by %s: %s is protected, as %s", r.Target.Ref, user, subject, r.Summary()))
}

func (h *handlers) protectionEvent(view *inventory.View, policy, subject string, reason report.Reason, note string) {
	for _, p := range view.Set.Protection.Policies {
		if p.Name == policy {
			h.Events.OnPolicy(policykind.Protection, p, subject, reason, note)
		}
	}
}
