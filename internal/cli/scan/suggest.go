package scan

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kyaml "sigs.k8s.io/yaml"

	"belay.dev/belay/internal/cli/display"
	"belay.dev/belay/internal/cli/readymade"
	"belay.dev/belay/internal/cli/safetext"
	"belay.dev/belay/internal/policyfile"
	"belay.dev/belay/policy"
	"belay.dev/belay/policy/v1alpha1"
)

// Suggestion is the policies that would prevent a report's findings, in Audit mode, with their roles.
type Suggestion struct {
	// Notes tell what was left out, and why.
	Notes []string

	// documents are nodes so that the comments of a ready-made file survive.
	documents []*yaml.Node
}

// Suggest gives each policy once, however many findings it prevents.
func (r *Report) Suggest() (*Suggestion, error) {
	var files []readymade.File
	prevents, incurable := map[readymade.File][]*Finding{}, 0
	for _, f := range r.Findings {
		cures := slices.DeleteFunc(slices.Clone(f.cures), func(file readymade.File) bool { return file.Text == "" })
		if len(cures) == 0 {
			incurable++
		}
		for _, file := range cures {
			if prevents[file] == nil {
				files = append(files, file)
			}
			prevents[file] = append(prevents[file], f)
		}
	}
	s := &Suggestion{}
	for _, file := range files {
		if err := s.add(file, prevents[file], r.stored); err != nil {
			return nil, fmt.Errorf("suggesting %s: %w", file.Name, err)
		}
	}
	switch {
	case len(r.Findings) == 0:
		s.Notes = append(s.Notes, "the scan found nothing, so there is nothing to suggest")
	case incurable > 0:
		s.Notes = append(s.Notes, "no policy would prevent "+display.Count(incurable, "finding", "findings")+"; scan without --suggest for the fixes")
	}
	return s, nil
}

func (s *Suggestion) add(file readymade.File, prevents []*Finding, stored policy.Input) error {
	documents, err := decode(file.Text)
	if err != nil {
		return err
	}
	hasRole := false
	for _, document := range documents {
		root := document.Content[0]
		kind, name := field(root, "kind").Value, field(field(root, "metadata"), "name").Value
		if field(root, "apiVersion").Value != v1alpha1.GroupVersion.String() {
			hasRole = true
			continue
		}
		// Applying it would put a policy that is enforcing into Audit mode.
		if exists(stored, kind, name) {
			s.Notes = append(s.Notes, fmt.Sprintf("%s/%s is in the cluster already; check that it is Ready, enforcing and selects the objects", kind, name))
			return nil
		}
		spec := field(root, "spec")
		spec.Style = 0
		field(spec, "mode").SetString(string(v1alpha1.ModeAudit))
	}
	if !hasRole {
		roles, err := rolesFor(file, stored.Kinds)
		if err != nil {
			return err
		}
		documents = append(roles, documents...)
	}
	heading := "# Found: " + safetext.Line(prevents[0].Summary)
	if len(prevents) > 1 {
		heading += fmt.Sprintf("; and %d more", len(prevents)-1)
	}
	documents[0].HeadComment = strings.TrimSpace(heading + "\n" + documents[0].HeadComment)
	s.documents = append(s.documents, documents...)
	return nil
}

func exists(stored policy.Input, kind, name string) bool {
	switch kind {
	case "OwnershipPolicy":
		return slices.ContainsFunc(stored.Ownership, func(p v1alpha1.OwnershipPolicy) bool { return p.Name == name })
	case "TeardownPolicy":
		return slices.ContainsFunc(stored.Teardown, func(p v1alpha1.TeardownPolicy) bool { return p.Name == name })
	}
	return slices.ContainsFunc(stored.Protection, func(p v1alpha1.ProtectionPolicy) bool { return p.Name == name })
}

// rolesFor gives what `belay check --rbac` would: the rights that the policy needs once it enforces.
func rolesFor(file readymade.File, kinds policy.Kinds) ([]*yaml.Node, error) {
	contents, err := policyfile.Read([]string{"-"}, false, strings.NewReader(file.Text))
	if err != nil {
		return nil, err
	}
	if len(contents.Problems) > 0 {
		return nil, errors.New(contents.Problems[0].String())
	}
	contents.Kinds = kinds
	roles, _ := contents.Roles()
	var text bytes.Buffer
	for _, role := range roles {
		text.WriteString("---\n")
		if err := display.YAML(&text, role); err != nil {
			return nil, err
		}
	}
	return decode(text.String())
}

func decode(text string) ([]*yaml.Node, error) {
	var documents []*yaml.Node
	for decoder := yaml.NewDecoder(strings.NewReader(text)); ; {
		document := &yaml.Node{}
		if err := decoder.Decode(document); errors.Is(err, io.EOF) {
			return documents, nil
		} else if err != nil {
			return nil, err
		}
		documents = append(documents, document)
	}
}

// field returns the value of a key in a mapping. It adds a key that is missing, in the first place.
func field(mapping *yaml.Node, key string) *yaml.Node {
	for i := 0; i < len(mapping.Content); i += 2 {
		if mapping.Content[i].Value == key {
			return mapping.Content[i+1]
		}
	}
	mapping.Content = slices.Insert(mapping.Content, 0, &yaml.Node{Kind: yaml.ScalarNode, Value: key}, &yaml.Node{Kind: yaml.ScalarNode})
	return mapping.Content[1]
}

// YAML writes a stream of documents for kubectl apply.
func (s *Suggestion) YAML(out io.Writer) error {
	if len(s.documents) == 0 {
		return nil
	}
	encoder := yaml.NewEncoder(out)
	encoder.SetIndent(2)
	for _, document := range s.documents {
		if err := encoder.Encode(document); err != nil {
			return err
		}
	}
	return encoder.Close()
}

// JSON writes the same objects as a List.
func (s *Suggestion) JSON(out io.Writer) error {
	list := struct {
		metav1.TypeMeta `json:",inline"`
		Items           []json.RawMessage `json:"items"`
	}{metav1.TypeMeta{APIVersion: "v1", Kind: "List"}, make([]json.RawMessage, len(s.documents))}
	for i, document := range s.documents {
		text, err := yaml.Marshal(document)
		if err != nil {
			return err
		}
		if list.Items[i], err = kyaml.YAMLToJSON(text); err != nil {
			return err
		}
	}
	return display.JSON(out, list)
}
