package webhooks

import (
	"context"
	"slices"
	"time"

	"belay.dev/belay/internal/inventory"
	"belay.dev/belay/internal/waiting"
	"belay.dev/belay/policy/protection"
)

// waitOut holds a client's delete while all that refuses it may end by itself, as when an operator's last objects are being
// deleted. It returns the refusals that are left and, if the client should come back for more waiting, after how long.
func (h *handlers) waitOut(ctx context.Context, view *inventory.View, req *request, deletion protection.Request, refusals []protection.Refusal) ([]protection.Refusal, time.Duration) {
	wait := commonWait(refusals)
	// A dry run is a question, and a collection's delete can't be retried for one object.
	if wait == nil || req.DryRun || req.Name == "" || !h.genuine(req) {
		return refusals, 0
	}
	attempt := waiting.Request{User: req.UserInfo.Username, Since: wait.Since, Deadline: wait.Deadline, AnswerBy: req.answerBy}
	outcome := h.Room.Wait(ctx, attempt, func(ctx context.Context) bool {
		deletion.Now = time.Now()
		now, err := view.WithContext(ctx).CheckDelete(deletion)
		if err != nil && !anyEnforced(now) {
			return false
		}
		refusals = now
		return commonWait(now) == nil
	})
	return refusals, outcome.RetryAfter
}

// commonWait is the wait that ends first. It is nil if nothing refuses, or if some refusal is not one to wait for.
func commonWait(refusals []protection.Refusal) *protection.Wait {
	enforced := slices.DeleteFunc(slices.Clone(refusals), func(r protection.Refusal) bool { return r.Audit })
	if len(enforced) == 0 || slices.ContainsFunc(enforced, func(r protection.Refusal) bool { return r.Wait == nil }) {
		return nil
	}
	return slices.MinFunc(enforced, func(a, b protection.Refusal) int { return a.Wait.Deadline.Compare(b.Wait.Deadline) }).Wait
}
