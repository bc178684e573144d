package main

import (
	"context"
	"errors"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"belay.dev/belay/e2e/internal/cluster"
)

func (b *bench) scale(ctx context.Context, r *report) error {
	if err := b.setUp(ctx, b.size(homes), ownership()); err != nil {
		return err
	}
	var large, largeBare, many, manyBare cost
	err := b.repeat(ctx,
		b.byBelay(&large, 1, b.size(10*thousand)), b.byHand(&largeBare, 1, b.size(10*thousand), b.byBareClient),
		b.byBelay(&many, b.size(thousand), 10), b.byHand(&manyBare, b.size(thousand), 10, b.byBareClient),
	)
	r.cost("10,000 children", large)
	r.cost("The same by a bare client", largeBare)
	r.ratio("Belay / bare client", large.time, largeBare.time, atMost(1.25))
	r.cost("1,000 owners with 10 children each", many)
	r.cost("The same by a bare client", manyBare)
	r.ratio("Belay / bare client", many.time, manyBare.time, atMost(1.25))
	return err
}

// fairness measures what others see while 10,000 children go.
func (b *bench) fairness(ctx context.Context, r *report) error {
	if err := b.setUp(ctx, b.size(homes), ownership()); err != nil {
		return err
	}
	other, err := b.newNeighbour(ctx)
	if err != nil {
		return err
	}
	var small series
	var calm, busy latencies
	err = b.repeat(ctx,
		func(ctx context.Context) error {
			return other.during(ctx, &calm, func() error { return pause(ctx, 2*time.Second) })
		},
		b.largeCascade(&small, other, &busy),
	)
	r.figure("10 children, begun during the 10,000", small, "s", atMost(2))
	r.latency("Another client's write, during the 10,000", busy)
	r.latency("Another client's write, at rest", calm)
	return err
}

func (b *bench) largeCascade(small *series, other *neighbour, busy *latencies) step {
	return func(ctx context.Context) error {
		few, err := b.createFamily(ctx, 1, 10, false)
		if err != nil {
			return err
		}
		many, err := b.createFamily(ctx, 1, b.size(10*thousand), false)
		if err != nil {
			return err
		}
		var both errgroup.Group
		both.Go(func() error {
			if err := pause(ctx, 3*time.Second/time.Duration(b.shrink)); err != nil {
				return err
			}
			took, err := b.deleteAll(ctx, gadgets, few.owners)
			if err != nil {
				return err
			}
			if _, err := b.meta.Resource(gadgets).Get(ctx, many.owners[0], metav1.GetOptions{}); err != nil {
				return errors.Join(errors.New("the large cascade didn't outlast the small one"), err)
			}
			small.add(took)
			return nil
		})
		err = other.during(ctx, busy, func() error {
			_, err := b.deleteAll(ctx, gadgets, many.owners)
			return err
		})
		return errors.Join(err, both.Wait(), b.noSecrets(ctx))
	}
}

// neighbour is a ServiceAccount, so it shares Belay's priority level in the API server.
type neighbour struct{ *cluster.Cluster }

func (b *bench) newNeighbour(ctx context.Context) (*neighbour, error) {
	account := types.NamespacedName{Namespace: metav1.NamespaceDefault, Name: "neighbour"}
	if _, _, err := b.Bind(ctx, account, account.Namespace, account.Name, cluster.Rule("", "configmaps", "update")); err != nil {
		return nil, err
	}
	if err := b.Client.Create(ctx, neighbourly()); err != nil {
		return nil, err
	}
	c, err := b.AsServiceAccount(ctx, account)
	return &neighbour{c}, err
}

func neighbourly() *corev1.ConfigMap {
	return &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceDefault, Name: "neighbour"},
		Data:       map[string]string{"written": time.Now().String()},
	}
}

// during updates a ConfigMap, with short pauses, for as long as work runs.
func (n *neighbour) during(ctx context.Context, into *latencies, work func() error) error {
	done := make(chan error, 1)
	go func() { done <- work() }()
	var took series
	for {
		began := time.Now()
		if _, err := n.Clientset.CoreV1().ConfigMaps(metav1.NamespaceDefault).Update(ctx, neighbourly(), metav1.UpdateOptions{}); err != nil {
			return errors.Join(err, <-done)
		}
		took.add(milliseconds(time.Since(began)))
		select {
		case err := <-done:
			into.add(took)
			return err
		case <-time.After(20 * time.Millisecond):
		}
	}
}

func milliseconds(d time.Duration) float64 { return d.Seconds() * 1000 }
