package kube

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"

	"belay.dev/belay/policy"
)

// discover returns the cluster's kinds, and the APIs that didn't answer. It uses
// no cache, because a stale one hides both new kinds and broken APIs.
func (c *Client) discover(ctx context.Context) ([]Kind, map[schema.GroupVersion]error, error) {
	groups, lists, err := c.discovery.ServerGroupsAndResourcesWithContext(ctx)
	partial := &discovery.ErrGroupDiscoveryFailed{}
	if err != nil && !errors.As(err, &partial) {
		return nil, nil, fmt.Errorf("cannot discover the cluster's kinds: %w", err)
	}
	kinds := kindsOf(groups, lists)
	if !slices.ContainsFunc(kinds, func(k Kind) bool { return k.GroupKind == policy.KindNamespace }) {
		return nil, nil, errors.New("cannot discover the cluster's kinds: the core group didn't answer")
	}
	return kinds, partial.Groups, nil
}

// kindsOf keeps the server's order of groups, which settles an ambiguous name as kubectl does.
func kindsOf(groups []*metav1.APIGroup, lists []*metav1.APIResourceList) []Kind {
	resources := map[string][]metav1.APIResource{}
	for _, list := range lists {
		resources[list.GroupVersion] = list.APIResources
	}
	var kinds []Kind
	for _, group := range groups {
		index := map[string]int{}
		for _, version := range append([]metav1.GroupVersionForDiscovery{group.PreferredVersion}, group.Versions...) {
			for _, r := range resources[version.GroupVersion] {
				if strings.Contains(r.Name, "/") {
					continue
				}
				i, known := index[r.Name]
				if !known {
					i, index[r.Name] = len(kinds), len(kinds)
					kinds = append(kinds, Kind{
						GroupKind: schema.GroupKind{Group: group.Name, Kind: r.Kind}, Plural: r.Name, Namespaced: r.Namespaced,
						singular: r.SingularName, shortNames: r.ShortNames, verbs: r.Verbs,
					})
				}
				if !slices.Contains(kinds[i].Versions, version.Version) {
					kinds[i].Versions = append(kinds[i].Versions, version.Version)
				}
			}
		}
	}
	return kinds
}

// Discover lists the kinds that can be listed, and by name the groups that didn't answer.
func (c *Client) Discover() (kinds policy.Kinds, failed map[string]error, err error) {
	found, down, err := c.discover(context.Background())
	if err != nil {
		return nil, nil, err
	}
	failed = map[string]error{}
	for version, cause := range down {
		failed[version.Group] = cause
	}
	return listable(found), failed, nil
}

// listable describes to policies the kinds that can be listed, each in its preferred version.
func listable(kinds []Kind) policy.Kinds {
	served := policy.Kinds{}
	for _, k := range kinds {
		if k.Supports("list") {
			served[k.GroupKind] = policy.Served{
				Resource: k.At(k.Versions[0]), ShortNames: k.shortNames, Namespaced: k.Namespaced, Deletable: k.Supports("delete"), Unwatchable: !k.Supports("watch"),
			}
		}
	}
	return served
}
