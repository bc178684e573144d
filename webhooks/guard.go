package webhooks

import (
	"context"
	"fmt"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"belay.dev/belay/internal/inventory"
	"belay.dev/belay/policy/object"
)

// One review asks about a user's rights in at most this many namespaces for each kind. More take the right in all.
const maxNamespacesAsked = 32

// guard stops a right to patch from becoming a right to delete. The API server
// calls it only for someone who may not delete the object that they change.
func (h *handlers) guard(ctx context.Context, view *inventory.View, req *request) (answer, error) {
	if req.Kind.Group == "" && req.Kind.Kind == "Binding" {
		return h.guardBinding(ctx, view, req)
	}
	old, updated := req.view(req.OldObject), req.view(req.Object)
	if old == nil || updated == nil {
		return answer{}, malformed("the request is not an update")
	}
	return h.guardChange(ctx, view, req, old, updated, newUpdateLookup(ctx, view, req, old))
}

// guardChange judges a change to an object. The cluster's Content must tell the old object from the updated one.
func (h *handlers) guardChange(ctx context.Context, view *inventory.View, req *request, old, updated *object.Object, cluster object.Cluster) (answer, error) {
	user := req.UserInfo.Username
	if changed := view.Set.Ownership.Guard(old, updated, cluster); changed != "" {
		return refuse(fmt.Sprintf("%s: changing its %s decides whether Belay deletes it, so it takes the right to delete it, which %s lacks; leave that as it is, or ask for the right",
			updated.Ref, changed, user)), nil
	}
	// A namespace's labels exempt its objects only from someone who can't put those labels back.
	if changed := view.Set.Ownership.GuardUnselected(old, updated, cluster); changed != "" {
		if relabels, err := h.mayRelabel(ctx, req, updated.Namespace); relabels || err != nil {
			return refuse(fmt.Sprintf("%s: changing its %s decides whether Belay deletes it once a policy selects its namespace, whose labels %s may change, so it takes the right to delete it; leave that as it is, or ask for the right",
				updated.Ref, changed, user)), err
		}
	}
	index := &inventory.FreshIndex{View: view, Updated: old}
	for _, change := range view.Set.Ownership.GuardOthers(old, updated, cluster, index, time.Now()) {
		// An operator that may delete the children by itself gains nothing by having Belay do so.
		if allowed, err := h.mayDeleteAll(ctx, view, req, change.Children); !allowed {
			return refuse(fmt.Sprintf("%s: changing its %s decides whether Belay deletes other objects, so it takes the right to delete either it or them, which %s lacks; leave that as it is, or ask for the right",
				updated.Ref, change.What, user)), err
		}
	}
	return answer{}, index.Err
}

// mayDeleteAll says whether the user may delete each of those kinds in those namespaces.
func (h *handlers) mayDeleteAll(ctx context.Context, view *inventory.View, req *request, places []object.Ref) (bool, error) {
	byKind := map[schema.GroupKind][]string{}
	for _, place := range places {
		byKind[place.Kind] = append(byKind[place.Kind], place.Namespace)
	}
	for kind, namespaces := range byKind {
		resource := view.Set.Kinds()[kind].Resource.GroupResource()
		everywhere, err := h.mayDelete(ctx, req, resource, "")
		if everywhere {
			continue
		}
		if err != nil || len(namespaces) > maxNamespacesAsked {
			return false, err
		}
		for _, namespace := range namespaces {
			if allowed, err := h.mayDelete(ctx, req, resource, namespace); !allowed {
				return false, err
			}
		}
	}
	return true, nil
}

// updateLookup lets an expression be evaluated both before and after the update under review.
type updateLookup struct {
	*lookup
	old     *object.Object
	decoded func() ([2]*object.Content, error)
}

func newUpdateLookup(ctx context.Context, view *inventory.View, req *request, old *object.Object) *updateLookup {
	return &updateLookup{&lookup{View: view, ctx: ctx, req: req}, old, sync.OnceValues(func() ([2]*object.Content, error) {
		updated, old, err := whole[object.Content](req)
		return [2]*object.Content{old, updated}, err
	})}
}

// Content implements object.Cluster.
func (l *updateLookup) Content(o *object.Object) (object.Content, error) {
	if o.UID != l.old.UID {
		return l.View.Content(o)
	}
	versions, err := l.decoded()
	switch {
	case err != nil:
		return nil, err
	case o == l.old:
		return *versions[0], nil
	}
	return *versions[1], nil
}
