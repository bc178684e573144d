package ownership

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"

	"belay.dev/belay/policy/object"
	"belay.dev/belay/policy/spec"
)

// MaxOwners is how many owners one child may name.
const MaxOwners = 1000

const markForm = "write Kind[.group]/[namespace/]name, such as ConfigMap/shop/source"

// isKind says whether text has the form Kind[.group].
func isKind(text string) bool {
	kind, group, grouped := strings.Cut(text, ".")
	return spec.MadeOf(kind, 63, spec.Alphanumerics+"-") && unicode.IsLetter(rune(kind[0])) && (!grouped || spec.MadeOf(group, 253, spec.Alphanumerics+".-"))
}

// defaultMarks reads the belay.dev/owner annotations, in the order of their keys.
func (s *Set) defaultMarks(child *object.Object) (marks []object.Mark, problems []string) {
	var keys []string
	for key := range maps.Keys(child.Annotations) {
		if object.IsDefaultMark(key) {
			keys = append(keys, key)
		}
	}
	slices.Sort(keys)
	for _, key := range keys {
		for entry := range strings.FieldsFuncSeq(child.Annotations[key], func(r rune) bool { return r == ',' || r == '\n' }) {
			if entry = strings.TrimSpace(entry); entry == "" {
				continue
			}
			ref, err := s.parseMark(entry, child)
			if err != nil {
				problems = append(problems, fmt.Sprintf("annotation %s: can't read %.60q: %v; %s", key, entry, err, markForm))
			} else {
				marks = append(marks, object.Mark{Ref: ref})
			}
			if len(marks)+len(problems) > MaxOwners {
				return marks, problems
			}
		}
	}
	return marks, problems
}

func (s *Set) parseMark(entry string, child *object.Object) (object.Ref, error) {
	written, rest, ok := strings.Cut(entry, "/")
	if written = strings.TrimSpace(written); !ok || !isKind(written) {
		return object.Ref{}, errors.New("it doesn't begin with a kind and a slash")
	}
	kind, err := s.resolveKind(written)
	if err != nil {
		return object.Ref{}, err
	}
	namespace, name := splitName(rest)
	if served, ok := s.kinds[kind]; ok && !served.Namespaced && namespace != "" {
		return object.Ref{}, fmt.Errorf("a %s has no namespace", kind)
	}
	return s.locate(kind, namespace, name, child)
}

// resolveKind reads a kind as kubectl would. Without a group it is the core
// group's, or else that of the one policy's owner so spelt.
func (s *Set) resolveKind(written string) (schema.GroupKind, error) {
	kind := schema.ParseGroupKind(written)
	kind.Group = strings.ToLower(kind.Group)
	var owners []schema.GroupKind
	for _, candidate := range s.spelt[strings.ToLower(kind.Kind)] {
		if candidate.Group == kind.Group {
			return candidate, nil
		}
		if kind.Group == "" && s.byOwner[candidate] != nil {
			owners = append(owners, candidate)
		}
	}
	switch len(owners) {
	case 0:
		return kind, nil
	case 1:
		return owners[0], nil
	}
	return kind, fmt.Errorf("the kind may be %s or %s", owners[0], owners[1])
}

// splitName reads "name", "namespace/name" or "/name".
func splitName(text string) (namespace, name string) {
	namespace, name, ok := strings.Cut(text, "/")
	if !ok {
		return "", strings.TrimSpace(text)
	}
	return strings.TrimSpace(namespace), strings.TrimSpace(name)
}

// locate checks a name, and gives a namespaced owner its child's namespace by default.
func (s *Set) locate(kind schema.GroupKind, namespace, name string, child *object.Object) (object.Ref, error) {
	unfit := func(r rune) bool {
		return r == '/' || r == '%' || r == ',' || unicode.IsSpace(r) || !unicode.IsPrint(r) || r == unicode.ReplacementChar
	}
	if name == "" || name == "." || name == ".." || len(name) > validation.DNS1123SubdomainMaxLength || strings.ContainsFunc(name, unfit) {
		return object.Ref{}, errors.New("it doesn't end in an object's name")
	}
	if namespace != "" && len(validation.IsDNS1123Label(namespace)) > 0 {
		return object.Ref{}, fmt.Errorf("%.40q is not a namespace's name", namespace)
	}
	served, known := s.kinds[kind]
	switch {
	case known && !served.Namespaced:
		namespace = ""
	case namespace == "" && child.Namespace != "":
		namespace = child.Namespace
	case namespace == "" && known:
		return object.Ref{}, errors.New("a cluster-scoped child must name its owner's namespace")
	}
	return object.Ref{Kind: kind, Namespace: namespace, Name: name}, nil
}

func referenceMarks(child *object.Object) []object.Mark {
	marks := make([]object.Mark, len(child.OwnerReferences))
	for i, ref := range child.OwnerReferences {
		marks[i] = object.Mark{Ref: object.Ref{Kind: object.ReferenceKind(ref), Name: ref.Name}, UID: ref.UID}
	}
	return marks
}

// Marks lists every owner that a child names or is bound to, without asking
// whether a policy selects the two. It is what an index of children needs.
func (s *Set) Marks(child *object.Object) []object.Mark {
	var marks []object.Mark
	if policies := s.byChild[child.Kind]; len(policies) > 0 {
		marks, _ = s.defaultMarks(child)
		for _, p := range policies {
			if p.references {
				marks = append(marks, ofKind(referenceMarks(child), p.OwnerKind)...)
			} else if mark, ok, _ := s.sourceMark(p, child); ok && p.selects(child) {
				marks = append(marks, p.readings(mark)...)
			}
		}
	}
	stored, _ := ReadBinding(child)
	for _, claim := range stored.Claims {
		marks = append(marks, object.Mark{Ref: claim.Owner, UID: claim.UID})
	}
	return marks
}

func ofKind(marks []object.Mark, kind schema.GroupKind) []object.Mark {
	return slices.DeleteFunc(slices.Clone(marks), func(m object.Mark) bool { return m.Kind != kind })
}

// locator names an object by a name source and an optional namespace source.
type locator struct {
	kind            schema.GroupKind
	name, namespace *spec.Source
}

func (s *Set) follow(l locator, child *object.Object) (ref object.Ref, ok bool, err error) {
	text := l.name.Text(child)
	if text == "" {
		return object.Ref{}, false, nil
	}
	namespace, name := splitName(text)
	if served, known := s.kinds[l.kind]; l.namespace != nil && (!known || served.Namespaced) {
		switch given := l.namespace.Text(child); {
		case given == "" && namespace == "":
			// A namesake in the child's own namespace would be a guess.
			return object.Ref{}, false, nil
		case namespace == "":
			namespace = given
		case given != "" && given != namespace:
			return object.Ref{}, false, fmt.Errorf("%s and %s name different namespaces", l.name, l.namespace)
		}
	}
	if ref, err = s.locate(l.kind, namespace, name, child); err != nil {
		return object.Ref{}, false, fmt.Errorf("%s: can't read %.60q: %w; write name or namespace/name", l.name, text, err)
	}
	return ref, true, nil
}

// isUID says whether text is hexadecimal digits and inner hyphens, short enough for a label's key.
func isUID(text string) bool {
	return spec.MadeOf(text, 63, "0123456789abcdef-") && text[0] != '-' && text[len(text)-1] != '-'
}

// sourceMark reads the mark of a policy that names its own sources.
func (s *Set) sourceMark(p *Policy, child *object.Object) (mark object.Mark, ok bool, err error) {
	switch {
	case p.uid != nil:
		text := strings.ToLower(p.uid.Text(child))
		if text != "" && !isUID(text) {
			return object.Mark{}, false, fmt.Errorf("%s: can't read %.60q; write the owner's metadata.uid", p.uid, text)
		}
		return object.Mark{Ref: object.Ref{Kind: p.OwnerKind}, UID: types.UID(text)}, text != "", nil
	case p.named.name != nil:
		ref, ok, err := s.follow(p.named, child)
		return object.Mark{Ref: ref}, ok, err
	}
	return object.Mark{}, false, nil
}
