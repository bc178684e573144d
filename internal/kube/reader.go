package kube

import (
	"context"
	"encoding/json"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"belay.dev/belay/policy"
)

// Progress is told how far a listing has come. Calls don't overlap.
type Progress func(done, total int)

// Reader reads one cluster for the length of a command. It is safe for concurrent use.
type Reader struct {
	API    *Client
	Config *rest.Config
	Typed  kubernetes.Interface
	// Progress may be nil.
	Progress Progress

	kinds        []Kind
	undiscovered map[schema.GroupVersion]error

	mu    sync.Mutex
	blind []BlindSpot
}

// Connect discovers the cluster's kinds. The configuration's timeout bounds each request.
func Connect(ctx context.Context, config *rest.Config) (*Reader, error) {
	api, err := newClient(config, config.Timeout)
	if err != nil {
		return nil, err
	}
	typed := rest.CopyConfig(config)
	typed.AcceptContentTypes = runtime.ContentTypeProtobuf + "," + runtime.ContentTypeJSON
	r := &Reader{API: api, Config: config}
	if r.Typed, err = kubernetes.NewForConfigAndClient(typed, api.http); err != nil {
		return nil, err
	}
	return r.Again(ctx)
}

// Again returns a reader on the same connection that has discovered the kinds
// afresh and has no blind spots, for a command that looks more than once.
func (r *Reader) Again(ctx context.Context) (*Reader, error) {
	kinds, undiscovered, err := r.API.discover(ctx)
	if err != nil {
		return nil, err
	}
	return &Reader{API: r.API, Config: r.Config, Typed: r.Typed, Progress: r.Progress, kinds: kinds, undiscovered: undiscovered}, nil
}

// Served describes the discovered kinds to policies.
func (r *Reader) Served() policy.Kinds { return listable(r.kinds) }

// Undiscovered lists the API groups that the cluster names but that don't answer.
func (r *Reader) Undiscovered() []schema.GroupVersion {
	return slices.SortedFunc(maps.Keys(r.undiscovered), func(a, b schema.GroupVersion) int {
		return strings.Compare(a.String(), b.String())
	})
}

// JSON reads the API path into a struct that names only the fields it needs.
func JSON[T any](ctx context.Context, r *Reader, path string) (*T, error) {
	into, _, err := decode[T](ctx, r.request(path))
	return into, err
}

// ListJSON reads a kind's whole objects, in a namespace or in all, into structs that name only the fields they need.
func ListJSON[T any](ctx context.Context, r *Reader, kind Kind, namespace string) ([]T, error) {
	if len(kind.Versions) == 0 {
		return nil, policy.ErrNotServed
	}
	type list struct {
		Metadata metav1.ListMeta `json:"metadata"`
		Items    []T             `json:"items"`
	}
	var items []T
	err := kind.inAnyVersion(func(version string) error {
		items = nil
		_, err := r.API.paginate(ctx, listKey{kind.At(version), true}, metav1.ListOptions{}, func(ctx context.Context, opts metav1.ListOptions) (page, error) {
			l, size, err := decode[list](ctx, r.request(kind.Path(version, namespace)).
				Param("limit", strconv.FormatInt(opts.Limit, 10)).Param("continue", opts.Continue))
			if err != nil {
				return page{}, err
			}
			items = append(items, l.Items...)
			return page{l.Metadata, len(l.Items), size}, nil
		})
		return err
	})
	if err != nil {
		return nil, err
	}
	return items, nil
}

func (r *Reader) request(path string) *rest.Request {
	return r.Typed.Discovery().RESTClient().Get().AbsPath(path).SetHeader("Accept", runtime.ContentTypeJSON)
}

// decode also returns the size of the answer.
func decode[T any](ctx context.Context, request *rest.Request) (*T, int, error) {
	result := request.Do(ctx)
	if err := result.Error(); err != nil {
		return nil, 0, err
	}
	body, _ := result.Raw()
	into := new(T)
	return into, len(body), json.Unmarshal(body, into)
}
