package cluster

import (
	"context"
	"encoding/json"
	"net/http"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"
)

// Each implements Source.
func (l *Live) Each(ctx context.Context, s Selection, visit func(*metav1.ObjectMeta)) (string, error) {
	return l.paginate(ctx, listKey{s.Resource, false}, s.Options, func(ctx context.Context, opts metav1.ListOptions) (page, error) {
		list, err := l.metadata.Resource(s.Resource).Namespace(s.Namespace).List(ctx, opts)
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

// EachWhole implements Source. The items of a built-in kind's list have no apiVersion or kind.
func (l *Live) EachWhole(ctx context.Context, s Selection, visit func(json.RawMessage) error) error {
	_, err := l.paginate(ctx, listKey{s.Resource, true}, s.Options, func(ctx context.Context, opts metav1.ListOptions) (page, error) {
		answer, err := body(l.request(http.MethodGet, Address{Resource: s.Resource, Namespace: s.Namespace}).
			SpecificallyVersionedParams(&opts, scheme.ParameterCodec, schema.GroupVersion{Version: "v1"}).Do(ctx))
		if err != nil {
			return page{}, err
		}
		var list struct {
			Metadata metav1.ListMeta   `json:"metadata"`
			Items    []json.RawMessage `json:"items"`
		}
		if err := json.Unmarshal(answer, &list); err != nil {
			return page{}, err
		}
		for _, item := range list.Items {
			if err := visit(item); err != nil {
				return page{}, err
			}
		}
		return page{list.Metadata, len(list.Items), len(answer)}, nil
	})
	return err
}

type listKey struct {
	resource schema.GroupVersionResource
	whole    bool
}

// page describes one page of a list that has been read.
type page struct {
	metav1.ListMeta
	items, bytes int
}

// paginate reads a list to its end and returns its resourceVersion. Pages are sized to
// bound memory, since even an annotation can hold a copy of its whole object.
func (l *Live) paginate(ctx context.Context, key listKey, opts metav1.ListOptions, read func(context.Context, metav1.ListOptions) (page, error)) (string, error) {
	const blindPage, largestFirstPage, largestPage, pageBytes = 32, 250, 1000, 1 << 20
	opts.Limit = blindPage
	if size, ok := l.firstPages.Load(key); ok {
		opts.Limit = size.(int64)
	}
	for items, bytes := 0, 0; ; {
		pageCtx, cancel := l.bounded(ctx)
		p, err := read(pageCtx, opts)
		cancel()
		if err != nil {
			return "", err
		}
		// Large objects come in runs, so a page of small ones says little about the next.
		items, bytes = items+p.items, bytes+p.bytes
		fitting := min(p.items*pageBytes/(p.bytes+1), items*pageBytes/(bytes+1))
		opts.Limit = min(max(int64(fitting), 4), 2*opts.Limit, largestPage)
		opts.Continue = p.Continue
		if opts.Continue == "" {
			if p.items > 0 && items >= blindPage {
				l.firstPages.Store(key, min(opts.Limit, largestFirstPage))
			}
			return p.ResourceVersion, nil
		}
	}
}
