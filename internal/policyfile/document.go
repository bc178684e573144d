package policyfile

import (
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	rbacv1 "k8s.io/api/rbac/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/internal/policykind"
	"belay.dev/belay/policy/object"
	"belay.dev/belay/policy/v1alpha1"
)

// document is one object of a file.
type document struct {
	value any
	// The lines of node count from start.
	start Place
	node  *yaml.Node

	// The rest is set for a policy. Its name is Kind/name, and policy stays nil unless it is valid.
	kind     *policykind.Kind
	name     string
	policy   client.Object
	problems []Problem
}

func (d *document) problem(path, format string, args ...any) Problem {
	return Problem{d.placeOf(path), d.name, path, fmt.Sprintf(format, args...)}
}

// report keeps the first complaint about a field, which is the most specific.
func (d *document) report(path, format string, args ...any) {
	if !slices.ContainsFunc(d.problems, func(p Problem) bool { return p.Field == path }) {
		d.problems = append(d.problems, d.problem(path, format, args...))
	}
}

func (c *Contents) addDocument(d *document) {
	defer func() { c.Problems = append(c.Problems, d.problems...) }()
	content, ok := d.value.(map[string]any)
	if !ok {
		d.report("", "not a Kubernetes object; separate objects with ---, or make them the items of a List")
		return
	}
	manifest := &unstructured.Unstructured{Object: content}
	kind, apiVersion := manifest.GetKind(), manifest.GetAPIVersion()
	group, _, _ := strings.Cut(apiVersion, "/")
	meant := nearest(kind, kindNames())
	switch items, listed := content["items"]; {
	case kind == "":
		d.report("kind", "Required value")
	case listed && strings.HasSuffix(kind, "List"):
		items, _ := items.([]any)
		c.addItems(d, items)
	case manifest.GroupVersionKind().GroupKind() == object.KindDefinition:
		c.Skipped++
		c.addDefinition(content)
	case group == rbacv1.GroupName && kind == "ClusterRole":
		c.Skipped++
		c.addRole(d, content)
	case meant == "" && group != v1alpha1.GroupVersion.Group:
		c.Skipped++
	case meant != kind:
		d.report("kind", "unknown kind %q: Belay's policies are %s", kind, strings.Join(kindNames(), ", "))
	case apiVersion != v1alpha1.GroupVersion.String():
		d.report("apiVersion", "must be %s, not %q", v1alpha1.GroupVersion, apiVersion)
	default:
		c.addPolicy(d, manifest)
	}
}

func kindNames() []string {
	var names []string
	for _, kind := range policykind.All {
		names = append(names, kind.Name)
	}
	return names
}

func (c *Contents) addItems(list *document, items []any) {
	_, nodes, _ := step(list.node, "items")
	for i, item := range items {
		d := &document{value: item, start: list.start, node: &yaml.Node{Line: list.node.Line}}
		if nodes != nil && i < len(nodes.Content) {
			d.node = nodes.Content[i]
		}
		c.add(d)
	}
}

func (c *Contents) addDefinition(content map[string]any) {
	var crd apiextensionsv1.CustomResourceDefinition
	if runtime.DefaultUnstructuredConverter.FromUnstructured(content, &crd) != nil || crd.Spec.Names.Plural == "" {
		return
	}
	kind := schema.GroupKind{Group: crd.Spec.Group, Kind: crd.Spec.Names.Kind}
	c.Kinds[kind] = object.Served{
		Resource:   schema.GroupVersionResource{Group: crd.Spec.Group, Resource: crd.Spec.Names.Plural},
		Namespaced: crd.Spec.Scope == apiextensionsv1.NamespaceScoped, Deletable: true,
	}
	for _, version := range crd.Spec.Versions {
		if version.Schema != nil {
			c.schemas[kind] = append(c.schemas[kind], version.Schema.OpenAPIV3Schema)
		}
	}
}

func (c *Contents) addPolicy(d *document, manifest *unstructured.Unstructured) {
	d.kind, d.name = policykind.Named(manifest.GetKind()), manifest.GetKind()+"/"+manifest.GetName()
	if first, twice := c.defined[d.name]; twice && manifest.GetName() != "" {
		d.report("metadata.name", "already defined at %s", first)
	} else {
		c.defined[d.name] = d.placeOf("")
	}
	if p := d.validate(manifest.Object); len(d.problems) == 0 {
		d.policy = p
		c.policies = append(c.policies, d)
	}
}

// review looks for the slips that admission lets through. It runs once every file is read, since a CRD may come after its policy.
func (c *Contents) review(d *document) {
	d.checkKinds(c.Kinds)
	if len(d.problems) == 0 {
		d.checkExpressions(c.schemas)
		d.checkPaths(c.schemas)
	}
	c.Problems = append(c.Problems, d.problems...)
	if len(d.problems) > 0 {
		return
	}
	d.kind.Add(&c.Input, d.policy)
	for _, warning := range d.kind.Alone(d.policy, c.Kinds).Warnings {
		// A warning begins with its field.
		path, _, _ := strings.Cut(warning, " ")
		c.Warnings = append(c.Warnings, Problem{Place: d.placeOf(strings.TrimSuffix(path, ":")), Policy: d.name, Message: warning})
	}
}
