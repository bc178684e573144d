package files

import (
	"path/filepath"
	"regexp"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"belay.dev/belay/internal/policyfile"
)

// A must-gather, like `oc adm inspect`, writes all objects of a resource as GROUP/RESOURCE.yaml,
// and each object that it picked by name as GROUP/RESOURCE/NAME.yaml.
var (
	gatheredList = regexp.MustCompile(`/(?:cluster-scoped-resources|namespaces/([^/]+))/([^/]+)/([^/]+)\.yaml$`)
	gatheredFile = regexp.MustCompile(`/(?:cluster-scoped-resources|namespaces/[^/]+)/(?:core|apps|[^/]+\.[^/]+)/[^/]+(?:/[^/]+)?\.yaml$`)
)

// scope is a resource in one namespace, or in the whole cluster.
type scope struct {
	resource  schema.GroupResource
	namespace string
}

// gatheredScopes lists what a must-gather has in full. It is nil if the files are none.
// One has some namespaces and some roles, so only its lists can show that an object doesn't exist.
func gatheredScopes(objects []*entry, lists []policyfile.Place) map[scope]bool {
	if !slices.ContainsFunc(objects, func(o *entry) bool { return o.exported() && gatheredFile.MatchString(absolute(o.place)) }) {
		return nil
	}
	scopes := map[scope]bool{}
	for _, list := range lists {
		match := gatheredList.FindStringSubmatch(absolute(list))
		if match == nil {
			continue
		}
		resource := schema.GroupResource{Group: match[2], Resource: match[3]}
		if resource.Group == "core" {
			resource.Group = ""
		}
		scopes[scope{resource, match[1]}] = true
	}
	return scopes
}

// absolute gives the whole path, since the user may have named a folder from inside the must-gather.
func absolute(place policyfile.Place) string {
	path, err := filepath.Abs(place.File)
	if err != nil {
		path = place.File
	}
	return filepath.ToSlash(path)
}
