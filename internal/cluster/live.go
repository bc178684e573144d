package cluster

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	authorizationv1 "k8s.io/api/authorization/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/discovery"
	authorizationclient "k8s.io/client-go/kubernetes/typed/authorization/v1"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
)

// Live is a Source that asks an API server.
type Live struct {
	metadata  metadata.Interface
	discovery *discovery.DiscoveryClient
	reviews   authorizationclient.AuthorizationV1Interface
	// timeout bounds each request; zero waits for ever.
	timeout time.Duration
	// firstPages has, for each listKey, the size of a first page that suits the objects seen last.
	firstPages sync.Map
}

// NewLive makes its requests with the given HTTP client, and gives each one the timeout.
func NewLive(config *rest.Config, client *http.Client, timeout time.Duration) (*Live, error) {
	l := &Live{timeout: timeout}
	var err error
	if l.metadata, err = metadata.NewForConfigAndClient(config, client); err != nil {
		return nil, err
	}
	if l.reviews, err = authorizationclient.NewForConfigAndClient(config, client); err != nil {
		return nil, err
	}
	bounded := *client
	bounded.Timeout = timeout
	if l.discovery, err = discovery.NewDiscoveryClientForConfigAndClient(config, &bounded); err != nil {
		return nil, err
	}
	return l, nil
}

func (l *Live) bounded(ctx context.Context) (context.Context, context.CancelFunc) {
	if l.timeout == 0 {
		return context.WithCancel(ctx)
	}
	return context.WithTimeout(ctx, l.timeout)
}

// Discover implements Source. It uses no cache, because a stale one hides both new kinds and broken APIs.
func (l *Live) Discover(ctx context.Context) (Discovery, error) {
	groups, lists, err := l.discovery.ServerGroupsAndResourcesWithContext(ctx)
	partial := &discovery.ErrGroupDiscoveryFailed{}
	if err != nil && !errors.As(err, &partial) {
		return Discovery{}, err
	}
	byVersion := map[string][]metav1.APIResource{}
	for _, list := range lists {
		byVersion[list.GroupVersion] = list.APIResources
	}
	d := Discovery{Failed: partial.Groups}
	for _, group := range groups {
		others := slices.DeleteFunc(slices.Clone(group.Versions), func(v metav1.GroupVersionForDiscovery) bool { return v == group.PreferredVersion })
		for _, version := range slices.Insert(others, 0, group.PreferredVersion) {
			for _, r := range byVersion[version.GroupVersion] {
				if subresource := strings.Contains(r.Name, "/"); !subresource {
					r.Group, r.Version = group.Name, version.Version
					d.Resources = append(d.Resources, r)
				}
			}
		}
	}
	return d, nil
}

// Get implements Source.
func (l *Live) Get(ctx context.Context, at Address) (*metav1.ObjectMeta, error) {
	ctx, cancel := l.bounded(ctx)
	defer cancel()
	got, err := l.metadata.Resource(at.Resource).Namespace(at.Namespace).Get(ctx, at.Name, metav1.GetOptions{})
	if err != nil {
		return nil, err
	}
	return &got.ObjectMeta, nil
}

// GetWhole implements Source.
func (l *Live) GetWhole(ctx context.Context, at Address) (json.RawMessage, error) {
	return body(l.request(http.MethodGet, at).Name(at.Name).Do(ctx))
}

// request is for the address's resource and namespace, in JSON. The discovery client has the timeout.
func (l *Live) request(method string, at Address) *rest.Request {
	root := []string{"/apis", at.Resource.Group, at.Resource.Version}
	if at.Resource.Group == "" {
		root = []string{"/api", at.Resource.Version}
	}
	return l.discovery.RESTClient().Verb(method).AbsPath(root...).NamespaceIfScoped(at.Namespace, at.Namespace != "").Resource(at.Resource.Resource).
		SetHeader("Accept", runtime.ContentTypeJSON).SetHeader("Content-Type", runtime.ContentTypeJSON)
}

// body prefers the Status in a failed answer to client-go's general error, which is all that Raw gives.
func body(result rest.Result) (json.RawMessage, error) {
	if err := result.Error(); err != nil {
		return nil, err
	}
	return result.Raw()
}

// Allowed implements Source.
func (l *Live) Allowed(ctx context.Context, question authorizationv1.SubjectAccessReviewSpec) (bool, error) {
	ctx, cancel := l.bounded(ctx)
	defer cancel()
	if question.User == "" && len(question.Groups) == 0 {
		own, err := l.reviews.SelfSubjectAccessReviews().Create(ctx, &authorizationv1.SelfSubjectAccessReview{
			Spec: authorizationv1.SelfSubjectAccessReviewSpec{ResourceAttributes: question.ResourceAttributes},
		}, metav1.CreateOptions{})
		return err == nil && own.Status.Allowed, err
	}
	review, err := l.reviews.SubjectAccessReviews().Create(ctx, &authorizationv1.SubjectAccessReview{Spec: question}, metav1.CreateOptions{})
	namespaced := question.ResourceAttributes != nil && question.ResourceAttributes.Namespace != ""
	if !apierrors.IsForbidden(err) || !namespaced {
		return err == nil && review.Status.Allowed, err
	}
	// A namespace's admin may ask about that namespace.
	namespace := question.ResourceAttributes.Namespace
	local, err := l.reviews.LocalSubjectAccessReviews(namespace).Create(ctx,
		&authorizationv1.LocalSubjectAccessReview{ObjectMeta: metav1.ObjectMeta{Namespace: namespace}, Spec: question}, metav1.CreateOptions{})
	return err == nil && local.Status.Allowed, err
}

// DryRun implements Source.
func (l *Live) DryRun(ctx context.Context, request DryRun) (*metav1.ObjectMeta, error) {
	ctx, cancel := l.bounded(ctx)
	defer cancel()
	if request.JSONPatch != nil {
		patched, err := l.metadata.Resource(request.Resource).Namespace(request.Namespace).
			Patch(ctx, request.Name, types.JSONPatchType, request.JSONPatch, metav1.PatchOptions{DryRun: []string{metav1.DryRunAll}})
		if err != nil {
			return nil, err
		}
		return &patched.ObjectMeta, nil
	}
	answer, err := body(l.request(http.MethodPost, request.Address).Param("dryRun", metav1.DryRunAll).Body([]byte(request.Create)).Do(ctx))
	if err != nil {
		return nil, err
	}
	var created metav1.PartialObjectMetadata
	return &created.ObjectMeta, json.Unmarshal(answer, &created)
}
