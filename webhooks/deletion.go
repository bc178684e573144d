package webhooks

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"belay.dev/belay/internal/inventory"
	"belay.dev/belay/internal/requester"
	"belay.dev/belay/policy/graph"
	"belay.dev/belay/policy/object"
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
	if h.genuine(req) && !req.DryRun && owner.Owning() {
		go func() { recorded <- requester.New(h.inv.API(), h.Namespace).Record(ctx, owner, req.UserInfo.Username) }()
	} else {
		recorded <- nil
	}
	var a answer
	switch {
	case h.Callers.ControlPlane(req.UserInfo.Username):
		// It shows its warnings to nobody.
	case req.Name == "" && !owner.Owning():
		// Most objects of a parent's kind have no children below them, and there is no time to look.
	case req.Name == "":
		// A collection delete has its objects reviewed one after another, within one timeout, and shows equal warnings once.
		a.warnings = []string{"some of these objects have children that go with them, unless the delete is an orphaning one"}
	default:
		counting, cancel := context.WithTimeout(ctx, countingTime)
		defer cancel()
		deletion, err := view.WithContext(counting).Explore(owner, time.Now())
		a.warnings = cascadeWarning(owner, deletion, err != nil)
		// The recovery webhook tells of a namespace's disks, and of a claim's own.
		if h.genuine(req) && owner.Kind != object.KindNamespace && owner.Kind != object.KindClaim {
			a.warnings = append(a.warnings, diskWarnings(h.Volumes.Fates(ctx, takenObjects(deletion)...), false)...)
		}
	}
	// The cascade may begin as soon as the API server has the answer, so the name must be stored first.
	if err := <-recorded; err != nil {
		h.log.Error(err, "The record of a cascade will lack its user", "owner", owner.String(), "ownerUID", owner.UID, "user", req.UserInfo.Username)
	}
	return a, nil
}

// cascadeWarning gives counts alone, since the caller may have no right to see the children or their namespaces.
// Partial says that there may be more than the deletion shows.
func cascadeWarning(target *object.Object, deletion *graph.Deletion, partial bool) []string {
	children := slices.DeleteFunc(deletion.Children(), func(child *graph.Taken) bool { return object.NamespaceRef(child.Namespace) == target.Ref })
	amount := describeChildren(children)
	switch {
	case len(children) > 0 && partial:
		amount = "at least " + amount
	case len(children) > 0:
	case partial && target.Owning():
		amount = "its children, which could not be counted"
	default:
		return nil
	}
	warning := fmt.Sprintf("deleting %s %q also deletes %s; belay plan lists what goes", strings.ToLower(target.Kind.Kind), target.Name, amount)
	if target.Kind != object.KindNamespace {
		warning += ", and --cascade=orphan keeps it"
	}
	warnings := []string{warning}
	if pausing, _ := deletion.Pausing(); len(pausing) > 0 {
		warnings = append(warnings, "that passes a cascadeLimit, so the cascade will pause until it is approved")
	}
	return warnings
}

// describeChildren gives a text such as "5 children: 3 whole namespaces, and 2 more in 1 namespace".
func describeChildren(children []*graph.Taken) string {
	wholeNamespaces, inNamespaces := 0, map[string]bool{}
	for _, child := range children {
		if child.Kind == object.KindNamespace {
			wholeNamespaces++
		} else if child.Namespace != "" {
			inNamespaces[child.Namespace] = true
		}
	}
	where := ""
	if len(inNamespaces) > 0 {
		where = " in " + count(len(inNamespaces), "namespace", "namespaces")
	}
	total := count(len(children), "child", "children")
	if wholeNamespaces == 0 {
		return total + where
	}
	total += ": " + count(wholeNamespaces, "whole namespace", "whole namespaces")
	if others := len(children) - wholeNamespaces; others > 0 {
		total += fmt.Sprintf(", and %d more%s", others, where)
	}
	return total
}

func count(n int, one, many string) string {
	if n == 1 {
		return "1 " + one
	}
	return fmt.Sprintf("%d %s", n, many)
}
