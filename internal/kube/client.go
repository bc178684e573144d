// Package kube reads a cluster through a [cluster.Source], for the service and the CLI
// alike: discovery, lists, single objects, and what each kind of 404 means.
//
// A [Client] makes the requests. A [Reader] wraps one for the length of a command:
// it discovers the kinds once, and remembers what it could not see.
package kube

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"

	"belay.dev/belay/internal/cluster"
	"belay.dev/belay/policy/object"
)

// RequestTimeout bounds every request of the service but a watch, so that an API that hangs is an error.
const RequestTimeout = 15 * time.Second

// Client reads a cluster, as metadata unless a whole object is asked for.
type Client struct {
	// Metadata and Dynamic are for writes and watches. On files, their requests fail.
	Metadata metadata.Interface
	Dynamic  dynamic.Interface

	source cluster.Source
	rest   rest.Interface
}

// NewClient connects to a cluster. Its callers bound their concurrency and the API
// server's priority and fairness paces them, so there is no client-side rate limit.
func NewClient(cfg *rest.Config) (*Client, error) { return newClient(cfg, RequestTimeout) }

func newClient(cfg *rest.Config, timeout time.Duration) (*Client, error) {
	cfg = rest.CopyConfig(cfg)
	cfg.QPS, cfg.WarningHandlerWithContext = -1, rest.NoWarnings{}
	// The clients below would set this, but not on an HTTP client that they are given.
	cfg.UserAgent = cmp.Or(cfg.UserAgent, rest.DefaultKubernetesUserAgent())
	client, err := rest.HTTPClientFor(cfg)
	if err != nil {
		return nil, err
	}
	api := &Client{}
	if api.Metadata, err = metadata.NewForConfigAndClient(cfg, client); err != nil {
		return nil, err
	}
	if api.Dynamic, err = dynamic.NewForConfigAndClient(cfg, client); err != nil {
		return nil, err
	}
	if api.rest, err = rest.UnversionedRESTClientForConfigAndClient(dynamic.ConfigFor(cfg), client); err != nil {
		return nil, err
	}
	api.source, err = cluster.NewLive(cfg, client, timeout)
	return api, err
}

// noCluster is a transport that sends nothing.
type noCluster struct{}

func (noCluster) RoundTrip(*http.Request) (*http.Response, error) { return nil, cluster.ErrNotInFiles }

// Get returns an object's metadata, or nil if there is no such object.
func (c *Client) Get(ctx context.Context, resource schema.GroupVersionResource, ref object.Ref) (*object.Object, error) {
	m, err := c.source.Get(ctx, cluster.Address{Resource: resource, Namespace: ref.Namespace, Name: ref.Name})
	switch {
	case Gone(err, ref):
		return nil, nil
	case err != nil:
		return nil, fmt.Errorf("reading %s: %w", ref, err)
	}
	return object.NewObject(ref.Kind, m), nil
}

// GetWhole reads a whole object. If there is none, [Gone] recognises the error.
func (c *Client) GetWhole(ctx context.Context, resource schema.GroupVersionResource, namespace, name string) (*unstructured.Unstructured, error) {
	raw, err := c.source.GetWhole(ctx, cluster.Address{Resource: resource, Namespace: namespace, Name: name})
	if err != nil {
		return nil, err
	}
	whole := &unstructured.Unstructured{}
	return whole, utiljson.Unmarshal(raw, &whole.Object)
}

// Each lists a resource in a namespace, or in all, and returns the list's resourceVersion.
func (c *Client) Each(ctx context.Context, resource schema.GroupVersionResource, namespace string, opts metav1.ListOptions, visit func(*metav1.ObjectMeta)) (string, error) {
	return c.source.Each(ctx, cluster.Selection{Resource: resource, Namespace: namespace, Options: opts}, visit)
}

// EachWhole lists a resource's whole objects, in a namespace or in all. Those of a built-in kind may lack apiVersion and kind.
func (c *Client) EachWhole(ctx context.Context, resource schema.GroupVersionResource, namespace string, visit func(*unstructured.Unstructured)) error {
	return c.source.EachWhole(ctx, cluster.Selection{Resource: resource, Namespace: namespace}, func(raw json.RawMessage) error {
		whole := &unstructured.Unstructured{}
		if err := utiljson.Unmarshal(raw, &whole.Object); err != nil {
			return err
		}
		visit(whole)
		return nil
	})
}

// Any says whether a resource has any object. It reads one page.
func (c *Client) Any(ctx context.Context, resource schema.GroupVersionResource) (bool, error) {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	found := false
	_, err := c.Each(ctx, resource, "", metav1.ListOptions{}, func(*metav1.ObjectMeta) {
		found = true
		stop()
	})
	if found {
		return true, nil
	}
	return false, err
}
