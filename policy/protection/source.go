package protection

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"belay.dev/belay/policy/object"
	"belay.dev/belay/policy/spec"
	"belay.dev/belay/policy/v1alpha1"
)

// Fields has, by path, the texts that an object has there.
type Fields map[string][]Text

// Text is a text in an object. Position has its index in each list on its path.
type Text struct {
	Value    string
	Position []int
}

// source is a compiled DependentSource.
type source struct {
	v1alpha1.DependentSource
	pattern *regexp.Regexp
}

var pathSyntax = regexp.MustCompile(`^[\w-]+(\[\])?(\.[\w-]+(\[\])?)*$`)

func (p *Policy) compileSource(written *v1alpha1.DependentSource, at *field.Path) *source {
	if written == nil {
		return nil
	}
	s, errs := &source{DependentSource: *written}, &p.Errors
	invalid := func(child, value, detail string) {
		*errs = append(*errs, field.Invalid(at.Child(child), value, detail))
	}
	root, _, _ := strings.Cut(strings.ReplaceAll(s.Path, "[]", ""), ".")
	secrets := slices.Contains(spec.KindsOf(p.dependents), object.KindSecret)
	switch set := len(slices.DeleteFunc([]string{s.Annotation, s.Label, s.Field, s.Path, s.Value}, func(text string) bool { return text == "" })); {
	case set != 1:
		*errs = append(*errs, field.Required(at, "set exactly one of annotation, label, field, path and value"))
	case s.Value == "" && p.Spec.NeededBy == nil:
		*errs = append(*errs, field.Forbidden(at, "is read from each dependent, so it needs spec.neededBy; or else give a value"))
	case s.Field != "" && s.Field != "name":
		*errs = append(*errs, field.NotSupported(at.Child("field"), s.Field, []string{"name"}))
	case s.Path != "" && !pathSyntax.MatchString(s.Path):
		invalid("path", s.Path, "must be field names joined by dots, with [] after a list, such as spec.users[].secretName")
	case secrets && (root == "data" || root == "stringData"):
		invalid("path", s.Path, "Belay never reads a Secret's data")
	case secrets && s.Annotation == corev1.LastAppliedConfigAnnotation:
		invalid("annotation", s.Annotation, "it holds a copy of a Secret's data, which Belay never reads")
	}
	if s.Pattern != "" {
		var err error
		if s.pattern, err = regexp.Compile(s.Pattern); err != nil {
			invalid("pattern", s.Pattern, err.Error())
		} else if s.pattern.NumSubexp() == 0 || s.Value != "" {
			invalid("pattern", s.Pattern, "needs a group in parentheses, and text from a dependent to apply it to")
		}
	}
	return s
}

// fixed is the text of a source that no dependent can change, or else empty.
func (s *source) fixed() string {
	if s == nil {
		return ""
	}
	return s.Value
}

func (s *source) varies() bool { return s != nil && s.Value == "" }

// read returns the texts that the source finds in a dependent.
func (s *source) read(dependent *object.Object, fields Fields) (texts []Text) {
	found := fields[s.Path]
	switch {
	case s.Annotation != "":
		found = []Text{{Value: dependent.Annotations[s.Annotation]}}
	case s.Label != "":
		found = []Text{{Value: dependent.Labels[s.Label]}}
	case s.Field != "":
		found = []Text{{Value: dependent.Name}}
	case s.Value != "":
		found = []Text{{Value: s.Value}}
	}
	for _, text := range found {
		if s.pattern != nil {
			text.Value = append(s.pattern.FindStringSubmatch(text.Value), "", "")[1]
		}
		if text.Value != "" {
			texts = append(texts, text)
		}
	}
	return texts
}

func (s *source) String() string { return cmp.Or(s.Path, s.Annotation, s.Label, s.Field) }

// sharedLists counts the lists that both sources go through. Their texts belong together only within one item of each.
func sharedLists(a, b *source) (lists int) {
	if a == nil || b == nil {
		return 0
	}
	stepsOfB := steps(b.Path)
	for i, step := range steps(a.Path) {
		if i >= len(stepsOfB) || step != stepsOfB[i] {
			break
		}
		if step == listStep {
			lists++
		}
	}
	return lists
}

const listStep = "[]"

func steps(path string) []string {
	return strings.Split(strings.ReplaceAll(path, listStep, "."+listStep), ".")
}

// Extract reads paths from a whole object.
func Extract(content object.Content, paths []string) Fields {
	fields := Fields{}
	for _, path := range paths {
		if texts := descend(content, steps(path), nil); len(texts) > 0 {
			fields[path] = texts
		}
	}
	return fields
}

func descend(value any, steps []string, position []int) (texts []Text) {
	switch value := value.(type) {
	case string:
		// No name is longer, and a longer text would only take up memory.
		if len(steps) == 0 && len(value) <= 1024 {
			return []Text{{value, slices.Clone(position)}}
		}
	case []any:
		if len(steps) > 0 && steps[0] == listStep {
			for i, item := range value {
				texts = append(texts, descend(item, steps[1:], append(position, i))...)
			}
		}
	case map[string]any:
		if len(steps) > 0 {
			return descend(value[steps[0]], steps[1:], position)
		}
	}
	return texts
}
