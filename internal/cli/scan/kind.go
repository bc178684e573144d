package scan

import (
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Kind is a kind that the cluster serves.
type Kind struct {
	schema.GroupKind
	Plural     string
	Namespaced bool
	// Versions has the preferred one first.
	Versions []string

	aliases []string
	verbs   []string
}

// Resource is the kind as kubectl and RBAC name it, such as deployments.apps.
func (k Kind) Resource() string {
	return schema.GroupResource{Group: k.Group, Resource: k.Plural}.String()
}

// At is the kind's resource in one version.
func (k Kind) At(version string) schema.GroupVersionResource {
	return schema.GroupVersionResource{Group: k.Group, Version: version, Resource: k.Plural}
}

// Supports says whether the API has the verb, not whether the user may use it.
func (k Kind) Supports(verb string) bool { return slices.Contains(k.verbs, verb) }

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
						aliases: append([]string{r.SingularName}, r.ShortNames...), verbs: r.Verbs,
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

// Kinds lists the kinds whose objects are stored: those that can be listed and deleted.
func (c *Client) Kinds() []Kind {
	return slices.DeleteFunc(slices.Clone(c.kinds), func(k Kind) bool {
		// The same events are served in the core group.
		return !k.Supports("list") || !k.Supports("delete") || k.Group == "events.k8s.io"
	})
}

// Kind finds a served kind.
func (c *Client) Kind(gk schema.GroupKind) (Kind, bool) {
	i := slices.IndexFunc(c.kinds, func(k Kind) bool { return k.GroupKind == gk })
	if i < 0 {
		return Kind{}, false
	}
	return c.kinds[i], true
}

// Resolve finds a kind by any name that kubectl accepts: plural, kind or short
// name, in any case, and optionally followed by .GROUP or .VERSION.GROUP.
func (c *Client) Resolve(name string) (Kind, error) {
	word, group, qualified := strings.Cut(strings.ToLower(name), ".")
	named := func(k Kind) bool { return word == k.Plural || word == strings.ToLower(k.Kind) }
	aliased := func(k Kind) bool { return word != "" && slices.Contains(k.aliases, word) }
	inGroup := func(k Kind) bool {
		version, rest, _ := strings.Cut(group, ".")
		return !qualified || group == k.Group || rest == k.Group && slices.Contains(k.Versions, version)
	}
	inAbbreviatedGroup := func(k Kind) bool { return qualified && strings.HasPrefix(k.Group, group+".") }
	for _, placed := range []func(Kind) bool{inGroup, inAbbreviatedGroup} {
		for _, called := range []func(Kind) bool{named, aliased} {
			if i := slices.IndexFunc(c.kinds, func(k Kind) bool { return called(k) && placed(k) }); i >= 0 {
				return c.kinds[i], nil
			}
		}
	}
	if down := c.Undiscovered(); len(down) > 0 {
		return Kind{}, fmt.Errorf("the server has no resource type %q, unless it is in an API that doesn't answer: %v", name, down)
	}
	return Kind{}, fmt.Errorf("the server has no resource type %q", name)
}
