package service

import (
	"context"
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"time"
)

const (
	lookAtHeapEvery = time.Second
	// A replica that allocates less than this between two looks is at rest.
	restingBytes = 256 << 10
	// Less garbage than this, or than an eighth of the heap, is not worth a collection.
	leastSlack = 512 << 10
	// A heap of this size is nearly all inventory, which lasts, so it needs less room to grow than Go gives.
	largeHeap, largeHeapGrowth, usualGrowth = 16 << 20, 40, 100
)

// tendHeap keeps a replica small: a large heap is collected sooner, and what a
// list or a cascade needed goes back to the system once it is over. Setting GOGC turns both off.
func tendHeap(ctx context.Context) {
	if os.Getenv("GOGC") != "" {
		return
	}
	ticker := time.NewTicker(lookAtHeapEvery)
	defer ticker.Stop()
	var last, trimmed heap
	for growth := usualGrowth; ; {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		now := readHeap()
		if wanted := now.growth(); wanted != growth {
			growth = wanted
			debug.SetGCPercent(growth)
		}
		slack := max(leastSlack, now.live/8)
		if now.allocated-last.allocated < restingBytes && now.allocated-trimmed.allocated > slack {
			// Pooled buffers outlast one collection.
			runtime.GC()
			debug.FreeOSMemory()
			trimmed = now
		}
		last = now
	}
}

// heap is in bytes: all that was ever allocated, and what the last collection found in use.
type heap struct{ allocated, live uint64 }

func readHeap() heap {
	samples := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}, {Name: "/gc/heap/live:bytes"}}
	metrics.Read(samples)
	return heap{samples[0].Value.Uint64(), samples[1].Value.Uint64()}
}

func (h heap) growth() int {
	if h.live > largeHeap {
		return largeHeapGrowth
	}
	return usualGrowth
}
