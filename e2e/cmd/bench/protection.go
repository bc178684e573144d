package main

import (
	"context"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"belay.dev/belay/e2e/internal/cluster"
	"belay.dev/belay/policy/v1alpha1"
)

// protection times the deletes of Secrets that none of 10,000 dependents names, one after another.
func (b *bench) protection(ctx context.Context, r *report) error {
	if err := b.setUp(ctx, b.size(homes), &v1alpha1.ProtectionPolicy{ObjectMeta: metav1.ObjectMeta{Name: "credentials"}, Spec: v1alpha1.ProtectionPolicySpec{
		Objects:  []v1alpha1.Protect{{Kind: v1alpha1.Kind{Kind: "Secret"}, Name: &v1alpha1.DependentSource{Path: "spec.secret"}}},
		NeededBy: &v1alpha1.NeededBy{Kinds: []v1alpha1.DependentKind{{Kind: cluster.Database.PolicyKind()}}},
	}}); err != nil {
		return err
	}
	needed := secret(b.homes[0], "needed")
	if err := inParallel(ctx, b.size(10*thousand), func(ctx context.Context, i int) error {
		dependent := cluster.Database.New(b.homes[i%len(b.homes)], fmt.Sprint("database-", i))
		dependent.Object["spec"] = map[string]any{"secret": needed.Name}
		return b.Client.Create(ctx, dependent)
	}); err != nil {
		return err
	}
	if err := b.Client.Create(ctx, needed); err != nil {
		return err
	}
	protecting := func(ctx context.Context) error { return b.awaitRefusal(ctx, needed) }
	deletes := func(into *latencies) step {
		return func(ctx context.Context) error {
			var took series
			for _, home := range b.homes {
				spare := secret(home, "spare")
				if err := b.Client.Create(ctx, spare); err != nil {
					return err
				}
				began := time.Now()
				if err := b.Client.Delete(ctx, spare); err != nil {
					return err
				}
				took.add(milliseconds(time.Since(began)))
			}
			into.add(took)
			return nil
		}
	}
	var with, without latencies
	profiled := func(ctx context.Context) error {
		return b.profiled(ctx, "protection", func() error { return deletes(&with)(ctx) })
	}
	// After a start Belay reads each dependent whole, once. That is not what a delete costs.
	warmUp := deletes(new(latencies))
	err := b.repeat(ctx, protecting, warmUp, b.quiet, profiled, b.off, b.quiet, deletes(&without), b.belay.Start)
	r.latency("An allowed delete, 100 dependents in each of 100 namespaces", with)
	r.latency("  without Belay", without)
	r.ratio("With / without, p50", with.p50, without.p50, atMost(2))
	return err
}
