package main

import (
	"context"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"belay.dev/belay/e2e/internal/cluster"
)

// held counts Belay's requests while namespaces wait for finalizers that never clear.
func (b *bench) held(ctx context.Context, r *report) error {
	b.belay.Close()
	if err := b.install(ctx, true); err != nil {
		return err
	}
	if err := b.setUp(ctx, b.size(50)); err != nil {
		return err
	}
	if err := inParallel(ctx, len(b.homes), func(ctx context.Context, i int) error {
		dependent := cluster.Widget.New(b.homes[i], "slow")
		dependent.SetFinalizers([]string{"example.com/slow"})
		if err := b.Client.Create(ctx, dependent); err != nil {
			return err
		}
		return b.meta.Resource(namespaces).Delete(ctx, b.homes[i], metav1.DeleteOptions{})
	}); err != nil {
		return err
	}
	aMinute := func(ctx context.Context) error { return pause(ctx, time.Minute/time.Duration(b.shrink)) }
	count := func(t *tally) step {
		return func(ctx context.Context) error {
			return b.count(ctx, t, 1, len(b.homes), func() error { return aMinute(ctx) })
		}
	}
	var healthy, broken tally
	err := inOrder(ctx, aMinute, aMinute, count(&healthy),
		func(ctx context.Context) error {
			return b.Client.Create(ctx, cluster.DeadAPIService())
		}, aMinute, count(&broken))
	r.figure("A minute, for each of 50 namespaces", healthy.others, "requests", atMost(4))
	r.figure("The same beside a dead APIService", broken.others, "requests", atMost(4))
	return err
}
