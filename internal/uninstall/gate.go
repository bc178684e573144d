// Package uninstall puts a Helm uninstall in order, from inside Helm's own requests.
//
// Helm begins by storing the status "uninstalling" in the release's record. [Gate.Begin] sees that update, and adds a
// signed note of who is uninstalling. [Gate.Delete] then sees each of that user's deletes. Where dependents still need
// the object, it deletes the release's own ones first, as that user, and makes the request wait until they have gone.
//
// If protection would refuse any of the deletes, Begin keeps the record as it was and notes the refusal. Helm
// ignores what becomes of that update, so its deletes and its hooks are then refused one by one.
//
// Belay deletes only while one of Helm's requests is waiting, and a replica can work all else out from the note.
package uninstall

import (
	"context"
	"sync"
	"time"

	"golang.org/x/sync/singleflight"
	authenticationv1 "k8s.io/api/authentication/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/client-go/rest"

	"belay.dev/belay/internal/helm"
	"belay.dev/belay/internal/inventory"
	"belay.dev/belay/internal/report"
	"belay.dev/belay/internal/waiting"
)

// Options are what a Gate works with.
type Options struct {
	Inventory *inventory.Inventory
	Room      *waiting.Room
	Events    report.Events
	// Config is Belay's own connection, from which it impersonates.
	Config *rest.Config
	// Secret signs the notes. All replicas must share it, and no tenant may know it.
	Secret string
}

// Gate answers the requests of Helm uninstalls. Its callers must have checked that a review comes
// from the API server, since it signs notes for the user in one, and acts as that user.
type Gate struct {
	Options
	// ctx bounds the reads that outlive a request, and has the logger.
	ctx      context.Context
	decoding *decoding
	// recent has the records that a burst of deletes shares, and reading the reads of those.
	recent  *cache.Expiring
	reading singleflight.Group

	mu sync.Mutex
	// uninstalls has a *tracker for each trackerKey.
	uninstalls *cache.Expiring
}

// NewGate makes no request.
func NewGate(ctx context.Context, opts Options) *Gate {
	return &Gate{Options: opts, ctx: ctx, decoding: newDecoding(), recent: cache.NewExpiring(), uninstalls: cache.NewExpiring()}
}

// Answer lets a request pass, unless it has a Refusal.
type Answer struct {
	Refusal string
	// RetryAfter makes the refusal one that the client tries again by itself.
	RetryAfter time.Duration
	Warnings   []string
	// Waited says that a request that passes had to wait for dependents first or, with Delete.Again, that it may have.
	Waited bool
}

// User is who makes a request, as the API server has authenticated them.
type User = authenticationv1.UserInfo

type trackerKey struct {
	record, objects string
	since           int64
}

// track returns this replica's memory of the uninstall that a note describes.
func (g *Gate) track(record helm.Record, n note) *tracker {
	// A retry may come after a long pause. It then finds what the observer has seen meanwhile.
	const memory = 5 * time.Minute
	g.mu.Lock()
	defer g.mu.Unlock()
	key := trackerKey{record: string(record.UID), objects: n.Objects, since: n.Since.UnixNano()}
	value, known := g.uninstalls.Get(key)
	if !known {
		value = &tracker{gate: g, record: record, note: n, refused: map[types.UID]bool{}}
	}
	g.uninstalls.Set(key, value, memory)
	return value.(*tracker)
}
