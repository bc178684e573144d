// Package kube reads a cluster live, for the service and the CLI alike: discovery,
// paged lists, single objects, and what each kind of 404 means.
//
// A [Client] makes the requests. A [Reader] wraps one for the length of a command:
// it discovers the kinds once, and remembers what it could not see.
package kube

import (
	"context"
	"fmt"
	"net/http"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"

	"belay.dev/belay/policy"
)

// RequestTimeout bounds every request of the service but a watch, so that an API that hangs is an error.
const RequestTimeout = 15 * time.Second

// Client reads a cluster live, as metadata unless a whole object is asked for.
type Client struct {
	Metadata  metadata.Interface
	Dynamic   dynamic.Interface
	discovery *discovery.DiscoveryClient
	http      *http.Client
	// timeout bounds each request; zero waits for ever.
	timeout time.Duration
	// firstPages has, for each listKey, the size of a first page that suits the objects seen last.
	firstPages sync.Map
}

type listKey struct {
	resource schema.GroupVersionResource
	whole    bool
}

// NewClient connects to a cluster. Its callers bound their concurrency and the API
// server's priority and fairness paces them, so there is no client-side rate limit.
func NewClient(cfg *rest.Config) (*Client, error) { return newClient(cfg, RequestTimeout) }

func newClient(cfg *rest.Config, timeout time.Duration) (*Client, error) {
	cfg = rest.CopyConfig(cfg)
	cfg.QPS, cfg.WarningHandlerWithContext = -1, rest.NoWarnings{}
	client, err := rest.HTTPClientFor(cfg)
	if err != nil {
		return nil, err
	}
	api := &Client{http: client, timeout: timeout}
	if api.Metadata, err = metadata.NewForConfigAndClient(cfg, client); err != nil {
		return nil, err
	}
	if api.Dynamic, err = dynamic.NewForConfigAndClient(cfg, client); err != nil {
		return nil, err
	}
	bounded := *client
	bounded.Timeout = timeout
	api.discovery, err = discovery.NewDiscoveryClientForConfigAndClient(cfg, &bounded)
	return api, err
}

func (c *Client) bounded(ctx context.Context) (context.Context, context.CancelFunc) {
	if c.timeout == 0 {
		return context.WithCancel(ctx)
	}
	return context.WithTimeout(ctx, c.timeout)
}

// Get returns an object's metadata, or nil if there is no such object.
func (c *Client) Get(ctx context.Context, resource schema.GroupVersionResource, ref policy.Ref) (*policy.Object, error) {
	m, err := c.get(ctx, resource, ref.Namespace, ref.Name)
	switch {
	case Gone(err, ref):
		return nil, nil
	case err != nil:
		return nil, fmt.Errorf("reading %s: %w", ref, err)
	}
	return policy.NewObject(ref.Kind, m), nil
}

func (c *Client) get(ctx context.Context, resource schema.GroupVersionResource, namespace, name string) (*metav1.ObjectMeta, error) {
	ctx, cancel := c.bounded(ctx)
	defer cancel()
	got, err := c.Metadata.Resource(resource).Namespace(namespace).Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return nil, err
	}
	return &got.ObjectMeta, nil
}

// Each lists a resource in a namespace, or in all, and returns the list's resourceVersion.
func (c *Client) Each(ctx context.Context, resource schema.GroupVersionResource, namespace string, opts metav1.ListOptions, visit func(*metav1.ObjectMeta)) (string, error) {
	return c.paginate(ctx, listKey{resource, false}, opts, func(ctx context.Context, opts metav1.ListOptions) (page, error) {
		list, err := c.Metadata.Resource(resource).Namespace(namespace).List(ctx, opts)
		if err != nil {
			return page{}, err
		}
		p := page{ListMeta: list.ListMeta, items: len(list.Items)}
		for i := range list.Items {
			p.bytes += list.Items[i].Size()
			visit(&list.Items[i].ObjectMeta)
		}
		return p, nil
	})
}

// EachWhole lists a resource's whole objects, in a namespace or in all.
func (c *Client) EachWhole(ctx context.Context, resource schema.GroupVersionResource, namespace string, visit func(*unstructured.Unstructured)) error {
	// The size of a decoded object isn't known, so pages are sized for large ones.
	const assumedSize = 8 << 10
	_, err := c.paginate(ctx, listKey{resource, true}, metav1.ListOptions{}, func(ctx context.Context, opts metav1.ListOptions) (page, error) {
		list, err := c.Dynamic.Resource(resource).Namespace(namespace).List(ctx, opts)
		if err != nil {
			return page{}, err
		}
		for i := range list.Items {
			visit(&list.Items[i])
		}
		return page{metav1.ListMeta{Continue: list.GetContinue()}, len(list.Items), len(list.Items) * assumedSize}, nil
	})
	return err
}

// page describes one page of a list that has been read.
type page struct {
	metav1.ListMeta
	items, bytes int
}

// paginate reads a list to its end and returns its resourceVersion. Pages are sized to
// bound memory, since even an annotation can hold a copy of its whole object.
func (c *Client) paginate(ctx context.Context, key listKey, opts metav1.ListOptions, read func(context.Context, metav1.ListOptions) (page, error)) (string, error) {
	const blindPage, largestFirstPage, largestPage, pageBytes = 32, 250, 1000, 1 << 20
	opts.Limit = blindPage
	if size, ok := c.firstPages.Load(key); ok {
		opts.Limit = size.(int64)
	}
	for items, bytes := 0, 0; ; {
		pageCtx, cancel := c.bounded(ctx)
		p, err := read(pageCtx, opts)
		cancel()
		if err != nil {
			return "", err
		}
		// Large objects come in runs, so a page of small ones says little about the next.
		items, bytes = items+p.items, bytes+p.bytes
		fitting := min(p.items*pageBytes/(p.bytes+1), items*pageBytes/(bytes+1))
		opts.Limit = min(max(int64(fitting), 4), 2*opts.Limit, largestPage)
		if opts.Continue = p.Continue; opts.Continue == "" {
			if p.items > 0 && items >= blindPage {
				c.firstPages.Store(key, min(opts.Limit, largestFirstPage))
			}
			return p.ResourceVersion, nil
		}
	}
}
