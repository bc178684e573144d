package compat

import (
	"fmt"
	"io/fs"
	"os"
	"reflect"
	"slices"
	"testing"

	. "github.com/onsi/gomega"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"sigs.k8s.io/yaml"

	"belay.dev/belay/config/crd"
	"belay.dev/belay/policy/teardown"
	"belay.dev/belay/policy/v1alpha1"
)

type fieldSchema = apiextensionsv1.JSONSchemaProps

func definition(t *testing.T, files fs.FS, name string) *apiextensionsv1.CustomResourceDefinition {
	t.Helper()
	content, err := fs.ReadFile(files, name)
	NewWithT(t).Expect(err).NotTo(HaveOccurred())
	var d apiextensionsv1.CustomResourceDefinition
	NewWithT(t).Expect(yaml.Unmarshal(content, &d)).To(Succeed())
	return &d
}

func TestReleasedCRDsKeepTheirNamesFieldsAndDefaults(t *testing.T) {
	g, released := NewWithT(t), os.DirFS("testdata")
	names, _ := fs.Glob(released, "*.yaml")
	g.Expect(names).NotTo(BeEmpty())
	for _, name := range names {
		was, is := definition(t, released, name).Spec, definition(t, crd.Files, name).Spec
		g.Expect(is.Scope).To(Equal(was.Scope), name)
		g.Expect(is.Names.Kind).To(Equal(was.Names.Kind), name)
		g.Expect(is.Names.ShortNames).To(ContainElements(was.Names.ShortNames), name)
		for _, version := range was.Versions {
			var served apiextensionsv1.CustomResourceDefinitionVersion
			g.Expect(is.Versions).To(ContainElement(And(HaveField("Name", version.Name), HaveField("Served", true)), &served), name)
			g.Expect(breaks(was.Names.Kind, version.Schema.OpenAPIV3Schema, served.Schema.OpenAPIV3Schema)).To(ConsistOf(defaultedInCode[was.Names.Kind]))
		}
	}
}

// defaultedInCode lists, by kind, the defaults that have moved from the schema into Belay. Each has a test that it is unchanged.
var defaultedInCode = map[string][]string{
	// A schema can't make one field's default depend on another, and this one depends on holdNeeded.
	"TeardownPolicy": {"TeardownPolicy.spec.hold has another default"},
}

func TestAPolicyWithoutHoldStillHoldsTheReleasedDefault(t *testing.T) {
	g := NewWithT(t)
	released := definition(t, os.DirFS("testdata"), "belay.dev_teardownpolicies.yaml").Spec.Versions[0].Schema.OpenAPIV3Schema
	var bare, defaulted v1alpha1.TeardownPolicy
	g.Expect(yaml.Unmarshal(released.Properties["spec"].Properties["hold"].Default.Raw, &defaulted.Spec.Hold)).To(Succeed())

	g.Expect(teardown.Compile(&bare).HeldKinds()).To(And(HaveLen(3), Equal(teardown.Compile(&defaulted).HeldKinds())))
}

func TestEachKindOfBreakIsFound(t *testing.T) {
	parse := func(text string) *fieldSchema {
		var s fieldSchema
		NewWithT(t).Expect(yaml.Unmarshal([]byte(text), &s)).To(Succeed())
		return &s
	}
	for _, c := range []struct{ was, is, want string }{
		{"items: {properties: {a: {}}}", "items: {}", "x[].a is gone"},
		{"additionalProperties: {type: string}", "additionalProperties: {type: integer}", "x.* has another type"},
		{"default: 1", "default: 2", "x has another default"},
		{"{}", "default: 2", "x has another default"},
		{"enum: [a, b]", "enum: [a]", "x allows fewer values"},
		{"{}", "enum: [a]", "x allows fewer values"},
		{"maxItems: 2", "maxItems: 1", "x has a tighter limit"},
		{"{}", "{required: [a], properties: {a: {}}}", "x.a is now required"},
	} {
		NewWithT(t).Expect(breaks("x", parse(c.was), parse(c.is))).To(ConsistOf(c.want))
	}
	NewWithT(t).Expect(breaks("x", parse("{enum: [a], maxLength: 1}"), parse("{enum: [a, b], properties: {new: {default: 1}}}"))).To(BeEmpty())
}

// breaks lists the ways in which an object that suited the schema was would be refused, or read otherwise, under is.
func breaks(path string, was, is *fieldSchema) (found []string) {
	if is == nil {
		return []string{path + " is gone"}
	}
	lacks := func(value apiextensionsv1.JSON) bool {
		return !slices.ContainsFunc(is.Enum, func(v apiextensionsv1.JSON) bool { return reflect.DeepEqual(v, value) })
	}
	tighter := func(was, is *int64) bool { return is != nil && (was == nil || *is < *was) }
	for what, broken := range map[string]bool{
		"has another type":    was.Type != is.Type,
		"has another default": !reflect.DeepEqual(was.Default, is.Default),
		"allows fewer values": is.Enum != nil && (was.Enum == nil || slices.ContainsFunc(was.Enum, lacks)),
		"has a tighter limit": tighter(was.MaxItems, is.MaxItems) || tighter(was.MaxLength, is.MaxLength),
	} {
		if broken {
			found = append(found, path+" "+what)
		}
	}
	for _, name := range is.Required {
		if !slices.Contains(was.Required, name) {
			found = append(found, fmt.Sprintf("%s.%s is now required", path, name))
		}
	}
	now := inner(is)
	for step, field := range inner(was) {
		found = append(found, breaks(path+step, field, now[step])...)
	}
	return found
}

// inner returns the schemas one step down, by the step's spelling.
func inner(s *fieldSchema) map[string]*fieldSchema {
	steps := map[string]*fieldSchema{}
	for name, field := range s.Properties {
		steps["."+name] = &field
	}
	if s.Items != nil {
		steps["[]"] = s.Items.Schema
	}
	if s.AdditionalProperties != nil {
		steps[".*"] = s.AdditionalProperties.Schema
	}
	return steps
}
