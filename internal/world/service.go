package world

import (
	"context"

	"belay.dev/belay/internal/inventory"
	"belay.dev/belay/internal/kube"
)

// Of is [Load] for the service, which has the policies' objects in its inventory already.
func Of(ctx context.Context, view *inventory.View, c *kube.Reader) *World {
	in, unsure := Policies(ctx, c)
	return &World{View: view, Input: in, Unsure: unsure, client: c, scopes: map[string]*scope{}}
}
