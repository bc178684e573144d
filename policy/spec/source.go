package spec

import (
	"regexp"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"belay.dev/belay/policy/object"
	"belay.dev/belay/policy/v1alpha1"
)

// Source takes a piece of text from a child.
type Source struct {
	v1alpha1.Source
	regexp *regexp.Regexp
}

// CompileSource checks a source. It returns nil for one that is not set.
func CompileSource(spec *v1alpha1.Source, path *field.Path, errs *field.ErrorList) *Source {
	if spec == nil {
		return nil
	}
	s := &Source{Source: *spec}
	var set []string
	for _, f := range [][2]string{{"annotation", s.Annotation}, {"label", s.Label}, {"field", s.Field}, {"value", s.Value}} {
		if f[1] != "" {
			set = append(set, f[0])
		}
	}
	ExactlyOne(set, "annotation, label, field and value", path, errs)
	checkKey(s.Annotation, strings.ToLower(s.Annotation), path.Child("annotation"), errs)
	checkKey(s.Label, s.Label, path.Child("label"), errs)
	OneOf(s.Field, path.Child("field"), errs, "name")
	if s.Pattern != "" {
		var err error
		if s.regexp, err = regexp.Compile(s.Pattern); err != nil {
			*errs = append(*errs, field.Invalid(path.Child("pattern"), s.Pattern, err.Error()))
		} else if s.regexp.NumSubexp() == 0 {
			s.regexp = nil
			*errs = append(*errs, field.Invalid(path.Child("pattern"), s.Pattern, "needs a group, in parentheses, around the part to use"))
		}
	}
	return s
}

func checkKey(key, canonical string, path *field.Path, errs *field.ErrorList) {
	if key == "" {
		return
	}
	if causes := validation.IsQualifiedName(canonical); len(causes) > 0 {
		*errs = append(*errs, field.Invalid(path, key, causes[0]))
	} else if key == v1alpha1.AnnotationBindings || object.IsStampLabel(key) {
		*errs = append(*errs, field.Invalid(path, key, "is a stamp that Belay writes, not a mark"))
	}
}

// Text returns what the source yields; empty means no mark.
func (s *Source) Text(child *object.Object) string {
	text := s.Value
	switch {
	case s.Annotation != "":
		text = child.Annotations[s.Annotation]
	case s.Label != "":
		text = child.Labels[s.Label]
	case s.Field != "":
		text = child.Name
	}
	text = strings.Trim(text, " \t\r\n,")
	if s.regexp == nil || text == "" {
		return text
	}
	if groups := s.regexp.FindStringSubmatch(text); groups != nil {
		return strings.TrimSpace(groups[1])
	}
	return ""
}

// Universal says whether the source yields something for any object at all.
// A pattern counts as such when it lets a handful of unrelated names through.
func (s *Source) Universal() bool {
	if s == nil {
		return true
	}
	for _, name := range []string{"default", "kube-root-ca", "zq7x2k"} {
		if s.Text(&object.Object{Ref: object.Ref{Name: name}}) == "" {
			return false
		}
	}
	return true
}

func (s *Source) String() string {
	switch {
	case s.Annotation != "":
		return "annotation " + s.Annotation
	case s.Label != "":
		return "label " + s.Label
	case s.Field != "":
		return "the name"
	}
	return "the policy's value"
}

// KeysOf returns the labels and annotations that the sources read. Nil sources are skipped.
func KeysOf(sources ...*Source) object.Keys {
	var keys object.Keys
	for _, s := range sources {
		if s != nil {
			keys.Labels.Add(s.Label)
			keys.Annotations.Add(s.Annotation)
		}
	}
	return keys
}

// HasPattern says whether the source has a pattern that compiles.
func (s *Source) HasPattern() bool { return s.regexp != nil }
