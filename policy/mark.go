package policy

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

	"belay.dev/belay/policy/v1alpha1"
)

// Mark is an owner as a child names it: by name, by UID, or by both. With a UID
// the name and namespace may be unknown.
type Mark struct {
	Ref
	UID types.UID
}

// String gives the form of the default mark, or the kind and UID if there is no name.
func (m Mark) String() string {
	if m.Name == "" {
		return fmt.Sprintf("%s with UID %s", m.Kind, m.UID)
	}
	return m.Ref.String()
}

const markForm = "write Kind[.group]/[namespace/]name, such as ConfigMap/shop/source"

const alphanumerics = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"

// madeOf says whether text has from one to so many characters, all from a set.
// A regular expression that counts so far is large and slow, and every admission would pay for it.
func madeOf(text string, longest int, set string) bool {
	return text != "" && len(text) <= longest && strings.TrimLeft(text, set) == ""
}

// isKind says whether text has the form Kind[.group].
func isKind(text string) bool {
	kind, group, grouped := strings.Cut(text, ".")
	return madeOf(kind, 63, alphanumerics+"-") && unicode.IsLetter(rune(kind[0])) && (!grouped || madeOf(group, 253, alphanumerics+".-"))
}

func isDefaultMark(key string) bool {
	suffix, ok := strings.CutPrefix(key, v1alpha1.AnnotationOwner)
	return ok && (suffix == "" || suffix[0] == '.')
}

// defaultMarks reads the belay.dev/owner annotations, in the order of their keys.
func (s *Set) defaultMarks(child *Object) (marks []Mark, problems []string) {
	var keys []string
	for key := range maps.Keys(child.Annotations) {
		if isDefaultMark(key) {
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
				marks = append(marks, Mark{Ref: ref})
			}
			if len(marks)+len(problems) > MaxOwners {
				return marks, problems
			}
		}
	}
	return marks, problems
}

func (s *Set) parseMark(entry string, child *Object) (Ref, error) {
	written, rest, ok := strings.Cut(entry, "/")
	if written = strings.TrimSpace(written); !ok || !isKind(written) {
		return Ref{}, errors.New("it doesn't begin with a kind and a slash")
	}
	kind, err := s.resolveKind(written)
	if err != nil {
		return Ref{}, err
	}
	namespace, name := splitName(rest)
	if served, ok := s.kinds[kind]; ok && !served.Namespaced && namespace != "" {
		return Ref{}, fmt.Errorf("a %s has no namespace", kind)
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
func (s *Set) locate(kind schema.GroupKind, namespace, name string, child *Object) (Ref, error) {
	unfit := func(r rune) bool {
		return r == '/' || r == '%' || r == ',' || unicode.IsSpace(r) || !unicode.IsPrint(r) || r == unicode.ReplacementChar
	}
	if name == "" || name == "." || name == ".." || len(name) > validation.DNS1123SubdomainMaxLength || strings.ContainsFunc(name, unfit) {
		return Ref{}, errors.New("it doesn't end in an object's name")
	}
	if namespace != "" && len(validation.IsDNS1123Label(namespace)) > 0 {
		return Ref{}, fmt.Errorf("%.40q is not a namespace's name", namespace)
	}
	served, known := s.kinds[kind]
	switch {
	case known && !served.Namespaced:
		namespace = ""
	case namespace == "" && child.Namespace != "":
		namespace = child.Namespace
	case namespace == "" && known:
		return Ref{}, errors.New("a cluster-scoped child must name its owner's namespace")
	}
	return Ref{Kind: kind, Namespace: namespace, Name: name}, nil
}

func referenceMarks(child *Object) []Mark {
	marks := make([]Mark, len(child.OwnerReferences))
	for i, ref := range child.OwnerReferences {
		marks[i] = Mark{Ref: Ref{Kind: referenceKind(ref), Name: ref.Name}, UID: ref.UID}
	}
	return marks
}

// Marks lists every owner that a child names or is bound to, without asking
// whether a policy selects the two. It is what an index of children needs.
func (s *Set) Marks(child *Object) []Mark {
	var marks []Mark
	if policies := s.byChild[child.Kind]; len(policies) > 0 {
		marks, _ = s.defaultMarks(child)
		for _, p := range policies {
			if p.references {
				marks = append(marks, ofKind(referenceMarks(child), p.OwnerKind)...)
			} else if mark, ok, _ := s.sourceMark(p, child); ok && p.selects(child) {
				marks = append(marks, mark)
			}
		}
	}
	stored, _ := ReadBinding(child)
	for _, claim := range stored.Claims {
		marks = append(marks, Mark{Ref: claim.Owner, UID: claim.UID})
	}
	return marks
}

func ofKind(marks []Mark, kind schema.GroupKind) []Mark {
	return slices.DeleteFunc(slices.Clone(marks), func(m Mark) bool { return m.Kind != kind })
}
