package protection

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"belay.dev/belay/policy/internal/object"
	"belay.dev/belay/policy/internal/spec"
	"belay.dev/belay/policy/v1alpha1"
)

// Fields has, by path, the texts that an object has there.
type Fields map[string][]string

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
func (s *source) read(dependent *object.Object, fields Fields) (texts []string) {
	found := slices.Clone(fields[s.Path])
	switch {
	case s.Annotation != "":
		found = []string{dependent.Annotations[s.Annotation]}
	case s.Label != "":
		found = []string{dependent.Labels[s.Label]}
	case s.Field != "":
		found = []string{dependent.Name}
	case s.Value != "":
		found = []string{s.Value}
	}
	for _, text := range found {
		if s.pattern != nil {
			text = append(s.pattern.FindStringSubmatch(text), "", "")[1]
		}
		if text != "" {
			texts = append(texts, text)
		}
	}
	return texts
}

func (s *source) String() string { return cmp.Or(s.Path, s.Annotation, s.Label, s.Field) }

// Extract reads paths from a whole object. A path that ends in {} gives a map of texts in the form of a label selector.
func Extract(content object.Content, paths []string) Fields {
	fields := Fields{}
	for _, path := range paths {
		if texts := descend(content, strings.FieldsFunc(strings.NewReplacer("[]", ".[]", "{}", ".{}").Replace(path), func(r rune) bool { return r == '.' })); len(texts) > 0 {
			fields[path] = texts
		}
	}
	return fields
}

func descend(value any, steps []string) (texts []string) {
	switch value := value.(type) {
	case string:
		// No name is longer, and a longer text would only take up memory.
		if len(steps) == 0 && len(value) <= 1024 {
			return []string{value}
		}
	case []any:
		if len(steps) > 0 && steps[0] == "[]" {
			for _, item := range value {
				texts = append(texts, descend(item, steps[1:])...)
			}
		}
	case map[string]any:
		if len(steps) > 0 && steps[0] == "{}" {
			set := labels.Set{}
			for key, item := range value {
				if text, _ := item.(string); text != "" {
					set[key] = text
				}
			}
			return []string{set.String()}
		} else if len(steps) > 0 {
			return descend(value[steps[0]], steps[1:])
		}
	}
	return texts
}
