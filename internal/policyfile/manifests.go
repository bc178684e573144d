package policyfile

import (
	"io"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"belay.dev/belay/policy/object"
)

const notAnObject = "not a Kubernetes object: it needs an apiVersion, a kind and a metadata.name"

// Manifest names an object in a file. Its namespace is empty if the file gives none.
type Manifest struct {
	object.Ref
	Place Place
}

// Manifests reads files as Read does, and returns the names of their objects, whatever the kind.
func Manifests(paths []string, recursive bool, stdin io.Reader) (manifests []Manifest, problems []Problem, err error) {
	c := &Contents{}
	c.add = func(d *document) {
		content, _ := d.value.(map[string]any)
		o := &unstructured.Unstructured{Object: content}
		switch items, listed := content["items"].([]any); {
		case listed && strings.HasSuffix(o.GetKind(), "List"):
			c.addItems(d, items)
		case o.GetKind() == "" || o.GetAPIVersion() == "" || o.GetName() == "":
			c.Problems = append(c.Problems, d.problem("", notAnObject))
		default:
			manifests = append(manifests, Manifest{object.Ref{Kind: o.GroupVersionKind().GroupKind(), Namespace: o.GetNamespace(), Name: o.GetName()}, d.placeOf("")})
		}
	}
	err = c.readAll(paths, recursive, stdin)
	return manifests, c.Problems, err
}
