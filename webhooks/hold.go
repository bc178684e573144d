package webhooks

import (
	"context"
	"fmt"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"belay.dev/belay/internal/inventory"
	"belay.dev/belay/internal/route"
	"belay.dev/belay/policy/object"
	"belay.dev/belay/policy/protection"
	"belay.dev/belay/policy/teardown"
)

// hold refuses the removal of what a terminating namespace's dependents still need.
func (h *handlers) hold(_ context.Context, view *inventory.View, req *request) (answer, error) {
	o := req.view(req.OldObject)
	if o == nil {
		return answer{}, malformed("the request has no oldObject")
	}
	// A delete by name passes, so that revocation is never delayed and an operator can clean up after itself.
	if h.byName(req) || o.Namespace == "" || o.Terminating() || h.unheldByMemory(view, req, o) {
		return answer{}, nil
	}
	return h.held(view, req, o)
}

// unheldByMemory spares most objects a live read of their namespace.
func (h *handlers) unheldByMemory(view *inventory.View, req *request, o *object.Object) bool {
	cached := view.Cached(object.Mark{Ref: object.NamespaceRef(o.Namespace)})
	if cached == nil {
		return false
	}
	t := view.Set.Teardown.ForNamespace(cached)
	if cached.Terminating() {
		_, held := view.Held(t, o)
		return !held
	}
	// The caller may have deleted the namespace a moment ago. Only a hold list promises to cover that moment.
	return !t.Lists(o) && !h.Callers.ControlPlane(req.UserInfo.Username)
}

// held gives the answer of the one hold of an object's namespace, whichever kinds of policy take part in it.
func (h *handlers) held(view *inventory.View, req *request, o *object.Object) (answer, error) {
	t, err := liveTeardown(view, o.Namespace)
	if t.Namespace == nil {
		return answer{}, err
	}
	explanation, held := view.Held(t, o)
	if !held {
		return answer{}, nil
	}
	user := req.UserInfo.Username
	message := fmt.Sprintf("%s %q is held: %s%s", strings.ToLower(o.Kind.Kind), o.Name, explanation, h.Callers.Note(user))
	// A 404 has the API server go on with the next object of a collection. The garbage collector
	// never gets one, since it would take the object for gone and delete what that owns.
	goesThroughKind := req.Name == "" || user == route.NamespaceController
	if goesThroughKind && view.Skips(t, o) {
		skipped := notFound(message)
		skipped.warnings = []string{message}
		return skipped, nil
	}
	return refuse(message), nil
}

// confirmHold says whether a ProtectionPolicy's refusal stands. In a terminating namespace the one hold decides that,
// since it knows of every policy. Kubernetes' controllers and collection deletes get its answer too, which is then returned.
func (h *handlers) confirmHold(view *inventory.View, req *request, r protection.Refusal) (stands bool, refusal *metav1.Status) {
	if r.Audit || r.ByCollector || r.Until.IsZero() {
		return true, nil
	}
	a, err := h.held(view, req, r.Target)
	switch {
	case a.refusal == nil:
		return err != nil, nil
	case h.byName(req):
		return true, nil
	}
	return true, a.refusal
}

// byName says that a request is neither a collection delete, nor made by the namespace controller or the garbage collector.
func (h *handlers) byName(req *request) bool {
	return req.Name != "" && !h.Callers.ControlPlane(req.UserInfo.Username)
}

// liveTeardown reads a namespace live, since it may just have been deleted, released or replaced. It is empty if there is none.
func liveTeardown(view *inventory.View, name string) (teardown.Teardown, error) {
	mark := object.Mark{Ref: object.NamespaceRef(name)}
	ns, err := view.Live().Read(mark)
	if cached := view.Cached(mark); err != nil && cached.Terminating() {
		// With no answer the object would go where the webhook fails open. A refusal costs only a retry.
		ns = cached
	}
	if ns == nil {
		return teardown.Teardown{}, err
	}
	return view.Set.Teardown.ForNamespace(ns), nil
}
