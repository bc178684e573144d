package webhooks

import (
	"context"

	"belay.dev/belay/internal/helm"
	"belay.dev/belay/internal/inventory"
	"belay.dev/belay/internal/uninstall"
	"belay.dev/belay/policy/object"
	"belay.dev/belay/policy/v1alpha1"
)

// beginUninstall notes on Helm's record who is uninstalling the release. If protection refuses the uninstall, the record
// keeps all that it had. Refusing the update would leave no note, and Helm would go on to delete all the same.
func (h *handlers) beginUninstall(ctx context.Context, view *inventory.View, req *request) (answer, error) {
	old, next := req.view(req.OldObject), req.view(req.Object)
	if old == nil || next == nil {
		return answer{}, malformed("the request is not an update")
	}
	record, isRecord := helm.RecordOf(old)
	if !isRecord || !h.genuine(req) {
		return answer{}, nil
	}
	content, oldContent, err := whole[helm.Content](req)
	if err != nil {
		return answer{}, err
	}
	beginning, err := h.Uninstalls.Begin(ctx, view, uninstall.Update{
		Record: record, Content: *content, User: req.UserInfo, DryRun: req.DryRun,
		Visible: func(o *object.Object) bool { return h.maySee(ctx, view, req, o) },
	})
	if beginning.Note == "" {
		return answer{warnings: beginning.Warnings}, err
	}
	want := object.WithAnnotation(next, v1alpha1.AnnotationUninstall, beginning.Note)
	var restore []operation
	if beginning.Refused {
		want.Labels = old.Labels
		restore = []operation{{"add", "/data/release", oldContent.Data.Release}}
	}
	return answer{patch: append(patch(next, want), restore...), warnings: beginning.Warnings}, nil
}

// uninstall makes Helm's delete of an object wait until the dependents that need it have gone.
//
// The API server calls it twice. The second call, with again, catches a request whose first replica ended while it waited.
func (h *handlers) uninstall(again bool) handler {
	return func(ctx context.Context, view *inventory.View, req *request) (answer, error) {
		o := req.view(req.OldObject)
		if o == nil {
			return answer{}, malformed("the request has no oldObject")
		}
		// Belay may act as the user that the review names, so only the API server may send it.
		if !h.genuine(req) || req.DryRun {
			return answer{}, nil
		}
		a, err := h.Uninstalls.Delete(ctx, view, uninstall.Delete{Object: o, User: req.UserInfo, Propagation: req.propagation(), Again: again, CallTimeout: req.timeout})
		return answerOf(a), err
	}
}

// uninstallHook refuses the pre-delete hooks of an uninstall that protection has refused.
func (h *handlers) uninstallHook(ctx context.Context, _ *inventory.View, req *request) (answer, error) {
	hook := req.view(req.Object)
	if hook == nil {
		return answer{}, malformed("the request has no object")
	}
	if !h.genuine(req) {
		return answer{}, nil
	}
	a, err := h.Uninstalls.CreateHook(ctx, hook, req.UserInfo)
	return answerOf(a), err
}

func answerOf(a uninstall.Answer) answer {
	switch {
	case a.RetryAfter > 0:
		return tryLater(a.Refusal, a.RetryAfter)
	case a.Refusal != "":
		return refuse(a.Refusal)
	}
	return answer{warnings: a.Warnings}
}
