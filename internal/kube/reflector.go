package kube

import (
	"context"
	"math"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
)

// Mirror is both ends of a client-go reflector, which brings the retries and the resumption of watches.
// Unlike an informer, it never holds a whole list of untrimmed objects.
type Mirror interface {
	cache.ReflectorStore
	// List trims each page as it comes, and keeps the result for Replace. It returns the list's resourceVersion.
	List(context.Context) (string, error)
	Watch(context.Context, metav1.ListOptions) (watch.Interface, error)
}

// Reflect keeps a mirror up to date until the context ends. After a failure it waits longer each time, up to longestPause.
func Reflect(ctx context.Context, name string, m Mirror, longestPause time.Duration) {
	source := &cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, _ metav1.ListOptions) (runtime.Object, error) {
			version, err := m.List(ctx)
			return &metav1.List{ListMeta: metav1.ListMeta{ResourceVersion: version}}, err
		},
		WatchFuncWithContext: m.Watch,
	}
	backoff := wait.Backoff{Duration: 200 * time.Millisecond, Factor: 2, Jitter: 0.5, Steps: math.MaxInt32, Cap: longestPause}
	options := cache.ReflectorOptions{Name: name, Backoff: &backoff}
	cache.NewReflectorWithOptions(cache.ToListWatcherWithWatchListSemantics(source, pagedLists{}), nil, m, options).RunWithContext(ctx)
}

// pagedLists turns streamed lists off, since one would be held whole before it is trimmed.
type pagedLists struct{}

func (pagedLists) IsWatchListSemanticsUnSupported() bool { return true }
