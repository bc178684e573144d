package inventory

import (
	"context"
	"sync"
	"time"
)

// Those who ask during a batch wait for the next, which begins at least this much later so that more can join it.
const betweenBatches = 50 * time.Millisecond

// batchedRead lets many cascades share a read that they all need. Unlike singleflight
// it never lets a caller join a request that has begun, so an answer is as fresh
// as that of a request of the caller's own. Its zero value is ready for use.
type batchedRead[K comparable, V any] struct {
	mu sync.Mutex
	// next has a key while one of its batches is under way. The value is the batch to follow, if anyone waits.
	next map[K]*batch[V]
}

type batch[V any] struct {
	done  chan struct{}
	value V
	err   error
}

// ask returns the result of a call of read that began after ask did. Every read for a key must be alike, and end by itself.
func (r *batchedRead[K, V]) ask(ctx context.Context, key K, read func(context.Context) (V, error)) (none V, _ error) {
	r.mu.Lock()
	mine, busy := r.next[key]
	if mine == nil {
		mine = &batch[V]{done: make(chan struct{})}
	}
	if busy {
		r.next[key] = mine
	} else {
		if r.next == nil {
			r.next = map[K]*batch[V]{}
		}
		r.next[key] = nil
		// Others will depend on it, so it outlasts this caller.
		go r.run(context.WithoutCancel(ctx), key, mine, read)
	}
	r.mu.Unlock()
	select {
	case <-mine.done:
		return mine.value, mine.err
	case <-ctx.Done():
		return none, ctx.Err()
	}
}

func (r *batchedRead[K, V]) run(ctx context.Context, key K, current *batch[V], read func(context.Context) (V, error)) {
	for {
		began := time.Now()
		current.value, current.err = read(ctx)
		r.mu.Lock()
		following := r.next[key]
		if following == nil {
			delete(r.next, key)
		}
		r.mu.Unlock()
		close(current.done)
		if following == nil {
			return
		}
		time.Sleep(betweenBatches - time.Since(began))
		r.mu.Lock()
		current, r.next[key] = following, nil
		r.mu.Unlock()
	}
}
