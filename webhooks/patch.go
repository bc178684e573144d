package webhooks

import (
	"maps"
	"slices"
	"strings"

	"belay.dev/belay/policy/object"
)

// operation is one step of a JSON patch. Its value is a string, a map of strings, or a list.
type operation struct {
	Op    string `json:"op"`
	Path  string `json:"path"`
	Value any    `json:"value,omitempty"`
}

var pointerEscapes = strings.NewReplacer("~", "~0", "/", "~1")

// patch lists the operations that give an object the metadata of want.
func patch(o, want *object.Object) []operation {
	ops := patchMap(nil, "/metadata/labels", o.Labels, want.Labels)
	ops = patchMap(ops, "/metadata/annotations", o.Annotations, want.Annotations)
	if !slices.Equal(o.Finalizers, want.Finalizers) {
		ops = append(ops, replaceList("/metadata/finalizers", want.Finalizers))
	}
	// Belay only ever removes references.
	if len(o.OwnerReferences) != len(want.OwnerReferences) {
		ops = append(ops, replaceList("/metadata/ownerReferences", want.OwnerReferences))
	}
	return ops
}

func patchMap(ops []operation, path string, have, want map[string]string) []operation {
	if len(have) == 0 && len(want) > 0 {
		return append(ops, operation{"add", path, want})
	}
	for _, key := range slices.Sorted(maps.Keys(have)) {
		if _, ok := want[key]; !ok {
			ops = append(ops, operation{Op: "remove", Path: path + "/" + pointerEscapes.Replace(key)})
		}
	}
	for _, key := range slices.Sorted(maps.Keys(want)) {
		if had, ok := have[key]; !ok || had != want[key] {
			ops = append(ops, operation{"add", path + "/" + pointerEscapes.Replace(key), want[key]})
		}
	}
	return ops
}

func replaceList[T any](path string, want []T) operation {
	if len(want) == 0 {
		return operation{Op: "remove", Path: path}
	}
	return operation{"add", path, want}
}
