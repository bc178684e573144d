package webhooks

import (
	"context"
	"fmt"

	"belay.dev/belay/internal/inventory"
)

// guard stops a right to patch from becoming a right to delete. The API server
// calls it only for someone who may not delete the object.
func guard(ctx context.Context, view *inventory.View, req *request) (answer, error) {
	old, child := req.view(req.OldObject), req.view(req.Object)
	if old == nil || child == nil {
		return answer{}, malformed("the request is not an update")
	}
	changed := view.Set.Guard(old, child, &lookup{View: view, ctx: ctx, req: req})
	if changed == "" {
		return answer{}, nil
	}
	return refuse(fmt.Sprintf("%s: changing its %s decides whether Belay deletes it, so it takes the right to delete it, which %s lacks; leave that as it is, or ask for the right",
		child.Ref, changed, req.UserInfo.Username)), nil
}
