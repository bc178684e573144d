package inventory

import (
	"context"

	"golang.org/x/sync/errgroup"

	"belay.dev/belay/internal/kube"
	"belay.dev/belay/policy"
	"belay.dev/belay/policy/object"
)

// Load fills an inventory once, with no watches. It discovers the kinds unless the
// input has them. A kind that can't be listed is no error: [View.Problem] tells of it.
func Load(ctx context.Context, api *kube.Client, in policy.Input) (*Inventory, error) {
	inv := New(api, in.Namespace)
	if in.Kinds == nil {
		var err error
		if in.Kinds, inv.undiscovered, err = api.Discover(); err != nil {
			return nil, err
		}
	}
	inv.set = policy.Compile(in)
	close(inv.started)
	var mirrors []*mirror
	for kind, keys := range inv.set.Watched() {
		if served, ok := in.Kinds[kind]; ok {
			// A command shows all that goes with a delete, protected or not.
			keys.OnlyWith = object.KeySet{}
			s := newStore(kind)
			s.feed, inv.stores[kind] = &feed{resource: served.Resource, keys: keys}, s
			mirrors = append(mirrors, &mirror{inv: inv, store: s, feed: s.feed, labels: labelSets{}, once: true})
		}
	}
	var lists errgroup.Group
	lists.SetLimit(concurrentReads)
	for _, m := range mirrors {
		lists.Go(func() error {
			if _, err := m.List(ctx); err != nil {
				return ctx.Err()
			}
			return m.Replace(nil, "")
		})
	}
	return inv, lists.Wait()
}
