package webhooks

import (
	"cmp"
	"context"
	"time"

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

// helmDelete judges the delete of an object that Helm has installed. In an uninstall it first waits until the
// dependents that need the object have gone. Then it asks protection, whose own webhook is not called for such a delete.
func (h *handlers) helmDelete(ctx context.Context, view *inventory.View, req *request) (answer, error) {
	// A read that fails here is made again by helmDeleteAgain, which reports the error.
	turn, _ := h.awaitTurn(ctx, view, req, false)
	if turn.Refusal != "" {
		return answerOf(turn), nil
	}
	if turn.Waited {
		// The policies may have changed meanwhile.
		view = h.inv.Forecast(ctx)
	}
	a, err := h.protect(ctx, view, req)
	if err != nil && turn.Waited {
		// The wait may have left protection too little time. The next attempt won't wait, and so has all of it.
		return tryLater("the wait is over, and protection has yet to be checked", time.Second), nil
	}
	a.warnings = append(turn.Warnings, a.warnings...)
	return a, err
}

// helmDeleteAgain follows helmDelete, and catches a request whose first replica ended while it waited.
func (h *handlers) helmDeleteAgain(ctx context.Context, view *inventory.View, req *request) (answer, error) {
	turn, err := h.awaitTurn(ctx, view, req, true)
	if !turn.Waited {
		return answerOf(turn), err
	}
	// That replica would have asked protection last. If it did, nothing may be recorded twice, so this asks as a dry run does.
	question := *req
	question.DryRun = true
	a, err := h.protect(ctx, view, &question)
	// This call has less time than helmDelete. To refuse for lack of it would refuse every attempt.
	if a.refusal == nil || ctx.Err() != nil {
		return answer{}, cmp.Or(err, ctx.Err())
	}
	// The next attempt gets helmDelete's answer, with its warnings and its event.
	return tryLater(a.refusal.Message, time.Second), nil
}

func (h *handlers) awaitTurn(ctx context.Context, view *inventory.View, req *request, again bool) (uninstall.Answer, error) {
	o := req.view(req.OldObject)
	if o == nil {
		return uninstall.Answer{}, malformed("the request has no oldObject")
	}
	// Belay may act as the user that the review names, so only the API server may send it.
	if !h.genuine(req) || req.DryRun {
		return uninstall.Answer{}, nil
	}
	return h.Uninstalls.Delete(ctx, view, uninstall.Delete{Object: o, User: req.UserInfo, Propagation: req.propagation(), Again: again, AnswerBy: req.answerBy})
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
