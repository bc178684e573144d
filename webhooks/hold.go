package webhooks

import (
	"context"
	"fmt"
	"strings"
	"time"

	"belay.dev/belay/internal/inventory"
	"belay.dev/belay/policy"
)

// hold refuses the removal of what a terminating namespace's dependents still need.
func (h *handlers) hold(ctx context.Context, view *inventory.View, req *request) (answer, error) {
	o := req.view(req.OldObject)
	if o == nil {
		return answer{}, malformed("the request has no oldObject")
	}
	// A delete by name passes, so that revocation is never delayed and an operator can clean up after itself.
	user := req.UserInfo.Username
	if req.Name != "" && !h.Callers.ControlPlane(user) || o.Namespace == "" || o.Terminating() {
		return answer{}, nil
	}
	mark := policy.Mark{Ref: policy.Ref{Kind: policy.KindNamespace, Name: o.Namespace}}
	cached := view.Cached(mark)
	if cached.Terminating() && !view.Set.Teardown(cached).Holds(o) {
		return answer{}, nil
	}
	// The caller may have deleted the namespace a moment ago, or another of its name may have replaced it.
	ns, err := view.Live().Read(mark)
	if err != nil && cached.Terminating() {
		// With no answer the object would go where the webhook fails open. A refusal costs only a retry.
		ns = cached
	}
	if ns == nil {
		return answer{}, err
	}
	t := view.Set.Teardown(ns)
	if !t.Holding() || !t.Holds(o) || time.Now().After(t.Deadline()) {
		return answer{}, nil
	}
	// The label that ends a hold is a write that others can refuse, so a hold that is over needs none.
	state := h.inv.HoldState(ctx, t)
	if state.Over {
		return answer{}, nil
	}
	return refuse(fmt.Sprintf("%s %q is held: %s%s", strings.ToLower(o.Kind.Kind), o.Name, state.Explanation, h.Callers.Note(user))), nil
}
