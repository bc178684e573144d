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

func (b *bench) memory(ctx context.Context, r *report) error {
	p := ownership()
	if err := b.setUp(ctx, b.size(homes), p); err != nil {
		return err
	}
	read := func(into *footprint, name string) step {
		return func(ctx context.Context) error {
			return inOrder(ctx,
				func(ctx context.Context) error { return awaitQuiet(ctx, b.pid()) },
				func(ctx context.Context) error { return pause(ctx, restFor) },
				func(context.Context) error { return into.read(b.pid()) },
				func(ctx context.Context) error { return b.profileHeap(ctx, name) },
			)
		}
	}
	restarts := func(into *footprint, name string) step {
		return func(ctx context.Context) error { return b.repeat(ctx, b.belay.Stop, b.on, read(into, name)) }
	}
	var idle, written, beside, admitted, children footprint
	err := inOrder(ctx,
		restarts(&idle, "idle"),
		b.createUnrelated, read(&written, "unrelated-written"), restarts(&beside, "unrelated"), b.deleteUnrelated,
		func(ctx context.Context) error {
			f, err := b.createFamily(ctx, b.size(500), 100, false)
			if err != nil {
				return err
			}
			return b.awaitBound(ctx, p, len(f.children))
		},
		read(&admitted, "children-admitted"), restarts(&children, "children"),
	)
	r.figure("Idle", idle.resident, "MiB", atMost(45))
	r.figure("  of which anonymous", idle.anonymous, "MiB", target{})
	r.figure("Peak, started beside 100 MB of unrelated Secrets", beside.peak, "MiB", atMost(64))
	r.figure("  anonymous, afterwards", beside.anonymous, "MiB", target{})
	r.figure("Peak, while they are written", written.peak, "MiB", atMost(64))
	r.figure("Started with 50,000 children", children.resident, "MiB", atMost(200))
	r.figure("  of which anonymous", children.anonymous, "MiB", target{})
	r.figure("  peak", children.peak, "MiB", atMost(200))
	r.figure("Peak, while they are created", admitted.peak, "MiB", atMost(200))
	return err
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
