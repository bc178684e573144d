package matchconditions

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/selection"

	"belay.dev/belay/policy/object"
	"belay.dev/belay/policy/ownership"
	"belay.dev/belay/policy/v1alpha1"
)

// The matchConditions keep unrelated writes from reaching Belay. They are made
// from keys alone and can't raise an error, which would reject the request.
const (
	// Past this many keys and references, a condition lets the handler decide,
	// as comparing them could take the API server past its limits.
	maxCompared = 1000
	// The API server refuses an expression of 100,000 characters.
	maxCondition = 90_000
)

// side names the variables that hold the metadata of the new or the old object.
type side struct{ annotations, labels, references, referenceKinds, defaultMark, finalizers string }

var (
	after  = side{"na", "nl", "nr", "nk", "nd", "nf"}
	before = side{"oa", "ol", "or", "ok", "od", "of"}
)

// Stamp is true for a write that gives an object a mark or a stamp, or changes either.
func Stamp(kinds []ownership.KindMarks) string {
	stamped := func(v side) string {
		return fmt.Sprintf("%q in %s || %q in %s || %s.exists(k, k.startsWith(%q)) || %q in %s", v1alpha1.AnnotationBindings, v.annotations,
			v1alpha1.LabelManaged, v.labels, v.labels, v1alpha1.LabelOwnerPrefix, v1alpha1.FinalizerChild, v.finalizers)
	}
	create := condition(kinds, maxCondition/3, func(_ object.Keys, _ bool, marked func(side) string) string {
		// A tool that copies an owner brings its finalizer along.
		return fmt.Sprintf("(%s || %s || %q in nf)", marked(after), stamped(after), v1alpha1.FinalizerCascade)
	})
	update := condition(kinds, maxCondition*2/3, func(keys object.Keys, references bool, marked func(side) string) string {
		keys.Annotations.Add(v1alpha1.AnnotationBindings)
		keys.Labels.Add(v1alpha1.LabelManaged)
		changed := changes(keys, references, v1alpha1.LabelOwnerPrefix)
		for _, finalizer := range []string{v1alpha1.FinalizerChild, v1alpha1.FinalizerCascade} {
			changed = append(changed, fmt.Sprintf("(%[1]q in nf) != (%[1]q in of)", finalizer))
		}
		return fmt.Sprintf("(%s) && (%s || %s || %s)", strings.Join(changed, " || "), marked(after), stamped(after), stamped(before))
	})
	return fmt.Sprintf("!has(object.metadata.deletionTimestamp) && (oldObject == null ? %s || %s : %s && %s)",
		plainlyMarked(kinds), create, touches("annotations", "labels", "ownerReferences", "finalizers"), update)
}

// plainlyMarked is a short cut for the commonest marked create, whose condition the API server evaluates twice.
func plainlyMarked(kinds []ownership.KindMarks) string {
	const mostKinds = 16
	var tests []string
	for _, kind := range kinds {
		if len(tests) < mostKinds && slices.ContainsFunc(kind.Policies, func(p ownership.Marks) bool { return p.DefaultMark && len(p.Selector) == 0 }) {
			tests = append(tests, kindTest(kind.Kind))
		}
	}
	if len(tests) == 0 {
		return "false"
	}
	return fmt.Sprintf("has(object.metadata.annotations) && %q in object.metadata.annotations && (%s)", v1alpha1.AnnotationOwner, strings.Join(tests, " || "))
}

// touches tests whether an update changes any of these fields. Most change none, and pay for nothing more.
func touches(fields ...string) string {
	tests := make([]string, len(fields))
	for i, field := range fields {
		tests[i] = fmt.Sprintf("object.metadata.?%[1]s != oldObject.metadata.?%[1]s", field)
	}
	return "(" + strings.Join(tests, " || ") + ")"
}

// Orphan is true for the collector's removal of the orphan finalizer from an object that outlasts it.
func Orphan() string {
	return fmt.Sprintf(`has(oldObject.metadata.deletionTimestamp) && "orphan" in oldObject.metadata.?finalizers.orValue([])`+
		` && size(object.metadata.?finalizers.orValue([])) > 0 && !("orphan" in object.metadata.?finalizers.orValue([]))`+
		` && object.metadata.?annotations[?%q].orValue("") != oldObject.metadata.uid`, v1alpha1.AnnotationOrphaning)
}

// clause makes the condition for kinds that share their policies.
type clause func(keys object.Keys, references bool, marked func(side) string) string

func condition(enforced []ownership.KindMarks, limit int, test clause) string {
	kinds, policies := map[string][]string{}, map[string][]ownership.Marks{}
	var all []ownership.Marks
	for _, kind := range enforced {
		key := fmt.Sprint(kind.Kind == object.KindNamespace)
		for _, p := range kind.Policies {
			key += " " + p.Policy
		}
		kinds[key], policies[key], all = append(kinds[key], kindTest(kind.Kind)), kind.Policies, append(all, kind.Policies...)
	}
	var clauses []string
	for _, key := range slices.Sorted(maps.Keys(kinds)) {
		keys, references := conditionKeys(policies[key], strings.HasPrefix(key, "true"))
		clauses = append(clauses, fmt.Sprintf("(%s) && %s", strings.Join(kinds[key], " || "),
			test(keys, references, func(v side) string { return anyMarked(policies[key], v) })))
	}
	body := strings.Join(append(clauses, "false"), " || ")
	always := func(side) string { return "true" }
	if len(body) > limit {
		keys, references := conditionKeys(all, true)
		body = test(keys, references, always)
	}
	if len(body) > limit {
		body = test(object.Keys{Labels: object.KeySet{All: true}, Annotations: object.KeySet{All: true}}, true, always)
	}
	return define(body)
}

// define gives a condition those variables that it uses, since each costs the API server time on every write.
func define(body string) string {
	uses := func(name string) bool {
		return slices.Contains(strings.FieldsFunc(body, func(r rune) bool { return !unicode.IsLetter(r) }), name)
	}
	// Kubernetes' CEL has no way to name a value, but a comprehension over a list of one does that.
	let := func(name, value string) {
		if uses(name) {
			body = fmt.Sprintf("[%s].exists(%s, %s)", value, name, body)
		}
	}
	var sizes []string
	for _, v := range []side{after, before} {
		let(v.defaultMark, fmt.Sprintf("%s.exists(k, %s)", v.annotations, defaultMarkTest))
		let(v.referenceKinds, v.references+`.map(r, r.?kind.orValue(""))`)
		for _, name := range []string{v.annotations, v.labels, v.references, v.finalizers} {
			if uses(name) {
				sizes = append(sizes, "size("+name+")")
			}
		}
	}
	if len(sizes) > 0 {
		body = fmt.Sprintf("%s > %d || %s", strings.Join(sizes, " + "), maxCompared, body)
	}
	for _, f := range [][4]string{{"annotations", "{}", "na", "oa"}, {"labels", "{}", "nl", "ol"}, {"ownerReferences", "[]", "nr", "or"}, {"finalizers", "[]", "nf", "of"}} {
		let(f[2], fmt.Sprintf("dyn(object.metadata.?%s.orValue(%s))", f[0], f[1]))
		let(f[3], fmt.Sprintf("dyn(oldObject == null ? %[2]s : oldObject.metadata.?%[1]s.orValue(%[2]s))", f[0], f[1]))
	}
	return body
}

var defaultMarkTest = fmt.Sprintf("k == %q || k.startsWith(%q)", v1alpha1.AnnotationOwner, v1alpha1.AnnotationOwner+".")

func kindTest(kind schema.GroupKind) string {
	return fmt.Sprintf("request.kind.kind == %q && request.kind.group == %q", kind.Kind, kind.Group)
}

func conditionKeys(policies []ownership.Marks, namespaces bool) (keys object.Keys, references bool) {
	for _, p := range policies {
		keys.Merge(p.Keys)
		if namespaces {
			keys.Merge(p.NamespaceKeys)
		}
		references = references || p.ReferenceKind != ""
	}
	return keys, references
}

// changes lists tests for a change to the keys, the default mark or, with a prefix, the labels that have it.
func changes(keys object.Keys, references bool, labelPrefix string) []string {
	differs := func(now, was, watched string) string {
		return fmt.Sprintf("%[1]s.exists(k, (%[3]s) && !(k in %[2]s && %[2]s[k] == %[1]s[k])) || %[2]s.exists(k, !(k in %[1]s) && (%[3]s))", now, was, watched)
	}
	among := func(keys object.KeySet) string {
		if keys.All {
			return "true"
		}
		return "k in " + list(keys.Sorted())
	}
	watchedLabels := among(keys.Labels)
	if labelPrefix != "" {
		watchedLabels += fmt.Sprintf(" || k.startsWith(%q)", labelPrefix)
	}
	tests := []string{differs("na", "oa", defaultMarkTest+" || "+among(keys.Annotations)), differs("nl", "ol", watchedLabels)}
	if references {
		identity := `.map(r, r.?uid.orValue("") + r.?kind.orValue("") + r.?apiVersion.orValue(""))`
		tests = append(tests, "nr"+identity+" != or"+identity)
	}
	return tests
}

// anyMarked tests whether any of the policies selects the object and may find a mark on it.
func anyMarked(policies []ownership.Marks, v side) string {
	var tests []string
	for _, p := range policies {
		terms := selectorTests(p.Selector, v)
		switch {
		case p.ReferenceKind != "":
			terms = append(terms, fmt.Sprintf("(%s || %q in %s)", v.defaultMark, p.ReferenceKind, v.referenceKinds))
		case p.DefaultMark:
			terms = append(terms, v.defaultMark)
		}
		for _, s := range p.Sources {
			switch {
			case s == nil:
			case s.Annotation != "":
				terms = append(terms, fmt.Sprintf("%q in %s", s.Annotation, v.annotations))
			case s.Label != "":
				terms = append(terms, fmt.Sprintf("%q in %s", s.Label, v.labels))
			case s.Field != "" && s.HasPattern():
				terms = append(terms, fmt.Sprintf(`object.metadata.?name.orValue("").matches(%s)`, strconv.QuoteToASCII(s.Pattern)))
			}
		}
		tests = append(tests, strings.Join(append(terms, "true"), " && "))
	}
	slices.Sort(tests)
	return strings.Join(slices.Compact(tests), " || ")
}

func selectorTests(selector labels.Requirements, v side) []string {
	var tests []string
	for _, r := range selector {
		test := fmt.Sprintf("%q in %s", r.Key(), v.labels)
		if r.Operator() != selection.Exists && r.Operator() != selection.DoesNotExist {
			test += fmt.Sprintf(" && %s[%q] in %s", v.labels, r.Key(), list(r.Values().List()))
		}
		if r.Operator() == selection.NotIn || r.Operator() == selection.DoesNotExist {
			test = "!(" + test + ")"
		}
		tests = append(tests, test)
	}
	return tests
}

func list(values []string) string {
	quoted := make([]string, len(values))
	for i, value := range values {
		quoted[i] = strconv.Quote(value)
	}
	return "[" + strings.Join(quoted, ", ") + "]"
}
