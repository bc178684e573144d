// Package scan reads a cluster's objects of any kind, as metadata only, and
// remembers what it could not see.
package scan

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
)

// Progress is told how far a scan has come. Calls don't overlap.
type Progress func(done, total int)

// Client reads one cluster. It is safe for concurrent use.
type Client struct {
	Config   *rest.Config
	Typed    kubernetes.Interface
	Metadata metadata.Interface
	// Progress may be nil.
	Progress Progress

	kinds        []Kind
	undiscovered map[schema.GroupVersion]error

	mu    sync.Mutex
	blind []BlindSpot
}

// Connect discovers the cluster's kinds. It skips kubectl's cache on disk,
// because a stale one hides both new kinds and broken APIs.
func Connect(ctx context.Context, config *rest.Config) (*Client, error) {
	c := &Client{Config: config}
	httpClient, err := rest.HTTPClientFor(config)
	if err != nil {
		return nil, err
	}
	if err := c.dial(httpClient); err != nil {
		return nil, err
	}
	groups, lists, err := discovery.NewDiscoveryClient(c.Typed.Discovery().RESTClient()).ServerGroupsAndResourcesWithContext(ctx)
	if partial := (*discovery.ErrGroupDiscoveryFailed)(nil); errors.As(err, &partial) {
		c.undiscovered = partial.Groups
	} else if err != nil {
		return nil, fmt.Errorf("cannot discover the cluster's kinds: %w", err)
	}
	c.kinds = kindsOf(groups, lists)
	return c, nil
}

func (c *Client) dial(httpClient *http.Client) (err error) {
	typed := rest.CopyConfig(c.Config)
	typed.AcceptContentTypes = runtime.ContentTypeProtobuf + "," + runtime.ContentTypeJSON
	if c.Typed, err = kubernetes.NewForConfigAndClient(typed, httpClient); err != nil {
		return err
	}
	c.Metadata, err = metadata.NewForConfigAndClient(c.Config, httpClient)
	return err
}

// JSON reads the API path into a struct that names only the fields it needs.
func JSON[T any](ctx context.Context, c *Client, path string) (*T, error) {
	result := c.Typed.Discovery().RESTClient().Get().AbsPath(path).SetHeader("Accept", runtime.ContentTypeJSON).Do(ctx)
	if err := result.Error(); err != nil {
		return nil, err
	}
	body, _ := result.Raw()
	into := new(T)
	return into, json.Unmarshal(body, into)
}

// Undiscovered lists the API groups that the cluster names but that don't answer.
func (c *Client) Undiscovered() []schema.GroupVersion {
	return slices.SortedFunc(maps.Keys(c.undiscovered), func(a, b schema.GroupVersion) int {
		return strings.Compare(a.String(), b.String())
	})
}
