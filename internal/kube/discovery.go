package kube

import (
	"context"
	"errors"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"belay.dev/belay/internal/cluster"
	"belay.dev/belay/policy/object"
)

// discover returns the cluster's kinds, with all that the source says of them.
func (c *Client) discover(ctx context.Context) ([]Kind, cluster.Discovery, error) {
	d, err := c.source.Discover(ctx)
	if err != nil {
		return nil, d, fmt.Errorf("cannot discover the cluster's kinds: %w", err)
	}
	kinds := kindsOf(d.Resources)
	if !slices.ContainsFunc(kinds, func(k Kind) bool { return k.GroupKind == object.KindNamespace }) {
		return nil, d, errors.New("cannot discover the cluster's kinds: the core group didn't answer")
	}
	return kinds, d, nil
}

// kindsOf keeps the server's order of groups, which settles an ambiguous name as kubectl does.
func kindsOf(resources []metav1.APIResource) []Kind {
	var kinds []Kind
	index := map[schema.GroupResource]int{}
	for _, r := range resources {
		resource := schema.GroupResource{Group: r.Group, Resource: r.Name}
		i, known := index[resource]
		if !known {
			i, index[resource] = len(kinds), len(kinds)
			kinds = append(kinds, Kind{
				GroupKind: schema.GroupKind{Group: r.Group, Kind: r.Kind}, Plural: r.Name, Namespaced: r.Namespaced,
				singular: r.SingularName, shortNames: r.ShortNames, verbs: r.Verbs,
			})
		}
		kinds[i].Versions = append(kinds[i].Versions, r.Version)
	}
	return kinds
}

// Discover lists the kinds that can be listed, and by name the groups that didn't answer.
func (c *Client) Discover() (kinds object.Kinds, failed map[string]error, err error) {
	return c.DiscoverWithin(context.Background())
}

// DiscoverWithin is Discover for a caller with a deadline.
func (c *Client) DiscoverWithin(ctx context.Context) (kinds object.Kinds, failed map[string]error, err error) {
	found, d, err := c.discover(ctx)
	if err != nil {
		return nil, nil, err
	}
	failed = map[string]error{}
	for version, cause := range d.Failed {
		failed[version.Group] = cause
	}
	return listable(found), failed, nil
}

// listable describes to policies the kinds that can be listed, each in its preferred version.
func listable(kinds []Kind) object.Kinds {
	served := object.Kinds{}
	for _, k := range kinds {
		if k.Supports("list") {
			served[k.GroupKind] = object.Served{
				Resource: k.At(k.Versions[0]), ShortNames: k.shortNames, Namespaced: k.Namespaced, Deletable: k.Supports("delete"), Unwatchable: !k.Supports("watch"),
			}
		}
	}
	return served
}
