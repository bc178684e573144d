package matchconditions

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"belay.dev/belay/policy/expr"
	"belay.dev/belay/policy/object"
	"belay.dev/belay/policy/ownership"
	"belay.dev/belay/policy/v1alpha1"
)

const (
	terminating = "has(oldObject.metadata.deletionTimestamp)"
	// This comes last in a condition, as it costs the most.
	mayNotDelete = `!authorizer.group(request.resource.group).resource(request.resource.resource)` +
		`.namespace(request.?namespace.orValue("")).name(object.metadata.name).check("delete").allowed()`
)

// Guard is true for an update of something that decisions read by name, by someone who may not delete the object.
func Guard(kinds []ownership.GuardedKind) string {
	body := byKind(kinds, func(k ownership.GuardedKind) []string {
		return slices.Concat(childChanges(k.AsChild, markedTest(k)), ownerChanges(k.Owner), otherChanges(k))
	})
	if len(body) > maxCondition {
		body = anyKind(kinds, false)
	}
	if len(body) > maxCondition {
		body = anyKind(kinds, true)
	}
	return fmt.Sprintf("%s && (%s) && %s", touches("annotations", "labels", "ownerReferences", "finalizers"), define(body), mayNotDelete)
}

// ComputedGuard is true for an update of any key of an object whose keys an expression computes, by someone who may not delete it.
func ComputedGuard(kinds []ownership.GuardedKind) string {
	body := byKind(kinds, func(k ownership.GuardedKind) (tests []string) {
		if k.AsChild.Computed {
			tests = append(tests, markedTest(k))
		}
		if k.Others.Computed {
			tests = append(tests, anySelects(k))
		}
		return tests
	})
	if len(body) > maxCondition {
		body = "true"
	}
	return fmt.Sprintf("%s && (%s) && %s", touches("annotations", "labels", "ownerReferences"), define(body), mayNotDelete)
}

// byKind is true if one of the tests for the request's kind is. Kinds with the same tests share them.
func byKind(kinds []ownership.GuardedKind, testsFor func(ownership.GuardedKind) []string) string {
	sharing := map[string][]string{}
	for _, k := range kinds {
		if tests := strings.Join(testsFor(k), " || "); tests != "" {
			sharing[tests] = append(sharing[tests], kindTest(k.Kind))
		}
	}
	var clauses []string
	for _, tests := range slices.Sorted(maps.Keys(sharing)) {
		clauses = append(clauses, fmt.Sprintf("(%s) && (%s)", strings.Join(sharing[tests], " || "), tests))
	}
	return strings.Join(append(clauses, "false"), " || ")
}

// anyKind is a shorter condition for very many policies. It compares the keys of all kinds, or else every key, on any object.
func anyKind(kinds []ownership.GuardedKind, everyKey bool) string {
	var in expr.Inputs
	for _, k := range kinds {
		in.Merge(k.AsChild)
		in.Merge(k.Others)
		for _, requirement := range slices.Concat(k.Selectors...) {
			in.Keys.Labels.Add(requirement.Key())
		}
	}
	in.Keys.Labels.All, in.Keys.Annotations.All = everyKey, everyKey
	return strings.Join(slices.Concat(inputChanges(in), []string{bindingChange}, ownerChanges(true)), " || ")
}

// markedTest is true for an object that is or becomes a child, and has not been deleted. It is empty for a kind without children.
func markedTest(k ownership.GuardedKind) string {
	if len(k.Marks) == 0 {
		return ""
	}
	return fmt.Sprintf("!%s && (%s || %s)", terminating, anyMarked(k.Marks, after), anyMarked(k.Marks, before))
}

func childChanges(in expr.Inputs, marked string) []string {
	if marked == "" {
		return nil
	}
	return []string{fmt.Sprintf("(%s || %s) && %s", strings.Join(inputChanges(in), " || "), bindingChange, marked)}
}

// inputChanges lists tests for a change to the inputs or to a default mark.
func inputChanges(in expr.Inputs) []string {
	tests := changes(in.Keys, false, "")
	if in.References {
		tests = append(tests, "nr != or")
	}
	return tests
}

// A dispatcher that replaces the whole object drops the binding, and must get through while
// Belay is down, unless the binding is all that says that the child stays: it has such a claim, or
// is another object's, or of another version.
var bindingChange = fmt.Sprintf(`(%[1]q in na ? !(%[1]q in oa && oa[%[1]q] == na[%[1]q]) : %[1]q in oa && (oa[%[1]q].contains(%[2]q) || oa[%[1]q].contains(%[3]q) || !oa[%[1]q].startsWith(%[4]s)))`,
	v1alpha1.AnnotationBindings, stateField(ownership.Kept), stateField(ownership.Copied), ownBinding)

// ownBinding is an expression for how a binding that was issued for the old object begins.
var ownBinding = fmt.Sprintf(`'{"v":%d,"for":{"kind":"' + request.kind.kind + (request.kind.group == "" ? "" : "." + request.kind.group)`+
	` + (has(oldObject.metadata.namespace) ? '","namespace":"' + oldObject.metadata.namespace : "") + '","name":"' + oldObject.metadata.name + '"}'`, ownership.BindingVersion)

func stateField(state ownership.State) string { return fmt.Sprintf(`"state":%q`, state) }

// ownerChanges lists tests for a change to Belay's own keys on an owner, and to whether its deletion counts as --cascade=orphan.
func ownerChanges(owner bool) []string {
	if !owner {
		return nil
	}
	recorded := func(v side) string {
		return fmt.Sprintf(`(%s[?%q].orValue("") == oldObject.metadata.?uid.orValue("none"))`, v.annotations, v1alpha1.AnnotationOrphaning)
	}
	asked := func(v side) string { return fmt.Sprintf("(%q in %s)", metav1.FinalizerOrphanDependents, v.finalizers) }
	return []string{
		fmt.Sprintf("!%s && %s != %s", terminating, asked(after), asked(before)),
		fmt.Sprintf("%s != %s && !(%s && %s && %s)", recorded(after), recorded(before), terminating, asked(before), recorded(after)),
		fmt.Sprintf(`%[1]q in na && na[?%[1]q] != oa[?%[1]q] && na[%[1]q].contains(oldObject.metadata.?uid.orValue("none"))`, v1alpha1.AnnotationCascadeStarted),
	}
}

// otherChanges lists tests for a change to an owner, a namespace or a related object: a selector gains or loses it, or an input differs.
func otherChanges(k ownership.GuardedKind) []string {
	var tests []string
	for _, selector := range k.Selectors {
		if len(selector) > 0 {
			tests = append(tests, fmt.Sprintf("(%s) != (%s)", strings.Join(selectorTests(selector, after), " && "), strings.Join(selectorTests(selector, before), " && ")))
		}
	}
	slices.Sort(tests)
	tests = slices.Compact(tests)
	inputs := slices.Concat(keyChanges(k.Others.Keys.Labels, after.labels, before.labels), keyChanges(k.Others.Keys.Annotations, after.annotations, before.annotations))
	if k.Others.References {
		inputs = append(inputs, "nr != or")
	}
	if len(inputs) > 0 {
		tests = append(tests, fmt.Sprintf("(%s) && (%s)", strings.Join(inputs, " || "), anySelects(k)))
	}
	return tests
}

func keyChanges(keys object.KeySet, now, was string) []string {
	if len(keys.Sorted()) == 0 {
		return nil
	}
	return []string{fmt.Sprintf("%s.exists(k, %s[?k] != %s[?k])", list(keys.Sorted()), now, was)}
}

func anySelects(k ownership.GuardedKind) string {
	var tests []string
	for _, selector := range k.Selectors {
		tests = append(tests, strings.Join(append(selectorTests(selector, before), "true"), " && "))
	}
	slices.Sort(tests)
	return strings.Join(slices.Compact(tests), " || ")
}
