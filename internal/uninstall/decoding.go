package uninstall

import (
	"context"
	"sync"

	"belay.dev/belay/internal/helm"
)

// decoding bounds the memory that records take while they are decoded.
// A namespace gets one of the places at a time, so that one tenant's huge records delay nobody else's.
type decoding struct {
	mu   sync.Mutex
	busy map[string]bool
	// freed is closed and replaced whenever a place is given back.
	freed chan struct{}
}

func newDecoding() *decoding { return &decoding{busy: map[string]bool{}, freed: make(chan struct{})} }

func (d *decoding) decode(ctx context.Context, record helm.Record, content helm.Content) (*helm.Release, error) {
	for wait := d.enter(record.Namespace); wait != nil; wait = d.enter(record.Namespace) {
		select {
		case <-wait:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	defer d.leave(record.Namespace)
	return helm.Decode(record.Kind, content)
}

// enter takes a place and returns nil, or returns what to wait for.
func (d *decoding) enter(namespace string) <-chan struct{} {
	const places = 2
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.busy[namespace] || len(d.busy) == places {
		return d.freed
	}
	d.busy[namespace] = true
	return nil
}

func (d *decoding) leave(namespace string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	delete(d.busy, namespace)
	close(d.freed)
	d.freed = make(chan struct{})
}
