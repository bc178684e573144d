package kube

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"belay.dev/belay/internal/cluster"
)

// Kind is a kind that the cluster serves.
type Kind struct {
	schema.GroupKind
	Plural     string
	Namespaced bool
	// Versions has the preferred one first.
	Versions []string

	singular   string
	shortNames []string
	verbs      []string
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

func (k Kind) address(version, namespace, name string) cluster.Address {
	if !k.Namespaced {
		namespace = ""
	}
	return cluster.Address{Resource: k.At(version), Namespace: namespace, Name: name}
}

// inAnyVersion calls read with the preferred version. While a conversion webhook
// is down only the stored version can be read, so it then tries the others.
func (k Kind) inAnyVersion(read func(version string) error) error {
	var first error
	for _, version := range k.Versions {
		err := read(version)
		if err == nil {
			return nil
		}
		if first = cmp.Or(first, err); !ConversionFailed(err) {
			break
		}
	}
	return first
}

// Kinds lists the kinds whose objects are stored: those that can be listed and deleted.
// It leaves out those of which files say nothing.
func (r *Reader) Kinds() []Kind {
	return slices.DeleteFunc(slices.Clone(r.kinds), func(k Kind) bool {
		stored := k.Supports("list") && k.Supports("delete")
		// The same events are served in the core group.
		return !stored || k.Group == "events.k8s.io" || r.discovery.Omitted[k.At("").GroupResource()]
	})
}

// Kind finds a served kind.
func (r *Reader) Kind(gk schema.GroupKind) (Kind, bool) {
	i := slices.IndexFunc(r.kinds, func(k Kind) bool { return k.GroupKind == gk })
	if i < 0 {
		return Kind{}, false
	}
	return r.kinds[i], true
}

// Resolve finds a kind by any name that kubectl accepts: plural, kind or short
// name, in any case, and optionally followed by .GROUP or .VERSION.GROUP.
func (r *Reader) Resolve(name string) (Kind, error) {
	word, group, qualified := strings.Cut(strings.ToLower(name), ".")
	named := func(k Kind) bool { return word == k.Plural || word == strings.ToLower(k.Kind) }
	aliased := func(k Kind) bool { return word != "" && (word == k.singular || slices.Contains(k.shortNames, word)) }
	inGroup := func(k Kind) bool {
		version, rest, _ := strings.Cut(group, ".")
		versioned := rest == k.Group && slices.Contains(k.Versions, version)
		return !qualified || group == k.Group || versioned
	}
	inAbbreviatedGroup := func(k Kind) bool { return qualified && strings.HasPrefix(k.Group, group+".") }
	for _, placed := range []func(Kind) bool{inGroup, inAbbreviatedGroup} {
		for _, called := range []func(Kind) bool{named, aliased} {
			if i := slices.IndexFunc(r.kinds, func(k Kind) bool { return called(k) && placed(k) }); i >= 0 {
				return r.kinds[i], nil
			}
		}
	}
	if !r.Live() {
		return Kind{}, fmt.Errorf("the files have no resource type %q", name)
	}
	if down := r.Undiscovered(); len(down) > 0 {
		return Kind{}, fmt.Errorf("the server has no resource type %q, unless it is in an API that doesn't answer: %v", name, down)
	}
	return Kind{}, fmt.Errorf("the server has no resource type %q", name)
}
