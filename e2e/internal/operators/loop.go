// Package operators holds stand-ins for operators, each with one flaw from a
// public report. They know nothing of Belay's presence and act with the client
// that they are given, which should be their own ServiceAccount's.
package operators

import (
	"context"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/e2e/internal/cluster"
)

// Operator reconciles everything that it looks after, once.
type Operator interface {
	Pass(ctx context.Context, c client.Client) error
}

// Loop is a running operator.
type Loop struct {
	cancel func()
	done   chan struct{}
	mu     sync.Mutex
	err    error
}

// Run makes a few passes a second until Stop is called or ctx ends.
func Run(ctx context.Context, c client.Client, operator Operator) *Loop {
	ctx, cancel := context.WithCancel(ctx)
	l := &Loop{cancel: cancel, done: make(chan struct{})}
	go func() {
		defer close(l.done)
		for ctx.Err() == nil {
			err := operator.Pass(ctx, c)
			l.mu.Lock()
			l.err = err
			l.mu.Unlock()
			select {
			case <-ctx.Done():
			case <-time.After(300 * time.Millisecond):
			}
		}
	}()
	return l
}

// Err is the result of the latest pass.
func (l *Loop) Err() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.err
}

// Stop ends the loop and waits for it.
func (l *Loop) Stop() {
	l.cancel()
	<-l.done
}

// each lists a kind and calls do for each object, until one fails.
func each(ctx context.Context, c client.Client, kind cluster.CustomKind, where client.ListOption, do func(*unstructured.Unstructured) error) error {
	list := kind.NewList()
	if err := c.List(ctx, list, where); err != nil {
		return err
	}
	for i := range list.Items {
		if err := do(&list.Items[i]); err != nil {
			return err
		}
	}
	return nil
}
