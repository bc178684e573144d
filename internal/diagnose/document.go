package diagnose

import (
	"context"
	"maps"
	"slices"

	"belay.dev/belay/internal/kube"
)

// document is the spec and status of an object of any kind. No other field is
// decoded, so what a Secret or a ConfigMap holds can't reach a report.
type document struct {
	Spec   fields `json:"spec"`
	Status fields `json:"status"`
}

// fields is a JSON object whose schema is not known.
type fields = map[string]any

// documentOf is empty for an object that can't be read. What a document says only
// adds to an explanation, so that is no blind spot.
func (x *Examiner) documentOf(ctx context.Context, o *kube.Object) document {
	return x.documents.get(o.UID, func() document {
		if o.Kind.Resource() == "secrets" || o.Kind.Resource() == "configmaps" {
			return document{}
		}
		d, err := kube.Whole[document](ctx, x.cluster, o.Ref())
		if err != nil {
			return document{}
		}
		return *d
	})
}

// textField is one string in a document.
type textField struct {
	// path has the keys that lead to it. The items of a list share the list's path.
	path  []string
	value string
	// siblings is the JSON object that holds it.
	siblings fields
}

// key is the field's own name.
func (f textField) key() string { return f.path[len(f.path)-1] }

// textFields lists the strings under an object's field, in a stable order.
func textFields(name string, object fields) []textField {
	var all []textField
	var walk func(path []string, value any, siblings fields)
	walk = func(path []string, value any, siblings fields) {
		switch value := value.(type) {
		case string:
			if value != "" {
				all = append(all, textField{path, value, siblings})
			}
		case []any:
			for _, item := range value {
				walk(path, item, siblings)
			}
		case fields:
			for _, key := range slices.Sorted(maps.Keys(value)) {
				walk(append(slices.Clip(path), key), value[key], value)
			}
		}
	}
	walk([]string{name}, object, nil)
	return all
}

func text(object fields, key string) string {
	value, _ := object[key].(string)
	return value
}
