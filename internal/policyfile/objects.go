package policyfile

import (
	"bytes"
	"errors"
	"io"
	"regexp"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// maxExportSize allows for the objects of a large cluster in one file.
const maxExportSize = 256 << 20

// Found is what some files hold besides their objects.
type Found struct {
	// Skipped has what a folder holds that is plainly no Kubernetes object, and Lists each list of objects.
	Skipped, Lists []Place
	// Strays has what a folder holds that is either a mistake or, as in a must-gather, was never meant to be an object.
	Strays   []Problem
	Problems []Problem
}

// Objects reads files and folders, nested ones included, and visits every object, whatever its kind. An error
// from visit becomes a problem at the object's line.
func Objects(paths []string, stdin io.Reader, visit func(*unstructured.Unstructured, Place) error) (Found, error) {
	var found Found
	c := &Contents{maxSize: maxExportSize}
	c.addStray = func(p Problem) { found.Strays = append(found.Strays, p) }
	c.add = func(d *document) {
		content, _ := d.value.(map[string]any)
		o := &unstructured.Unstructured{Object: content}
		_, hasItems := content["items"]
		_, hasMetadata := content["metadata"]
		var err error
		switch {
		case hasItems && strings.HasSuffix(o.GetKind(), "List"):
			found.Lists = append(found.Lists, d.placeOf(""))
			c.addListed(d, o)
		case c.inFolder && o.GetKind() == "" && !hasMetadata:
			found.Skipped = append(found.Skipped, d.placeOf(""))
		case o.GetKind() == "" || o.GetAPIVersion() == "":
			err = errors.New(notAnObject)
		default:
			err = visit(o, d.placeOf(""))
		}
		identified := o.GetKind() != "" && o.GetAPIVersion() != "" && o.GetName() != ""
		switch {
		case err == nil:
		case c.inFolder && !identified:
			c.addStray(d.problem("", "%s", err))
		default:
			c.Problems = append(c.Problems, d.problem("", "%s", err))
		}
	}
	err := c.readAll(paths, true, stdin)
	found.Problems = c.Problems
	return found, err
}

// apiVersionKey matches the key in YAML and in JSON.
var apiVersionKey = regexp.MustCompile(`\bapiVersion["']?\s*:`)

// isStray says that a file which can't be decoded was found in a folder, and that nothing at its start looks like an object.
// A must-gather has metrics and error messages in files that are named as JSON.
func (c *Contents) isStray(start []byte) bool {
	// The zeros are those of UTF-16.
	return c.addStray != nil && c.inFolder && !apiVersionKey.Match(bytes.ReplaceAll(start[:min(len(start), startSize)], []byte{0}, nil))
}

// startSize is how much of a file shows what it is.
const startSize = 64 << 10

// addListed adds a list's items. In the API server's own lists, such as a PodList, these have no kind.
func (c *Contents) addListed(d *document, list *unstructured.Unstructured) {
	items, isList := list.Object["items"].([]any)
	if !isList && list.Object["items"] != nil {
		c.Problems = append(c.Problems, d.problem("items", "must be a list"))
	}
	for _, item := range items {
		content, isObject := item.(map[string]any)
		if isObject && content["kind"] == nil && list.GetKind() != "List" {
			content["apiVersion"], content["kind"] = list.GetAPIVersion(), strings.TrimSuffix(list.GetKind(), "List")
		}
	}
	c.addItems(d, items)
}
