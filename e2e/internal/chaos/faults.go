package chaos

import (
	"context"
	"maps"
	"math/rand/v2"
	"net/http"
	"strconv"
	"sync"
	"time"

	"belay.dev/belay/e2e/internal/proxy"
	"belay.dev/belay/e2e/internal/seeded"
)

// injectFaults changes what is wrong between Belay and the API server every few
// seconds, until ctx ends. It returns how often each fault struck.
func injectFaults(ctx context.Context, p *proxy.Proxy, random *rand.Rand) map[string]int {
	var mu sync.Mutex
	struck := map[string]int{}
	// The coin has a stream of its own, since the number of requests varies from run to run.
	coin := rand.New(rand.NewPCG(random.Uint64(), 0))
	strike := func(name string, percent int) func(*http.Request) bool {
		return func(*http.Request) bool {
			mu.Lock()
			defer mu.Unlock()
			if coin.IntN(100) >= percent {
				return false
			}
			struck[name]++
			return true
		}
	}
	const owners, children = "^/apis/example.com/", "/(secrets|configmaps|serviceaccounts)"
	for ctx.Err() == nil {
		// Each round has every fault once, so that a short run meets them all.
		for _, kind := range random.Perm(8) {
			// A fault takes all the requests for some kinds, or some of all requests.
			path, percent := oneOf(random, owners, owners, children, "/namespaces(/[^/]+)?$"), 100
			if random.IntN(2) == 0 {
				path, percent = "", 10+random.IntN(25)
			}
			switch kind {
			case 0, 1, 2:
				status := []int{http.StatusTooManyRequests, http.StatusInternalServerError, http.StatusNotFound}[kind]
				p.Inject(proxy.Fault{Path: path, Status: status, When: strike(strconv.Itoa(status), percent)})
			case 3:
				p.Inject(proxy.Fault{Path: path, Delay: between(random, 50*time.Millisecond, time.Second), When: strike("delay", percent)})
			case 4:
				p.Inject(proxy.Fault{Path: path, Lag: between(random, 200*time.Millisecond, 2*time.Second), When: strike("lagging watch event", 100)})
			case 5:
				p.Inject(proxy.Fault{Path: path, Freeze: true, When: strike("frozen watch", 100)})
			}
			half := between(random, 300*time.Millisecond, 1500*time.Millisecond)
			seeded.Pause(ctx, half)
			// A watch that breaks during a fault loses the events that were held back, or can't be resumed.
			if random.IntN(2) == 0 || kind == 6 {
				broken := p.BreakWatches(path)
				mu.Lock()
				struck["broken watch"] += broken
				mu.Unlock()
			}
			seeded.Pause(ctx, half)
			p.Clear()
		}
	}
	mu.Lock()
	defer mu.Unlock()
	return maps.Clone(struck)
}
