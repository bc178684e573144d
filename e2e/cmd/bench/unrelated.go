package main

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"

	"belay.dev/belay/e2e/internal/cluster"
	"belay.dev/belay/policy/v1alpha1"
)

// unrelated takes the worst case: every policy names the kind that is written, and each reads a key of its own.
func (b *bench) unrelated(ctx context.Context, r *report) error {
	if err := b.setUp(ctx, 1, ownership()); err != nil {
		return err
	}
	if err := b.addPolicies(ctx, 49); err != nil {
		return err
	}
	f, err := b.createFamily(ctx, 1, 1, false)
	if err != nil {
		return err
	}
	stamped, plain := &corev1.Secret{ObjectMeta: f.children[0]}, secret(b.homes[0], "plain")
	if err := b.Client.Create(ctx, plain); err != nil {
		return err
	}
	update := func(s *corev1.Secret) func(context.Context, int) error {
		return func(ctx context.Context, i int) error {
			was := s.ResourceVersion
			s.Data = map[string][]byte{"token": fmt.Appendf(nil, "%256d", i)}
			if err := b.Client.Update(ctx, s); err != nil || s.ResourceVersion != was || b.size(writesInRun) == 1 {
				return err
			}
			return errors.New("the update changed nothing")
		}
	}
	writes := []struct {
		name          string
		write         func(context.Context, int) error
		with, without latencies
	}{
		{name: "Unrelated create", write: func(ctx context.Context, _ int) error {
			s := secret(b.homes[0], cluster.UniqueName(cluster.UniqueName("unrelated")))
			s.Labels, s.Annotations = map[string]string{"app": "shop", "tier": "web"}, map[string]string{"example.com/note": "unrelated"}
			return b.Client.Create(ctx, s)
		}},
		{name: "Unrelated update", write: update(plain)},
		{name: "Data-only update of a child", write: update(stamped)},
	}
	var with, without []step
	for i := range writes {
		w := &writes[i]
		with = append(with, b.oneByOne(&w.with, w.name+" with", w.write))
		without = append(without, b.oneByOne(&w.without, w.name+" without", w.write))
	}
	var calls series
	err = b.repeat(ctx, b.quiet, func(ctx context.Context) error {
		before, err := b.webhookCalls(ctx)
		if err = errors.Join(err, inOrder(ctx, with...)); err != nil {
			return err
		}
		after, err := b.webhookCalls(ctx)
		calls.add(after - before)
		return err
	}, b.off, func(ctx context.Context) error { return inOrder(ctx, without...) }, b.on)

	r.figure("Webhook calls for 3,000 writes", calls, "calls", atMost(0))
	for _, w := range writes {
		r.latency(w.name, w.with)
		r.latency("  without Belay", w.without)
		r.ratio("  with / without, p50", w.with.p50, w.without.p50, atMost(1.3))
		r.ratio("  with / without, p99", w.with.p99, w.without.p99, target{})
	}
	return err
}

func (b *bench) addPolicies(ctx context.Context, count int) error {
	policies := make([]*v1alpha1.OwnershipPolicy, count)
	for i := range policies {
		p, source := ownership(), &v1alpha1.Source{}
		if key := fmt.Sprintf("operator%d.example.com/owner", i); i%2 == 0 {
			source.Label = key
		} else {
			source.Annotation = key
		}
		p.Name, p.Spec.Owner.From, policies[i] = fmt.Sprintf("operator-%d", i), &v1alpha1.OwnerFrom{Name: source}, p
		if err := b.Client.Create(ctx, p); err != nil {
			return err
		}
	}
	for _, p := range policies {
		if err := b.AwaitReady(ctx, p); err != nil {
			return err
		}
	}
	return nil
}

// webhookCalls asks the API server how often it has called Belay about children and owners.
func (b *bench) webhookCalls(ctx context.Context) (float64, error) {
	return b.apiServerCount(ctx, "apiserver_admission_webhook_admission_duration_seconds_count", "probe")
}
