// Package kube reads a cluster live, for the service and the CLI alike: discovery,
// paged lists, single objects, and what each kind of 404 means.
package kube

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"

	"belay.dev/belay/policy"
)

// RequestTimeout bounds every request but a watch, so that an API that hangs is an error.
const RequestTimeout = 15 * time.Second

// Client reads a cluster live, as metadata unless a whole object is asked for.
type Client struct {
	Metadata  metadata.Interface
	Dynamic   dynamic.Interface
	discovery discovery.DiscoveryInterface
}

// NewClient connects to a cluster. Its callers bound their concurrency and the API
// server's priority and fairness paces them, so there is no client-side rate limit.
func NewClient(cfg *rest.Config) (*Client, error) {
	cfg = rest.CopyConfig(cfg)
	cfg.QPS, cfg.WarningHandlerWithContext = -1, rest.NoWarnings{}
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
	bounded := *client
	bounded.Timeout = RequestTimeout
	api.discovery, err = discovery.NewDiscoveryClientForConfigAndClient(cfg, &bounded)
	return api, err
}

// Discover lists the kinds that can be listed, and by name the groups that didn't answer.
func (c *Client) Discover() (kinds policy.Kinds, failed map[string]error, err error) {
	lists, err := c.discovery.ServerPreferredResources()
	failed = map[string]error{}
	if partial := (&discovery.ErrGroupDiscoveryFailed{}); errors.As(err, &partial) {
		for version, cause := range partial.Groups {
			failed[version.Group] = cause
		}
	} else if err != nil {
		return nil, nil, fmt.Errorf("discovering the API: %w", err)
	}
	kinds = policy.Kinds{}
	for _, list := range lists {
		version, err := schema.ParseGroupVersion(list.GroupVersion)
		if err != nil {
			continue
		}
		for _, r := range list.APIResources {
			if !strings.Contains(r.Name, "/") && slices.Contains(r.Verbs, "list") {
				kinds[version.WithKind(r.Kind).GroupKind()] = policy.Served{
					Resource: version.WithResource(r.Name), ShortNames: r.ShortNames,
					Namespaced: r.Namespaced, Deletable: slices.Contains(r.Verbs, "delete"),
				}
			}
		}
	}
	if _, ok := kinds[policy.KindNamespace]; !ok {
		return nil, nil, errors.New("discovering the API: the core group didn't answer")
	}
	return kinds, failed, nil
}

// Gone says whether an error means that the named object doesn't exist. A kind
// that is not served, a missing namespace and a proxy all answer 404 too.
func Gone(err error, ref policy.Ref) bool {
	var status apierrors.APIStatus
	if !apierrors.IsNotFound(err) || apierrors.IsUnexpectedServerError(err) || !errors.As(err, &status) {
		return false
	}
	details := status.Status().Details
	return details != nil && details.Name == ref.Name && (details.Kind == "namespaces") == (ref.Kind == policy.KindNamespace)
}

// Get returns an object's metadata, or nil if there is no such object.
func (c *Client) Get(ctx context.Context, resource schema.GroupVersionResource, ref policy.Ref) (*policy.Object, error) {
	ctx, cancel := context.WithTimeout(ctx, RequestTimeout)
	defer cancel()
	got, err := c.Metadata.Resource(resource).Namespace(ref.Namespace).Get(ctx, ref.Name, metav1.GetOptions{})
	switch {
	case Gone(err, ref):
		return nil, nil
	case err != nil:
		return nil, fmt.Errorf("reading %s: %w", ref, err)
	}
	return policy.NewObject(ref.Kind, &got.ObjectMeta), nil
}

// Each lists a resource in a namespace, or in all, and returns the list's
// resourceVersion. Pages are sized to bound memory, since an annotation can hold
// a copy of its whole object.
func (c *Client) Each(ctx context.Context, resource schema.GroupVersionResource, namespace string, opts metav1.ListOptions, visit func(*metav1.ObjectMeta)) (string, error) {
	const firstPage, largestPage, pageBytes = 32, 1000, 1 << 20
	opts.Limit = firstPage
	for listed, listedSize := 0, 0; ; {
		pageCtx, cancel := context.WithTimeout(ctx, RequestTimeout)
		page, err := c.Metadata.Resource(resource).Namespace(namespace).List(pageCtx, opts)
		cancel()
		if err != nil {
			return "", err
		}
		size := 1
		for i := range page.Items {
			size += page.Items[i].Size()
			visit(&page.Items[i].ObjectMeta)
		}
		if opts.Continue = page.Continue; opts.Continue == "" {
			return page.ResourceVersion, nil
		}
		// Large objects come in runs, so a page of small ones says little about the next.
		listed, listedSize = listed+len(page.Items), listedSize+size
		fitting := min(len(page.Items)*pageBytes/size, listed*pageBytes/listedSize)
		opts.Limit = min(max(int64(fitting), 4), 2*opts.Limit, largestPage)
	}
}
