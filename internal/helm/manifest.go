package helm

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"strings"

	"go.yaml.in/yaml/v2"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"

	"belay.dev/belay/policy/object"
)

// Object is an object as a manifest names it.
type Object struct {
	Kind schema.GroupKind
	// Namespace is as written, so it may be missing, or be set for a cluster-scoped kind. See [Object.In].
	Namespace, Name string
	// Kept says that an uninstall skips it. Helm does so for any value of helm.sh/resource-policy, not only "keep".
	Kept bool
}

// In names the object as it is installed by a release in a namespace. It is false if the kind is not served.
func (o Object) In(namespace string, kinds object.Kinds) (object.Ref, bool) {
	ref := object.Ref{Kind: o.Kind, Name: o.Name}
	served, ok := kinds[o.Kind]
	if served.Namespaced {
		ref.Namespace = cmp.Or(o.Namespace, namespace)
	}
	return ref, ok
}

// head is the part of a document that names its object.
type head struct {
	APIVersion string `yaml:"apiVersion"`
	Kind       string `yaml:"kind"`
	Metadata   struct {
		Name        string            `yaml:"name"`
		Namespace   string            `yaml:"namespace"`
		Annotations map[string]string `yaml:"annotations"`
	} `yaml:"metadata"`
}

func parseManifest(manifest string) ([]Object, error) {
	var objects []Object
	documents := utilyaml.NewYAMLReader(bufio.NewReader(strings.NewReader(manifest)))
	for number := 1; ; number++ {
		document, err := documents.Read()
		if errors.Is(err, io.EOF) {
			return objects, nil
		}
		if len(document) > maxDocument {
			return nil, fmt.Errorf("document %d of its manifest is larger than %d MiB", number, maxDocument>>20)
		}
		found, ok := parseDocument(document)
		if err != nil || !ok {
			return nil, fmt.Errorf("document %d of its manifest is not an object in YAML", number)
		}
		objects = append(objects, found...)
		if max(number, len(objects)) > maxObjects {
			return nil, fmt.Errorf("its manifest has more than %d objects", maxObjects)
		}
	}
}

// parseDocument returns no object for an empty document, and several for a list.
func parseDocument(document []byte) (objects []Object, ok bool) {
	var top head
	if yaml.Unmarshal(document, &top) != nil {
		return nil, false
	}
	heads := []head{top}
	if strings.HasSuffix(top.Kind, "List") {
		var list struct {
			Items []head `yaml:"items"`
		}
		// A custom kind may end in "List" and be none.
		if yaml.Unmarshal(document, &list) == nil && list.Items != nil {
			heads = list.Items
		}
	}
	// Helm looks for the annotation on the document, and not on a list's items.
	_, kept := top.Metadata.Annotations["helm.sh/resource-policy"]
	for _, h := range heads {
		// A hook may have a generateName instead of a name.
		if h.Kind != "" {
			kind := schema.FromAPIVersionAndKind(h.APIVersion, h.Kind).GroupKind()
			objects = append(objects, Object{Kind: kind, Namespace: h.Metadata.Namespace, Name: h.Metadata.Name, Kept: kept})
		}
	}
	return objects, true
}
