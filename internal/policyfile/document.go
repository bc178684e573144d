package policyfile

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
	kjson "sigs.k8s.io/json"

	"belay.dev/belay/policy"
	"belay.dev/belay/policy/v1alpha1"
)

const (
	kindOwnership = "OwnershipPolicy"
	kindTeardown  = "TeardownPolicy"
)

// document is one object of a file.
type document struct {
	file     string
	node     *yaml.Node
	object   unstructured.Unstructured
	policy   string
	problems []Problem
}

// report keeps the first complaint about a field, which is the most specific.
func (d *document) report(path, format string, args ...any) {
	if !slices.ContainsFunc(d.problems, func(p Problem) bool { return p.Field == path }) {
		d.problems = append(d.problems, Problem{Place{d.file, lineOf(d.node, path)}, d.policy, path, fmt.Sprintf(format, args...)})
	}
}

func (c *Contents) addDocument(file string, node *yaml.Node) {
	if node.Kind == yaml.AliasNode {
		node = node.Alias
	}
	d := &document{file: file, node: node}
	defer func() { c.Problems = append(c.Problems, d.problems...) }()
	if node.Kind != yaml.MappingNode {
		d.report("", "not a Kubernetes object; separate objects with ---, or make them the items of a List")
		return
	}
	if err := node.Decode(&d.object.Object); err != nil {
		d.problems = append(d.problems, syntaxProblem(file, err))
		return
	}
	kind, apiVersion := d.object.GetKind(), d.object.GetAPIVersion()
	group, _, _ := strings.Cut(apiVersion, "/")
	meant := nearest(kind, []string{kindOwnership, kindTeardown})
	switch _, items, _ := step(node, "items"); {
	case kind == "":
		d.report("kind", "Required value")
	case items != nil && strings.HasSuffix(kind, "List"):
		for _, item := range items.Content {
			c.addDocument(file, item)
		}
	case d.object.GroupVersionKind().GroupKind() == policy.KindDefinition:
		c.addDefinition(d)
	case meant == "" && group != v1alpha1.GroupVersion.Group:
		c.Skipped++
	case meant != kind:
		d.report("kind", "unknown kind %q: Belay has %s and %s", kind, kindOwnership, kindTeardown)
	case apiVersion != v1alpha1.GroupVersion.String():
		d.report("apiVersion", "must be %s, not %q", v1alpha1.GroupVersion, apiVersion)
	default:
		c.addPolicy(d)
	}
}

func (c *Contents) addDefinition(d *document) {
	c.Skipped++
	var crd apiextensionsv1.CustomResourceDefinition
	if runtime.DefaultUnstructuredConverter.FromUnstructured(d.object.Object, &crd) == nil && crd.Spec.Names.Plural != "" {
		c.Kinds[schema.GroupKind{Group: crd.Spec.Group, Kind: crd.Spec.Names.Kind}] = policy.Served{
			Resource:   schema.GroupVersionResource{Group: crd.Spec.Group, Resource: crd.Spec.Names.Plural},
			Namespaced: crd.Spec.Scope == apiextensionsv1.NamespaceScoped, Deletable: true,
		}
	}
}

func (c *Contents) addPolicy(d *document) {
	d.policy = d.object.GetKind() + "/" + d.object.GetName()
	if first, twice := c.defined[d.policy]; twice && d.object.GetName() != "" {
		d.report("metadata.name", "already defined at %s", first)
	} else {
		c.defined[d.policy] = Place{d.file, d.node.Line}
	}
	if d.object.GetKind() == kindOwnership {
		var p v1alpha1.OwnershipPolicy
		if validate(d, &p, &p.ObjectMeta, policy.ValidateOwnership) {
			c.Ownership = append(c.Ownership, p)
		}
		return
	}
	var p v1alpha1.TeardownPolicy
	if validate(d, &p, &p.ObjectMeta, policy.ValidateTeardown) {
		c.Teardown = append(c.Teardown, p)
	}
}

// validate decodes into p, whose metadata is meta, and checks it as the API server and then admission would.
func validate[P any](d *document, p *P, meta *metav1.ObjectMeta, admit func(*P) field.ErrorList) bool {
	shape := schemaOf(d.object.GetKind())
	if decodable := d.checkShape("", d.object.Object, shape); !decodable {
		return false
	}
	data, err := json.Marshal(d.object.Object)
	if err == nil {
		_, err = kjson.UnmarshalStrict(data, p)
	}
	if err != nil {
		d.report("", "%s", err)
		return false
	}
	// The API server ignores the namespace of a cluster-scoped object, and generates a name that is missing.
	accepted := *meta
	if accepted.Namespace = ""; accepted.Name == "" && accepted.GenerateName != "" {
		accepted.Name = accepted.GenerateName + "x"
	}
	for _, e := range append(validation.ValidateObjectMeta(&accepted, false, validation.NameIsDNSSubdomain, field.NewPath("metadata")), admit(p)...) {
		d.report(e.Field, "%s", e.ErrorBody())
	}
	d.checkConstraints(shape)
	return len(d.problems) == 0
}
