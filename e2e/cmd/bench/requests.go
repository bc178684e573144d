package main

import (
	"context"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"belay.dev/belay/e2e/internal/proxy"
	"belay.dev/belay/policy/v1alpha1"
)

// tally is what passed the proxy in each run, leader election and watches aside.
type tally struct{ onSecrets, others, writes series }

// count adds the requests that Belay makes during work: those on Secrets for each child, and the others for each owner.
func (b *bench) count(ctx context.Context, t *tally, children, owners int, work func() error) error {
	var onSecrets, others, writes atomic.Int64
	defer b.belay.Proxy.Observe(func(r *http.Request) {
		switch {
		case strings.Contains(r.URL.Path, "/leases") || proxy.IsWatch(r):
			return
		case strings.Contains(r.URL.Path, "/secrets"):
			onSecrets.Add(1)
		default:
			others.Add(1)
		}
		if r.Method != http.MethodGet {
			writes.Add(1)
		}
	})()
	if err := work(); err != nil {
		return err
	}
	err := b.quiet(ctx)
	t.onSecrets.add(float64(onSecrets.Load()) / float64(children))
	t.others.add(float64(others.Load()) / float64(owners))
	t.writes.add(float64(writes.Load()))
	return err
}

func (b *bench) countCascade(t *tally, owners, each int) step {
	return func(ctx context.Context) error {
		f, err := b.createFamily(ctx, owners, each, false)
		if err != nil {
			return err
		}
		return b.count(ctx, t, owners*each, owners, func() error {
			if _, err := b.deleteAll(ctx, gadgets, f.owners); err != nil {
				return err
			}
			return b.noSecrets(ctx)
		})
	}
}

func (b *bench) requests(ctx context.Context, r *report) error {
	b.belay.Close()
	if err := b.install(ctx, true); err != nil {
		return err
	}
	p := ownership()
	if err := b.setUp(ctx, 10, p); err != nil {
		return err
	}
	var one, many, none, admitting, resting tally
	err := inOrder(ctx,
		func(ctx context.Context) error {
			return b.repeat(ctx, b.countCascade(&one, 1, b.size(200)), b.countCascade(&many, b.size(20), 10))
		},
		b.setChildFinalizer(p, v1alpha1.ChildFinalizerNone),
		func(ctx context.Context) error { return b.repeat(ctx, b.countCascade(&none, 1, b.size(200))) },
		func(ctx context.Context) error { return b.countAtRest(ctx, &admitting, &resting) },
	)
	r.figure("For each of 200 children", one.onSecrets, "requests", atMost(2))
	r.figure("The same with childFinalizer: None", none.onSecrets, "requests", atMost(1))
	r.figure("For their owner", one.others, "requests", target{})
	r.figure("For each child of 20 owners", many.onSecrets, "requests", atMost(2))
	r.figure("For each of those owners", many.others, "requests", target{})
	r.figure("For 200 stamped admissions, on Secrets", admitting.onSecrets, "requests", atMost(0))
	r.figure("For 200 stamped admissions, on all else", admitting.others, "requests", atMost(0))
	r.figure("Writes at rest, in 7 s", resting.writes, "requests", atMost(0))
	return err
}

// countAtRest counts with a living family in place. Five runs together outlast Belay's longest period, that of discovery.
func (b *bench) countAtRest(ctx context.Context, admitting, resting *tally) error {
	f, err := b.createFamily(ctx, 1, b.size(200), false)
	if err != nil {
		return err
	}
	// The policy's counts follow within a second.
	if err := pause(ctx, 2*time.Second); err != nil {
		return err
	}
	body, err := review(child(b.homes[0], "admitted", f.owners[0]))
	if err != nil {
		return err
	}
	return b.repeat(ctx, func(ctx context.Context) error {
		return b.count(ctx, admitting, 1, 1, func() error {
			_, err := b.admit(ctx, b.belay.WebhookURL, body, b.size(200))
			return err
		})
	}, func(ctx context.Context) error {
		return b.count(ctx, resting, 1, 1, func() error { return pause(ctx, 7*time.Second/time.Duration(b.shrink)) })
	})
}
