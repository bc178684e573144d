// Package readymade gives the commands the policies that Belay ships, so that
// what they look for and what they suggest is what a user would install.
package readymade

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/yaml"

	"belay.dev/belay/config/policies"
	"belay.dev/belay/policy/v1alpha1"
)

// OperatorLibFile is a template, which is of use only through [OperatorLib].
const OperatorLibFile = "operator-lib.yaml"

// File is one file of config/policies.
type File struct{ Name, Text string }

// All lists the files by name.
func All() []File {
	// Reading embedded files can't fail.
	entries, _ := fs.ReadDir(policies.Files, ".")
	files := make([]File, len(entries))
	for i, entry := range entries {
		files[i] = Named(entry.Name())
	}
	return files
}

// Named returns the file of that name, whose text is empty if there is none.
func Named(name string) File {
	text, _ := policies.Files.ReadFile(name)
	return File{Name: name, Text: string(text)}
}

// OperatorLib fills the template in for one kind of owner.
func OperatorLib(kind schema.GroupKind, plural string) File {
	f := Named(OperatorLibFile)
	// The opening comment tells the reader to make these replacements.
	f.Text = f.Text[strings.Index(f.Text, "\napiVersion:")+1:]
	f.Text = strings.NewReplacer("cache.example.com", kind.Group, "memcacheds", plural, "Memcached", kind.Kind).Replace(f.Text)
	return f
}

// Ownership returns the file's OwnershipPolicies.
func (f File) Ownership() ([]v1alpha1.OwnershipPolicy, error) {
	return decode[v1alpha1.OwnershipPolicy](f, "OwnershipPolicy")
}

// Teardown returns the file's TeardownPolicies.
func (f File) Teardown() ([]v1alpha1.TeardownPolicy, error) {
	return decode[v1alpha1.TeardownPolicy](f, "TeardownPolicy")
}

func decode[P any](f File, kind string) ([]P, error) {
	var found []P
	for decoder := yaml.NewYAMLToJSONDecoder(strings.NewReader(f.Text)); ; {
		var document runtime.RawExtension
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return found, nil
		} else if err != nil {
			return nil, fmt.Errorf("%s: %w", f.Name, err)
		}
		var header metav1.TypeMeta
		if json.Unmarshal(document.Raw, &header) != nil || header.Kind != kind {
			continue
		}
		var p P
		if err := json.Unmarshal(document.Raw, &p); err != nil {
			return nil, fmt.Errorf("%s: %w", f.Name, err)
		}
		found = append(found, p)
	}
}
