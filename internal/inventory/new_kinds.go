package inventory

import (
	"context"
	"maps"
	"time"

	"belay.dev/belay/policy/object"
	"belay.dev/belay/policy/protection"
)

// discoveryBudget leaves most of a review's time to the lists that follow.
const discoveryBudget = time.Second

// WithNewKinds returns a view that also has the kinds that were installed a moment ago, if a delete could take a protected
// object of such a kind. Nothing can be refused once a Namespace or a CRD is terminating. If discovery fails, the known kinds must do.
func (v *View) WithNewKinds(r protection.Request) *View {
	if !v.Set.Protection.SearchesEveryKind(r) {
		return v
	}
	ctx, cancel := context.WithTimeout(v.ctx, discoveryBudget)
	defer cancel()
	discovered, err := v.inv.discoveries.ask(ctx, struct{}{}, v.inv.discoverKinds)
	if err != nil {
		return v
	}
	kinds := maps.Clone(discovered)
	maps.Copy(kinds, v.Set.Kinds())
	return &View{Set: v.Set.ProtectingKinds(kinds), inv: v.inv, ctx: v.ctx}
}

func (inv *Inventory) discoverKinds(ctx context.Context) (object.Kinds, error) {
	ctx, cancel := context.WithTimeout(ctx, discoveryBudget)
	defer cancel()
	kinds, _, err := inv.api.DiscoverWithin(ctx)
	return kinds, err
}
