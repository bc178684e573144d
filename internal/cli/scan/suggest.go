package scan

import (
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
	"belay.dev/belay/internal/policykind"
	"belay.dev/belay/policy/v1alpha1"
)

// suggestedPrefix keeps a suggested policy from replacing one that the chart, or a shipped file, has installed or will.
const suggestedPrefix = "suggested-"

// Suggestion is what would prevent a report's findings: the guardrails, and a policy in Audit mode for what they leave.
// Applying it changes no policy that exists, and grants no right.
type Suggestion struct {
	// Notes tell what to do besides applying it, and what was left out.
	Notes []string

	// documents are nodes so that the comments of a ready-made file survive.
	documents []*yaml.Node
}

// Suggest gives each policy once, however many findings it prevents.
func (r *Report) Suggest() (*Suggestion, error) {
	var files []readymade.File
	prevents, guarded, incurable := map[readymade.File][]*Finding{}, 0, 0
	for _, f := range r.Findings {
		if f.guardrails {
			guarded++
		}
		if !f.preventable() {
			incurable++
		}
		for _, file := range f.cures {
			if prevents[file] == nil {
				files = append(files, file)
			}
			prevents[file] = append(prevents[file], f)
		}
	}
	s := &Suggestion{}
	if guarded > 0 {
		s.Notes = append(s.Notes, fmt.Sprintf("the guardrails would prevent %s: set guardrails.mode=Enforce in Belay's chart, or apply config/policies/guardrails.yaml",
			display.Count(guarded, "finding", "findings")))
	}
	for _, file := range files {
		if err := s.add(r, file, prevents[file]); err != nil {
			return nil, fmt.Errorf("suggesting %s: %w", file.Name, err)
		}
	}
	if len(s.documents) > 0 {
		s.Notes = append(s.Notes, "to enforce a policy, set its mode to Enforce, and grant its rights with: belay check -f FILE --rbac | kubectl apply -f -")
	}
	switch {
	case len(r.Findings) == 0:
		s.Notes = append(s.Notes, "the scan found nothing, so there is nothing to suggest")
	case incurable > 0:
		s.Notes = append(s.Notes, "no policy would prevent "+display.Count(incurable, "finding", "findings")+"; scan without --suggest for the fixes")
	}
	return s, nil
}

func (s *Suggestion) add(r *Report, file readymade.File, prevents []*Finding) error {
	documents, err := decode(file.Text)
	if err != nil {
		return err
	}
	// A policy in Audit mode needs no role.
	documents = slices.DeleteFunc(documents, func(d *yaml.Node) bool {
		return field(d.Content[0], "apiVersion").Value != v1alpha1.GroupVersion.String()
	})
	if reason, err := r.reasonToOmit(file, documents); reason != "" || err != nil {
		s.Notes = append(s.Notes, reason)
		return err
	}
	for _, document := range documents {
		root := document.Content[0]
		name, spec := field(field(root, "metadata"), "name"), field(root, "spec")
		name.SetString(suggestedPrefix + name.Value)
		spec.Style = 0
		field(spec, "mode").SetString(string(v1alpha1.ModeAudit))
	}
	heading := "# Found: " + safetext.Line(prevents[0].Summary)
	if len(prevents) > 1 {
		heading += fmt.Sprintf("; and %d more", len(prevents)-1)
	}
	documents[0].HeadComment = strings.TrimSpace(heading + "\n" + documents[0].HeadComment)
	s.documents = append(s.documents, documents...)
	return nil
}

// reasonToOmit is empty unless applying a file's policies could weaken one that is stored.
func (r *Report) reasonToOmit(file readymade.File, documents []*yaml.Node) (string, error) {
	if r.policiesUnknown {
		return file.Name + " is left out, since the cluster's policies can't be read, and it might replace one", nil
	}
	const advice = "%s/%s is in the cluster already; check that it is Ready, enforcing and selects the objects"
	for _, document := range documents {
		root := document.Content[0]
		name := field(field(root, "metadata"), "name").Value
		for kind, stored := range policykind.Stored(r.stored) {
			if kind.Name == field(root, "kind").Value && strings.TrimPrefix(stored.GetName(), suggestedPrefix) == name {
				return fmt.Sprintf(advice, kind.Name, stored.GetName()), nil
			}
		}
	}
	// A claim under a policy in Audit mode keeps a child that an enforcing policy would delete.
	suggested, err := file.Ownership()
	for _, p := range suggested {
		for _, stored := range r.stored.Ownership {
			sameOwner := stored.Spec.Owner.Group == p.Spec.Owner.Group && stored.Spec.Owner.Kind == p.Spec.Owner.Kind
			if sameOwner && slices.ContainsFunc(stored.Spec.Children.Kinds, func(k v1alpha1.Kind) bool { return slices.Contains(p.Spec.Children.Kinds, k) }) {
				return fmt.Sprintf(advice, policykind.Ownership.Name, stored.Name), nil
			}
		}
	}
	return "", err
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
