package kube

import (
	"context"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"

	"belay.dev/belay/internal/cluster"
	"belay.dev/belay/policy/object"
)

// Progress is told how far a listing has come. Calls don't overlap.
type Progress func(done, total int)

// Reader reads one cluster for the length of a command. It is safe for concurrent use.
type Reader struct {
	API    *Client
	Config *rest.Config
	// Progress may be nil.
	Progress Progress

	kinds     []Kind
	discovery cluster.Discovery

	mu    sync.Mutex
	blind []BlindSpot
}

// Connect discovers the cluster's kinds. The configuration's timeout bounds each request.
func Connect(ctx context.Context, config *rest.Config) (*Reader, error) {
	api, err := newClient(config, config.Timeout)
	if err != nil {
		return nil, err
	}
	return (&Reader{API: api, Config: config}).Again(ctx)
}

// Open reads from a source that is not a cluster, such as files.
func Open(ctx context.Context, source cluster.Source) (*Reader, error) {
	config := &rest.Config{Transport: noCluster{}}
	api, err := newClient(config, 0)
	if err != nil {
		return nil, err
	}
	api.source = source
	return (&Reader{API: api, Config: config}).Again(ctx)
}

// Again returns a reader on the same connection that has discovered the kinds
// afresh and has no blind spots, for a command that looks more than once.
func (r *Reader) Again(ctx context.Context) (*Reader, error) {
	kinds, discovery, err := r.API.discover(ctx)
	if err != nil {
		return nil, err
	}
	return &Reader{API: r.API, Config: r.Config, Progress: r.Progress, kinds: kinds, discovery: discovery}, nil
}

// Served describes the discovered kinds to policies.
func (r *Reader) Served() object.Kinds { return listable(r.kinds) }

// Undiscovered lists the API groups that the cluster names but that don't answer.
func (r *Reader) Undiscovered() []schema.GroupVersion {
	return slices.SortedFunc(maps.Keys(r.discovery.Failed), func(a, b schema.GroupVersion) int {
		return strings.Compare(a.String(), b.String())
	})
}

// Discovery is what the source said of itself.
func (r *Reader) Discovery() cluster.Discovery { return r.discovery }

// Live says that the reader asks a cluster, and not files.
func (r *Reader) Live() bool { return r.discovery.Origin == cluster.FromCluster }

// Now is the moment that the reader shows: when a snapshot was taken, and otherwise the present.
func (r *Reader) Now() time.Time {
	if taken := r.discovery.Taken; !taken.IsZero() {
		return taken
	}
	return time.Now()
}
