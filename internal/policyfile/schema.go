package policyfile

import (
	"fmt"
	"io/fs"
	"sync"

	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	structuralschema "k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/cel"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/validation"
	celconfig "k8s.io/apiserver/pkg/apis/cel"
	"sigs.k8s.io/yaml"

	"belay.dev/belay/config/crd"
)

// definition is a CRD's schema, in the forms in which the API server's own code applies it.
type definition struct {
	structure *structuralschema.Structural
	values    validation.SchemaValidator
	rules     *cel.Validator
}

var definitions = sync.OnceValue(func() map[string]*definition {
	byKind := map[string]*definition{}
	names, _ := fs.Glob(crd.Files, "*.yaml")
	for _, name := range names {
		kind, d, err := loadDefinition(name)
		if err != nil {
			panic(fmt.Sprintf("the embedded %s is broken: %v", name, err))
		}
		byKind[kind] = d
	}
	return byKind
})

func loadDefinition(name string) (kind string, _ *definition, err error) {
	data, err := crd.Files.ReadFile(name)
	if err != nil {
		return "", nil, err
	}
	var manifest apiextensionsv1.CustomResourceDefinition
	if err := yaml.Unmarshal(data, &manifest); err != nil {
		return "", nil, err
	}
	var props apiextensions.JSONSchemaProps
	if err := apiextensionsv1.Convert_v1_JSONSchemaProps_To_apiextensions_JSONSchemaProps(manifest.Spec.Versions[0].Schema.OpenAPIV3Schema, &props, nil); err != nil {
		return "", nil, err
	}
	d := &definition{}
	if d.structure, err = structuralschema.NewStructural(&props); err != nil {
		return "", nil, err
	}
	d.rules = cel.NewValidator(d.structure, true, celconfig.PerCallLimit)

	// A CRD leaves metadata to Go's decoder, which wouldn't say which label is not a string.
	text := apiextensions.JSONSchemaProps{Type: "string", Nullable: true}
	texts := apiextensions.JSONSchemaProps{Type: "object", Nullable: true, AdditionalProperties: &apiextensions.JSONSchemaPropsOrBool{Allows: true, Schema: &text}}
	props.Properties["metadata"] = apiextensions.JSONSchemaProps{Type: "object", Properties: map[string]apiextensions.JSONSchemaProps{
		"name": text, "labels": texts, "annotations": texts,
	}}
	d.values, _, err = validation.NewSchemaValidator(&props)
	return manifest.Spec.Names.Kind, d, err
}
