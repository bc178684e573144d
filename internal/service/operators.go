package service

import (
	"context"
	"errors"
	"net/http"
	"sync/atomic"

	"sigs.k8s.io/controller-runtime/pkg/manager"

	"belay.dev/belay/internal/inventory"
	"belay.dev/belay/internal/operator"
	"belay.dev/belay/policy/object"
)

// followOperators lets the inventory say who is behind each finalizer. It watches nothing until a policy needs that.
func followOperators(ctx context.Context, mgr manager.Manager, inv *inventory.Inventory) error {
	// The webhooks go on asking while the replica drains, so the watches end with the manager.
	watching, stop := context.WithCancel(context.WithoutCancel(ctx))
	source, err := operator.NewWatched(watching, mgr.GetConfig(), inv.API(), func() object.Kinds { return inv.Set().Kinds() })
	if err != nil {
		stop()
		return err
	}
	inv.Operators = operator.WatchDirectory(source)
	inv.Observer, err = operator.NewObserver(ctx, mgr, source)
	wanted := func() bool { return inv.Set() != nil && inv.Set().NeedsOperators() }
	// A replica that has just started would let an operator go. Later, a new policy's status says that it is not ready.
	var started atomic.Bool
	ready := func(*http.Request) error {
		if started.Load() || inv.Set() == nil {
			return nil
		}
		if wanted() && !inv.Operators.Counted() {
			return operator.ErrCounting
		}
		started.Store(true)
		return nil
	}
	return errors.Join(err, mgr.AddReadyzCheck("operators", ready), mgr.Add(inv.Observer), mgr.Add(onEveryReplica(func(ctx context.Context) {
		defer stop()
		inv.Operators.Run(ctx, wanted)
	})))
}

type onEveryReplica func(context.Context)

func (run onEveryReplica) Start(ctx context.Context) error {
	run(ctx)
	return nil
}

func (onEveryReplica) NeedLeaderElection() bool { return false }
