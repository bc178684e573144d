package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	rbacv1 "k8s.io/api/rbac/v1"

	"belay.dev/belay/e2e/internal/cluster"
	"belay.dev/belay/e2e/internal/helm"
)

// uninstall times real Helm.
func (b *bench) uninstall(ctx context.Context, r *report) error {
	if err := b.setUp(ctx, 1, ownership()); err != nil {
		return err
	}
	release := helm.Release{Cluster: b.Cluster, Namespace: b.homes[0], Name: "shop"}
	var manifests []string
	for i := range b.size(100) {
		manifests = append(manifests, fmt.Sprintf("{apiVersion: v1, kind: %s, metadata: {name: part-%d}}", []string{"ConfigMap", "Secret", "ServiceAccount"}[i%3], i))
	}
	uninstall := func(ctx context.Context) error {
		_, err := release.Run(ctx, "uninstall")
		return err
	}
	plain := func(c *cost) step {
		return func(ctx context.Context) error {
			// The deletes of a release that is only seconds old share no reads.
			age := func(ctx context.Context) error { return pause(ctx, 3*time.Second) }
			return inOrder(ctx, func(ctx context.Context) error { return release.Install(ctx, manifests...) }, age, b.quiet, func(ctx context.Context) error {
				return b.profiled(ctx, fmt.Sprint("uninstall belay ", b.belay.Replicas[0].Running()), func() error {
					return b.chargeRemoval(ctx, c, func() (float64, error) { return timed(func() error { return uninstall(ctx) }) })
				})
			})
		}
	}
	var with, without cost
	var woken series
	// The ClusterRole goes after the Deployment, whose delete is the one that waits.
	withDependent := func(ctx context.Context) error {
		dependent := cluster.Database.New(release.Namespace, "orders")
		if err := release.Install(ctx, helm.Operator(cluster.Database), "{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: shop}}",
			"{apiVersion: example.com/v1, kind: Database, metadata: {name: orders, finalizers: [example.com/slow]}}"); err != nil {
			return err
		}
		command := release.Start(ctx, "uninstall")
		if err := cluster.Await(ctx, func(ctx context.Context) error {
			live, err := b.Metadata(ctx, dependent)
			if err == nil && live.DeletionTimestamp == nil {
				return errors.New("the dependent has not been deleted yet")
			}
			return err
		}); err != nil {
			return err
		}
		took, err := b.untilGone(ctx, rbacv1.SchemeGroupVersion.WithResource("clusterroles"), []string{"shop"}, func() error {
			return b.RemoveFinalizer(ctx, dependent, "example.com/slow")
		})
		woken.add(took)
		if err == nil {
			_, err = command.Wait()
		}
		return err
	}
	err := b.repeat(ctx, plain(&with), withDependent, b.quiet, b.off, plain(&without), b.on)
	r.cost("100 objects and no dependent", with)
	r.cost("The same without Belay", without)
	r.ratio("With / without", with.time, without.time, atMost(1.25))
	r.figure("From the last dependent to Helm's delete of the operator's role", woken, "s", atMost(2))
	return err
}
