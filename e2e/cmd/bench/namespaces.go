package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/e2e/internal/cluster"
)

var namespaces = corev1.SchemeGroupVersion.WithResource("namespaces")

func (b *bench) deleteNamespaces(into *cost, count int) step {
	return func(ctx context.Context) error {
		names, err := b.createNamespaces(ctx, cluster.UniqueName("doomed"), count)
		if err = errors.Join(err, b.quiet(ctx)); err != nil {
			return err
		}
		return b.profiled(ctx, fmt.Sprint("namespaces belay ", b.belay.Replicas[0].Running()), func() error {
			return b.charge(ctx, into, func() (float64, error) { return b.deleteAll(ctx, namespaces, names) })
		})
	}
}

// namespaces lifts the namespace controller's rate limit, behind which Belay's own work would hide.
func (b *bench) namespaces(ctx context.Context, r *report) error {
	if err := b.setUp(ctx, 0, ownership()); err != nil {
		return err
	}
	var with, without cost
	err := b.repeat(ctx, b.deleteNamespaces(&with, b.size(200)), b.off, b.deleteNamespaces(&without, b.size(200)), b.on)
	r.cost("With Belay", with)
	r.cost("Without Belay", without)
	r.ratio("With / without", with.time, without.time, atMost(1.1))
	return err
}

func (b *bench) teardown(ctx context.Context, r *report) error {
	if err := b.setUp(ctx, 0, ownership()); err != nil {
		return err
	}
	var with, without cost
	err := b.repeat(ctx, b.deleteNamespaces(&with, 1), b.off, b.deleteNamespaces(&without, 1), b.on)
	r.figure("No dependent, with Belay", with.time, "s", target{})
	r.figure("No dependent, without Belay", without.time, "s", target{})
	r.difference("Added by Belay", with.time, without.time, "s", under(1))
	if err != nil {
		return err
	}

	// These runs are nearly all waiting, so they overlap.
	cleared := make(series, b.runs)
	var runs errgroup.Group
	for i := range cleared {
		runs.Go(func() (err error) {
			if err = pause(ctx, time.Duration(i)*1300*time.Millisecond); err == nil {
				cleared[i], err = b.slowDependent(ctx, max(time.Minute/time.Duration(b.shrink), 8*time.Second))
			}
			return err
		})
	}
	err = runs.Wait()
	r.figure("From a 60 s finalizer's clearing to the namespace's end", slices.DeleteFunc(cleared, func(s float64) bool { return s == 0 }), "s", atMost(7))
	return err
}

// slowDependent returns the seconds that a held namespace outlasts its dependent's finalizer.
func (b *bench) slowDependent(ctx context.Context, finalizing time.Duration) (float64, error) {
	const finalizer = "example.com/slow"
	names, err := b.createNamespaces(ctx, cluster.UniqueName("slow"), 1)
	if err != nil {
		return 0, err
	}
	dependent := cluster.Widget.New(names[0], "slow")
	dependent.SetFinalizers([]string{finalizer})
	if err := inOrder(ctx,
		func(ctx context.Context) error { return b.Client.Create(ctx, dependent) },
		func(ctx context.Context) error {
			return b.meta.Resource(namespaces).Delete(ctx, names[0], metav1.DeleteOptions{})
		},
		func(ctx context.Context) error { return pause(ctx, finalizing) },
	); err != nil {
		return 0, err
	}
	if err := b.Client.Get(ctx, client.ObjectKey{Namespace: names[0], Name: "default"}, &corev1.ServiceAccount{}); err != nil {
		return 0, fmt.Errorf("the namespace was not held: %w", err)
	}
	return b.untilGone(ctx, namespaces, names, func() error { return b.RemoveFinalizer(ctx, dependent, finalizer) })
}
