package policy

import (
	"fmt"
	"regexp"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"belay.dev/belay/policy/v1alpha1"
)

// source takes a piece of text from a child.
type source struct {
	v1alpha1.Source
	pattern *regexp.Regexp
}

func compileSource(spec *v1alpha1.Source, path *field.Path, errs *field.ErrorList) *source {
	if spec == nil {
		return nil
	}
	s := &source{Source: *spec}
	var set []string
	for _, f := range [][2]string{{"annotation", s.Annotation}, {"label", s.Label}, {"field", s.Field}, {"value", s.Value}} {
		if f[1] != "" {
			set = append(set, f[0])
		}
	}
	exactlyOne(set, "annotation, label, field and value", path, errs)
	checkKey(s.Annotation, strings.ToLower(s.Annotation), path.Child("annotation"), errs)
	checkKey(s.Label, s.Label, path.Child("label"), errs)
	oneOf(s.Field, path.Child("field"), errs, "name")
	if s.Pattern != "" {
		var err error
		if s.pattern, err = regexp.Compile(s.Pattern); err != nil {
			*errs = append(*errs, field.Invalid(path.Child("pattern"), s.Pattern, err.Error()))
		} else if s.pattern.NumSubexp() == 0 {
			s.pattern = nil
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
	} else if key == v1alpha1.AnnotationBindings || isStampLabel(key) {
		*errs = append(*errs, field.Invalid(path, key, "is a stamp that Belay writes, not a mark"))
	}
}

// text returns what the source yields; empty means no mark.
func (s *source) text(child *Object) string {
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
	if s.pattern == nil || text == "" {
		return text
	}
	if groups := s.pattern.FindStringSubmatch(text); groups != nil {
		return strings.TrimSpace(groups[1])
	}
	return ""
}

// universal says whether the source yields something for any object at all.
// A pattern counts as such when it lets a handful of unrelated names through.
func (s *source) universal() bool {
	if s == nil {
		return true
	}
	for _, name := range []string{"default", "kube-root-ca", "zq7x2k"} {
		if s.text(&Object{Ref: Ref{Name: name}}) == "" {
			return false
		}
	}
	return true
}

func (s *source) String() string {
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

// locator names an object by a name source and an optional namespace source.
type locator struct {
	kind            schema.GroupKind
	name, namespace *source
}

func (s *Set) follow(l locator, child *Object) (ref Ref, ok bool, err error) {
	text := l.name.text(child)
	if text == "" {
		return Ref{}, false, nil
	}
	namespace, name := splitName(text)
	if served, known := s.kinds[l.kind]; l.namespace != nil && (!known || served.Namespaced) {
		switch given := l.namespace.text(child); {
		case given == "" && namespace == "":
			// A namesake in the child's own namespace would be a guess.
			return Ref{}, false, nil
		case namespace == "":
			namespace = given
		case given != "" && given != namespace:
			return Ref{}, false, fmt.Errorf("%s and %s name different namespaces", l.name, l.namespace)
		}
	}
	if ref, err = s.locate(l.kind, namespace, name, child); err != nil {
		return Ref{}, false, fmt.Errorf("%s: can't read %.60q: %w; write name or namespace/name", l.name, text, err)
	}
	return ref, true, nil
}

// isUID says whether text is hexadecimal digits and inner hyphens, short enough for a label's key.
func isUID(text string) bool {
	return madeOf(text, 63, "0123456789abcdef-") && text[0] != '-' && text[len(text)-1] != '-'
}

// sourceMark reads the mark of a policy that names its own sources.
func (s *Set) sourceMark(p *Ownership, child *Object) (mark Mark, ok bool, err error) {
	switch {
	case p.uid != nil:
		text := strings.ToLower(p.uid.text(child))
		if text != "" && !isUID(text) {
			return Mark{}, false, fmt.Errorf("%s: can't read %.60q; write the owner's metadata.uid", p.uid, text)
		}
		return Mark{Ref: Ref{Kind: p.OwnerKind}, UID: types.UID(text)}, text != "", nil
	case p.named.name != nil:
		ref, ok, err := s.follow(p.named, child)
		return Mark{Ref: ref}, ok, err
	}
	return Mark{}, false, nil
}
