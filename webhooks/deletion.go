package webhooks

import (
	"context"
	"fmt"
	"strings"
	"time"

	"belay.dev/belay/internal/inventory"
	"belay.dev/belay/internal/requester"
	"belay.dev/belay/policy"
)

// A delete waits no longer than this for the count in its warning.
const countingTime = time.Second

// deletion tells whoever deletes an owner how much goes with it, and records their name. It never refuses.
func (h *handlers) deletion(ctx context.Context, view *inventory.View, req *request) (answer, error) {
	owner := req.view(req.OldObject)
	if owner == nil {
		return answer{}, malformed("the request has no oldObject")
	}
	if owner.Terminating() || req.orphans() {
		return answer{}, nil
	}
	recorded := make(chan error, 1)
	if h.genuine(req) && !req.DryRun {
		go func() { recorded <- requester.New(h.inv.API(), h.Namespace).Record(ctx, owner, req.UserInfo.Username) }()
	} else {
		recorded <- nil
	}
	var a answer
	switch {
	case h.Callers.ControlPlane(req.UserInfo.Username):
		// It shows its warnings to nobody.
	case req.Name == "":
		// A collection delete has its objects reviewed one after another, within one timeout, and shows equal warnings once.
		a.warnings = []string{"some of these objects have children that go with them, unless the delete is an orphaning one"}
	default:
		counting, cancel := context.WithTimeout(ctx, countingTime)
		defer cancel()
		a.warnings = cascadeWarning(owner, view.Set.Reach(counting, owner, view, view, time.Now()))
	}
	// The cascade may begin as soon as the API server has the answer, so the name must be stored first.
	if err := <-recorded; err != nil {
		h.log.Error(err, "The record of a cascade will lack its user", "owner", owner.String(), "ownerUID", owner.UID, "user", req.UserInfo.Username)
	}
	return a, nil
}

// cascadeWarning gives counts alone, since the caller may have no right to see the children or their namespaces.
func cascadeWarning(owner *policy.Object, reach policy.Reach) []string {
	if reach.Children == 0 && !reach.Partial {
		return nil
	}
	amount := count(reach.Children, "child", "children")
	if reach.InNamespaces > 0 {
		amount += " in " + count(reach.InNamespaces, "namespace", "namespaces")
	}
	if reach.Namespaces > 0 {
		amount += ", including " + count(reach.Namespaces, "whole namespace", "whole namespaces")
	}
	switch {
	case reach.Children == 0:
		amount = "its children, which could not be counted"
	case reach.Partial:
		amount = "at least " + amount
	}
	return []string{fmt.Sprintf("deleting %s %q also deletes %s; belay plan lists what goes, and --cascade=orphan keeps it", strings.ToLower(owner.Kind.Kind), owner.Name, amount)}
}

func count(n int, one, many string) string {
	if n == 1 {
		return "1 " + one
	}
	return fmt.Sprintf("%d %s", n, many)
}
