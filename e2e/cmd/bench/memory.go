package main

import (
	"context"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/e2e/internal/cluster"
	"belay.dev/belay/policy/v1alpha1"
)

// restFor is how long Belay is left alone before its memory is read.
const restFor = 3 * time.Second

// garbageLasts is how long Go takes to hand back what a burst of work has left: two of its periodic collections, and some more.
const garbageLasts = 5 * time.Minute

// memoryLimit is the container's limit, in MiB, that the measure stands for. The chart derives GOMEMLIMIT from it in the same way.
const memoryLimit = 256

func (b *bench) memory(ctx context.Context, r *report) error {
	b.belay.Replicas[0].Env = append(b.belay.Replicas[0].Env, fmt.Sprintf("GOMEMLIMIT=%dMiB", memoryLimit*9/10))
	p := ownership()
	if err := b.setUp(ctx, b.size(homes), p); err != nil {
		return err
	}
	restarts := func(into *footprint, name string) step {
		return func(ctx context.Context) error { return b.repeat(ctx, b.belay.Stop, b.on, b.readMemory(into, name)) }
	}
	var idle, beside, admitted, children, rested footprint
	var f *family
	var calm, changing latencies
	err := inOrder(ctx,
		restarts(&idle, "idle"),
		b.createUnrelated, restarts(&beside, "unrelated"), b.deleteUnrelated,
		func(ctx context.Context) (err error) {
			if f, err = b.createFamily(ctx, b.size(thousand), 100, false); err != nil {
				return err
			}
			return b.awaitBound(ctx, p, len(f.children))
		},
		b.readMemory(&admitted, "children-admitted"), restarts(&children, "children"),
		func(ctx context.Context) error {
			return b.repeat(ctx, b.quiet, b.admitWhile(f, &calm, nil), b.admitWhile(f, &changing, p))
		},
		b.quiet, func(ctx context.Context) error { return pause(ctx, garbageLasts/time.Duration(b.shrink)) }, b.readMemory(&rested, "children-rested"),
	)
	each := func(all footprint) (kib series) {
		for _, mib := range all.anonymous {
			kib.add((mib - idle.anonymous.median()) * 1024 / float64(len(f.children)))
		}
		return kib
	}
	r.figure("Idle", idle.anonymous, "MiB", atMost(20))
	r.figure("Started beside 100 MB of unrelated Secrets", beside.anonymous, "MiB", target{})
	r.figure("Started with 100,000 children", children.anonymous, "MiB", target{})
	r.figure("  for each child", each(children), "KiB", target{})
	r.figure("After five minutes at rest", rested.anonymous, "MiB", target{})
	r.figure("  for each child", each(rested), "KiB", atMost(1.5))
	r.figure("Peak while they are created", admitted.peak, "MiB", atMost(memoryLimit))
	r.figure("Peak of a start", children.peak, "MiB", atMost(memoryLimit))
	r.figure("Peak through changes of policy", rested.peak, "MiB", atMost(memoryLimit))
	r.latency("Admission beside them, at rest", calm)
	r.latency("Admission while a policy changes", changing)
	r.ratio("Changing / at rest, p99", changing.p99, calm.p99, atMost(2))
	return err
}

// readMemory waits until Belay is at rest.
func (b *bench) readMemory(into *footprint, name string) step {
	return func(ctx context.Context) error {
		return inOrder(ctx,
			func(ctx context.Context) error { return awaitQuiet(ctx, b.pid()) },
			func(ctx context.Context) error { return pause(ctx, restFor) },
			func(context.Context) error { return into.read(b.pid()) },
			func(ctx context.Context) error { return b.profileHeap(ctx, name) },
		)
	}
}

// admitWhile times marked creates, as dry runs, for three seconds. If there is a policy, it is changed at the start.
func (b *bench) admitWhile(f *family, into *latencies, p *v1alpha1.OwnershipPolicy) step {
	return func(ctx context.Context) error {
		if p != nil {
			if err := b.Change(ctx, p, func() { p.Spec.Timeout = &metav1.Duration{Duration: p.Spec.Timeout.Duration + time.Minute} }); err != nil {
				return err
			}
		}
		var took series
		for end := time.Now().Add(3 * time.Second); time.Now().Before(end); {
			began := time.Now()
			if err := b.Client.Create(ctx, child(b.homes[0], "admitted", f.owners[0]), client.DryRunAll); err != nil {
				return err
			}
			took.add(milliseconds(time.Since(began)))
		}
		into.add(took)
		return nil
	}
}

// createUnrelated writes 5,000 Secrets of 20 kB. Every fifth has a copy of itself in its metadata, as kubectl apply leaves.
func (b *bench) createUnrelated(ctx context.Context) error {
	const size = 20_000
	return inParallel(ctx, b.size(5000), func(ctx context.Context, i int) error {
		s := secret(b.homes[i%len(b.homes)], fmt.Sprintf("unrelated-%d", i))
		if s.Data["token"] = make([]byte, size); i%5 == 0 {
			s.Annotations = map[string]string{corev1.LastAppliedConfigAnnotation: strings.Repeat("A", size*4/3)}
		}
		return b.Client.Create(ctx, s)
	})
}

func (b *bench) deleteUnrelated(ctx context.Context) error {
	return inParallel(ctx, len(b.homes), func(ctx context.Context, i int) error {
		return b.meta.Resource(secrets).Namespace(b.homes[i]).DeleteCollection(ctx, metav1.DeleteOptions{}, metav1.ListOptions{})
	})
}

func (b *bench) awaitBound(ctx context.Context, p *v1alpha1.OwnershipPolicy, children int) error {
	return cluster.Await(ctx, func(ctx context.Context) error {
		if err := b.Client.Get(ctx, client.ObjectKeyFromObject(p), p); err != nil {
			return err
		}
		if counts := p.Status.Children; counts == nil || int(counts.Bound) != children {
			return fmt.Errorf("the policy counts %+v, not %d bound children", counts, children)
		}
		return nil
	})
}
