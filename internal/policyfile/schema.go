package policyfile

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"math"
	"slices"
	"strings"
	"sync"
	"time"

	openapierrors "k8s.io/kube-openapi/pkg/validation/errors"
	"k8s.io/kube-openapi/pkg/validation/spec"
	"k8s.io/kube-openapi/pkg/validation/strfmt"
	openapi "k8s.io/kube-openapi/pkg/validation/validate"
	"sigs.k8s.io/yaml"

	"belay.dev/belay/config/crd"
)

var schemas = sync.OnceValue(func() map[string]*spec.Schema {
	byKind := map[string]*spec.Schema{}
	names, _ := fs.Glob(crd.Files, "*.yaml")
	for _, name := range names {
		var definition struct {
			Spec struct {
				Names    struct{ Kind string }
				Versions []struct {
					Schema struct{ OpenAPIV3Schema *spec.Schema }
				}
			}
		}
		data, err := crd.Files.ReadFile(name)
		if err == nil {
			data, err = yaml.YAMLToJSON(data)
		}
		if err = errors.Join(err, json.Unmarshal(data, &definition)); err != nil {
			panic(fmt.Sprintf("the embedded %s is broken: %v", name, err))
		}
		schema := definition.Spec.Versions[0].Schema.OpenAPIV3Schema
		schema.Properties["metadata"] = metadataSchema()
		byKind[definition.Spec.Names.Kind] = schema
	}
	return byKind
})

func schemaOf(kind string) *spec.Schema { return schemas()[kind] }

// metadataSchema stands in for the one that a CRD leaves to the API server.
func metadataSchema() spec.Schema {
	properties := map[string]spec.Schema{
		"labels": *spec.MapProperty(spec.StringProperty()), "annotations": *spec.MapProperty(spec.StringProperty()),
		"finalizers": *spec.ArrayProperty(spec.StringProperty()), "generation": {}, "deletionGracePeriodSeconds": {}, "ownerReferences": {}, "managedFields": {},
	}
	for _, name := range []string{"name", "generateName", "namespace", "selfLink", "uid", "resourceVersion", "creationTimestamp", "deletionTimestamp"} {
		properties[name] = *spec.StringProperty()
	}
	return spec.Schema{SchemaProps: spec.SchemaProps{Type: []string{"object"}, Properties: properties}}
}

// checkShape reports unknown fields and wrong types, and drops nulls as the API server does.
func (d *document) checkShape(path string, value any, schema *spec.Schema) (decodable bool) {
	if len(schema.Type) == 0 {
		return true
	}
	if want, got := schema.Type[0], typeOf(value); want != got {
		advice := ""
		if want == "string" && got != "object" && got != "array" {
			advice = "; put it in quotes"
		}
		d.report(path, "must be of type %s, not %s%s", want, got, advice)
		return false
	}
	decodable = true
	switch value := value.(type) {
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(value)) {
			at := strings.TrimPrefix(path+"."+key, ".")
			inner, known := schema.Properties[key]
			if schema.AdditionalProperties != nil {
				inner, known = *schema.AdditionalProperties.Schema, true
			}
			switch {
			case !known:
				d.report(at, "unknown field%s", suggestion(key, slices.Sorted(maps.Keys(schema.Properties))))
				delete(value, key)
			case value[key] == nil:
				delete(value, key)
			case !d.checkShape(at, value[key], &inner):
				decodable = false
			}
		}
	case []any:
		for i, item := range value {
			decodable = d.checkShape(fmt.Sprintf("%s[%d]", path, i), item, schema.Items.Schema) && decodable
		}
	// Go's decoder would refuse these two without saying where.
	case int:
		if schema.Format == "int32" && value > math.MaxInt32 {
			d.report(path, "must be at most %d", math.MaxInt32)
			return false
		}
	case string:
		if _, err := time.ParseDuration(value); err != nil && strings.Contains(fmt.Sprint(schema.Extensions), "duration(self)") {
			d.report(path, "%q is not a duration such as 90s, 1h30m or 48h", value)
			return false
		}
	}
	return decodable
}

func typeOf(value any) string {
	switch value := value.(type) {
	case nil:
		return "null"
	case string:
		return "string"
	case bool:
		return "boolean"
	case []any:
		return "array"
	case int, int64, uint64:
		return "integer"
	case float64:
		if value == math.Trunc(value) {
			return "integer"
		}
		return "number"
	}
	return "object"
}

// checkConstraints applies the CRD's lengths, enumerations and required fields.
func (d *document) checkConstraints(schema *spec.Schema) {
	// The API server ignores the status of what is applied.
	delete(d.object.Object, "status")
	for _, err := range openapi.NewSchemaValidator(schema, nil, "", strfmt.Default).Validate(d.object.Object).Errors {
		var invalid *openapierrors.Validation
		if !errors.As(err, &invalid) {
			d.report("", "%s", err)
			continue
		}
		path := strings.TrimPrefix(invalid.Name, ".")
		if !slices.ContainsFunc(d.problems, func(p Problem) bool { return strings.HasPrefix(p.Field, path) }) {
			d.report(path, "%s", strings.TrimPrefix(err.Error(), invalid.Name+" in body "))
		}
	}
}
