package policyfile

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/defaulting"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/validation"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"
	celconfig "k8s.io/apiserver/pkg/apis/cel"
	"sigs.k8s.io/controller-runtime/pkg/client"
	kjson "sigs.k8s.io/json"
)

// validate decodes a policy, and reports what the API server and then Belay's admission would refuse.
func (d *document) validate(content map[string]any) client.Object {
	crd := definitions()[d.kind.Name]
	// The API server ignores the status of what is applied.
	delete(content, "status")
	defaulting.PruneNonNullableNullsWithoutDefaults(content, crd.structure)
	// Defaults go into a copy, so that callers get the policy as it was written.
	stored := runtime.DeepCopyJSON(content)
	defaulting.Default(stored, crd.structure)
	refused := validation.ValidateCustomResource(nil, stored, crd.values)
	if !slices.ContainsFunc(refused, func(e *field.Error) bool { return e.Type == field.ErrorTypeTypeInvalid }) {
		broken, _ := crd.rules.Validate(context.Background(), nil, crd.structure, stored, nil, celconfig.RuntimeCELCostBudget)
		refused = append(refused, broken...)
	}

	p, err := d.decodeStrictly(content)
	if err == nil {
		// Belay's own messages come first, since they say more than the schema's.
		for _, e := range append(validateMetadata(p), d.kind.Validate(p)...) {
			d.report(e.Field, "%s", e.ErrorBody())
		}
	}
	for _, e := range refused {
		path, message := explain(e)
		if !slices.ContainsFunc(d.problems, func(p Problem) bool { return strings.HasPrefix(p.Field, path) }) {
			d.report(path, "%s", message)
		}
	}
	if err != nil && len(d.problems) == 0 {
		d.report("", "%s", err)
	}
	return p
}

var listIndex = regexp.MustCompile(`\[\d+\]`)

// decodeStrictly reports unknown fields, and fails on a value that doesn't fit its field.
func (d *document) decodeStrictly(content map[string]any) (client.Object, error) {
	data, err := json.Marshal(content)
	if err != nil {
		return nil, err
	}
	p := d.kind.New()
	unknown, err := kjson.UnmarshalStrict(data, p, kjson.DisallowUnknownFields)
	for _, e := range unknown {
		var at kjson.FieldError
		if errors.As(e, &at) {
			name, known := firstUnknown(reflect.TypeOf(p), strings.Split(listIndex.ReplaceAllString(at.FieldPath(), ""), "."))
			d.report(at.FieldPath(), "unknown field%s", suggestion(name, slices.Sorted(maps.Keys(known))))
		}
	}
	return p, err
}

func validateMetadata(p client.Object) field.ErrorList {
	// The API server ignores the namespace of a cluster-scoped object, and generates a name that is missing.
	p = p.DeepCopyObject().(client.Object)
	if p.SetNamespace(""); p.GetName() == "" && p.GetGenerateName() != "" {
		p.SetName(p.GetGenerateName() + "x")
	}
	return apivalidation.ValidateObjectMetaAccessor(p, false, apivalidation.NameIsDNSSubdomain, field.NewPath("metadata"))
}

var (
	wrongType   = regexp.MustCompile(`must be of type (\w+): "(\w+)"`)
	wrongFormat = regexp.MustCompile(`with format (\w+) in (\S+)`)
)

// explain rewords the schema's messages where they would puzzle the author of a file.
func explain(e *field.Error) (path, message string) {
	if match := wrongType.FindStringSubmatch(e.Detail); match != nil {
		message = "must be of type " + match[1] + ", not " + match[2]
		if match[1] == "string" && match[2] != "object" && match[2] != "array" {
			message += "; put it in quotes"
		}
		return e.Field, message
	}
	if match := wrongFormat.FindStringSubmatch(e.Detail); match != nil {
		return match[2], "must be at most what fits an " + match[1]
	}
	// A rule that can't even be evaluated, as on a duration of "2 days", ends with the rule's own message.
	if _, wanted, failed := strings.Cut(e.Detail, "evaluating rule: "); failed {
		return e.Field, wanted
	}
	return e.Field, strings.Replace(e.ErrorBody(), e.Field+" in body ", "", 1)
}
