package graph

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"belay.dev/belay/policy/object"
)

// Reference is a field that may name another object. Kubernetes has only conventions for those.
type Reference struct {
	// Path has the keys that lead to the field, joined by dots.
	Path string
	// Namespace is empty if the field gives none.
	Namespace, Name string
	// Beside has the keys of the other fields that are part of the reference, such as its kind.
	Beside []string

	shape referenceShape
}

// referenceShape is what a reference tells about the kind of its target.
type referenceShape struct {
	// kind and group come from the fields beside the name, and may be empty.
	kind, group string
	// noun is what the field calls its target, in lower case: "volume" for volumeName.
	noun string
	// isRef says that the field's name ends in Ref, so it names an object whatever its noun.
	isRef bool
	// from is the API group of the object that has the field.
	from string
}

var (
	referenceSuffix = regexp.MustCompile(`(Name|Ref|Reference)s?$`)
	declaredPath    = regexp.MustCompile(`(Name|Ref|Reference)s?(\.name)?$|(?i:secret|configmap)s?\.name$`)
	objectName      = regexp.MustCompile(`^(?:([a-z0-9-]{1,63})/)?([a-z0-9][a-z0-9.:-]{0,252})$`)
)

// References lists, in a stable order, the fields under "spec" or "status" whose text could be an object's name.
func References(section string, content object.Content) []Reference {
	var references []Reference
	var walk func(path []string, value any, siblings object.Content)
	walk = func(path []string, value any, siblings object.Content) {
		switch value := value.(type) {
		case string:
			if r, ok := ReferenceAt(path, value, siblings); ok {
				references = append(references, r)
			}
		case []any:
			for _, item := range value {
				walk(path, item, siblings)
			}
		case object.Content:
			for _, key := range slices.Sorted(maps.Keys(value)) {
				walk(append(slices.Clip(path), key), value[key], value)
			}
		}
	}
	if fields, ok := content[section].(object.Content); ok {
		walk([]string{section}, fields, nil)
	}
	return references
}

// ReferenceAt reads the text at a path of at least two keys, given the fields beside it. It is false if no object can have that name.
func ReferenceAt(path []string, text string, siblings object.Content) (Reference, bool) {
	match := objectName.FindStringSubmatch(text)
	if match == nil {
		return Reference{}, false
	}
	r, field := Reference{Path: strings.Join(path, "."), Namespace: match[1], Name: match[2]}, path[len(path)-1]
	sibling := func(key string) string {
		value, _ := siblings[key].(string)
		if value != "" {
			r.Beside = append(r.Beside, key)
		}
		return value
	}
	if field == "name" {
		field = path[len(path)-2]
		version, _ := schema.ParseGroupVersion(sibling("apiVersion"))
		r.Namespace = cmp.Or(r.Namespace, sibling("namespace"))
		r.shape.kind, r.shape.group = sibling("kind"), cmp.Or(version.Group, sibling("apiGroup"), sibling("group"))
	} else if stem, isName := strings.CutSuffix(field, "Name"); isName {
		r.Namespace = cmp.Or(r.Namespace, sibling(stem+"Namespace"))
	}
	suffix := referenceSuffix.FindString(field)
	r.shape.noun, r.shape.isRef = strings.ToLower(strings.TrimSuffix(field, suffix)), strings.HasPrefix(suffix, "Ref")
	return r, true
}

// Declared says that the field is sure to name an object. One such as spec.role or spec.database often names something else.
func (r Reference) Declared() bool { return declaredPath.MatchString(r.Path) }

// States says that the reference leaves no doubt about its target's kind: it gives the kind, or is called after a
// built-in one, as secretRef is. A field such as scaleTargetRef may have a default kind that only its operator knows.
func (r Reference) States(kind schema.GroupKind) bool {
	return r.shape.kind != "" || (builtIn(kind) && strings.HasSuffix(strings.TrimSuffix(r.shape.noun, "s"), strings.ToLower(kind.Kind)))
}

// Targets lists the objects that a reference in an object may mean, whether or not they exist.
func (g *Graph) Targets(from *object.Object, r Reference) []object.Ref {
	r.shape.from = from.Kind.Group
	if g.namedKinds == nil {
		g.namedKinds = map[referenceShape][]schema.GroupKind{}
	}
	kinds, known := g.namedKinds[r.shape]
	if !known {
		kinds = r.shape.kindsIn(g.Kinds)
		g.namedKinds[r.shape] = kinds
	}

	var targets []object.Ref
	for _, kind := range kinds {
		target := object.Ref{Kind: kind, Name: r.Name}
		if g.Kinds[kind].Namespaced {
			target.Namespace = cmp.Or(r.Namespace, from.Namespace)
		}
		located := target.Namespace != "" || !g.Kinds[kind].Namespaced
		if located && target != from.Ref {
			targets = append(targets, target)
		}
	}
	return targets
}

// kindsIn goes by the kind beside the name, or else by the field's noun. A Ref
// that tells neither, such as credentialsRef, is to a Secret, a ConfigMap or a kind of the same operator.
func (s referenceShape) kindsIn(served object.Kinds) []schema.GroupKind {
	var fitting, usual []schema.GroupKind
	for kind := range served {
		if s.fits(kind, served[kind].Resource.Resource) {
			fitting = append(fitting, kind)
		}
		sameOperator := kind.Group == s.from && !builtIn(kind)
		if kind == object.KindSecret || kind == object.KindConfigMap || sameOperator {
			usual = append(usual, kind)
		}
	}
	if len(fitting) == 0 && s.kind == "" && s.isRef {
		return object.SortKinds(usual)
	}
	return object.SortKinds(fitting)
}

func (s referenceShape) fits(kind schema.GroupKind, plural string) bool {
	if s.kind != "" {
		return s.kind == kind.Kind && cmp.Or(s.group, kind.Group) == kind.Group
	}
	// A shorter noun, such as "id", would end too many kinds.
	const shortestNoun = 3
	return len(s.noun) >= shortestNoun && slices.ContainsFunc([]string{strings.ToLower(kind.Kind), plural}, func(spelling string) bool {
		return strings.HasSuffix(spelling, s.noun) || strings.HasSuffix(s.noun, spelling)
	})
}

// builtIn says that a kind can't have a CRD, whose group always has a dot.
func builtIn(kind schema.GroupKind) bool { return !strings.Contains(kind.Group, ".") }
