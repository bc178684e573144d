package policyfile

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"belay.dev/belay/policy/v1alpha1"
)

// schemas has, for each CRD among the files, the schema of each of its versions.
type schemas map[schema.GroupKind][]*apiextensionsv1.JSONSchemaProps

// checkPaths reports the paths of a ProtectionPolicy that no dependent can have. Such a policy would protect nothing, in silence.
func (d *document) checkPaths(defined schemas) {
	p, ok := d.policy.(*v1alpha1.ProtectionPolicy)
	if !ok || p.Spec.NeededBy == nil {
		return
	}
	var kinds []schema.GroupKind
	for _, kind := range p.Spec.NeededBy.Kinds {
		kinds = append(kinds, kind.GroupKind())
	}
	check := func(field string, source *v1alpha1.DependentSource) {
		if source == nil || source.Path == "" {
			return
		}
		steps := strings.Split(strings.NewReplacer("[]", "", "{}", "."+anyKey).Replace(source.Path), ".")
		if name, known := defined.lackedByAll(kinds, steps); name != "" {
			d.report(field, "%s has no field %q%s", kinds[0].Kind, name, suggestion(name, known))
		}
	}
	for i, protect := range p.Spec.Objects {
		check(fmt.Sprintf("spec.objects[%d].name.path", i), protect.Name)
		check(fmt.Sprintf("spec.objects[%d].namespace.path", i), protect.Namespace)
	}
}

// anyKey is the step of a path that goes through every value of a map.
const anyKey = "*"

// lackedByAll returns the step of a path that none of the kinds has, with the fields that could stand there.
func (s schemas) lackedByAll(kinds []schema.GroupKind, path []string) (name string, known []string) {
	if i := slices.Index(path, anyKey); i >= 0 {
		path = path[:i]
	}
	for _, kind := range kinds {
		name, known = s.lackedBy(kind, path)
		if name == "" {
			return "", nil
		}
	}
	return name, known
}

func (s schemas) lackedBy(kind schema.GroupKind, path []string) (name string, known []string) {
	if len(path) == 0 {
		return "", nil
	}
	t := builtIn()[kind]
	// Every kind has the same metadata, so a field that is nearly that word is wrong too.
	if t == nil && nearest(path[0], []string{"metadata"}) != "" {
		t = reflect.TypeFor[metav1.PartialObjectMetadata]()
	}
	if t != nil {
		name, fields := firstUnknown(t, path)
		return name, slices.Sorted(maps.Keys(fields))
	}
	if path[0] == "apiVersion" || path[0] == "kind" {
		return "", nil
	}
	for _, version := range s[kind] {
		name, known = firstUndefined(version, path)
		if name == "" {
			return "", nil
		}
	}
	return name, known
}

// firstUndefined follows a path through a schema, and through its lists. It returns the first
// step that the API server would prune with the fields that exist there, or "" if there is none.
func firstUndefined(at *apiextensionsv1.JSONSchemaProps, path []string) (string, []string) {
	for _, name := range path {
		for at != nil && at.Items != nil {
			at = at.Items.Schema
		}
		if at == nil {
			break
		}
		if next, defined := at.Properties[name]; defined {
			at = &next
			continue
		}
		open := at.XEmbeddedResource || at.AdditionalProperties != nil || (at.XPreserveUnknownFields != nil && *at.XPreserveUnknownFields)
		if open || len(at.Properties) == 0 {
			break
		}
		return name, slices.Sorted(maps.Keys(at.Properties))
	}
	return "", nil
}
