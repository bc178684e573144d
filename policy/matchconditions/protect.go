package matchconditions

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/labels"

	"belay.dev/belay/policy/object"
	"belay.dev/belay/policy/protection"
	"belay.dev/belay/policy/v1alpha1"
)

// The labels of the objects in a request. A create has no old object.
var (
	oldLabels = side{labels: "dyn(oldObject == null ? {} : oldObject.metadata.?labels.orValue({}))"}
	newLabels = side{labels: "dyn(object.metadata.?labels.orValue({}))"}
)

// Guarded is a concern of a policy, with those who may override that policy. Override is nil if it names nobody.
type Guarded struct {
	protection.Concern
	Override *v1alpha1.Override
}

// Protect is true for a delete that one of the concerns describes. Swept is a test for the controllers that sweep a namespace.
func Protect(concerns []protection.Concern, swept string) string {
	var tests []string
	for _, c := range concerns {
		terms := identity(c, "oldObject")
		if c.Swept {
			terms = append(terms, swept)
		}
		tests = append(tests, allOf(append(terms, selectorTests(c.Labels, oldLabels)...)...))
	}
	return fmt.Sprintf("!%s && %s", terminating, anyOf(tests, "true"))
}

// DeletedHasLabels is true for the delete of an object that has all of the labels.
func DeletedHasLabels(set labels.Set) string {
	requirements, _ := labels.SelectorFromSet(set).Requirements()
	return allOf(selectorTests(requirements, oldLabels)...)
}

// SetsAllowDelete is true for a create or an update that sets the allow-delete label.
func SetsAllowDelete() string {
	has := func(v side) string {
		return fmt.Sprintf(`%s[?%q].orValue("") == "true"`, v.labels, v1alpha1.LabelAllowDelete)
	}
	return fmt.Sprintf("%s && !(%s)", has(newLabels), has(oldLabels))
}

// SetsAllowDeleteWithoutRight is SetsAllowDelete by someone who may not delete the object, or may not override a policy that it concerns.
func SetsAllowDeleteWithoutRight(concerns []Guarded) string {
	var tests []string
	for _, c := range concerns {
		if c.Override != nil {
			selected := fmt.Sprintf("(%s || %s)", selects(c.Concern, oldLabels), selects(c.Concern, newLabels))
			tests = append(tests, allOf(append(identity(c.Concern, "object"), selected, notAmong(c.Override))...))
		}
	}
	return fmt.Sprintf("%s && (%s || %s)", SetsAllowDelete(), anyOf(tests, "false"), mayNotDelete)
}

// mayDestroyDisk is true for an update that gives a volume a reclaim policy which wipes it, or that changes the claim of one that has such a policy.
var mayDestroyDisk = kindTest(object.KindVolume) + ` && object.?spec.?persistentVolumeReclaimPolicy.orValue("") in ["Delete", "Recycle"] && (` +
	`object.?spec.?persistentVolumeReclaimPolicy != oldObject.?spec.?persistentVolumeReclaimPolicy || object.?spec.?claimRef != oldObject.?spec.?claimRef)`

// ChangesProtection is true for an update after which a concern describes its object and didn't before, or the
// reverse. It is also true if an object that a concern describes changes its owners, or may lose its disk.
func ChangesProtection(concerns []Guarded) string {
	var tests []string
	for _, c := range concerns {
		changed := touches("ownerReferences")
		if c.Kind == object.KindVolume {
			changed = fmt.Sprintf("(%s || %s)", changed, mayDestroyDisk)
		}
		was, is := selects(c.Concern, oldLabels), selects(c.Concern, newLabels)
		tests = append(tests, allOf(append(identity(c.Concern, "object"), fmt.Sprintf("(%[1]s != %[2]s || %[1]s && %[3]s)", was, is, changed))...))
	}
	return fmt.Sprintf("!%s && (%s || %s) && %s", terminating, touches("labels", "ownerReferences"), mayDestroyDisk, anyOf(tests, "true"))
}

// DeselectsWithoutRight is true for an update after which a concern no longer describes
// its object, by someone who may not delete that, or may not override the concern's policy.
func DeselectsWithoutRight(concerns []Guarded) string {
	var deselecting, restricted []string
	for _, c := range concerns {
		deselects := allOf(append(identity(c.Concern, "object"), selects(c.Concern, oldLabels), "!"+selects(c.Concern, newLabels))...)
		deselecting = append(deselecting, deselects)
		if c.Override != nil {
			restricted = append(restricted, allOf(deselects, notAmong(c.Override)))
		}
	}
	return fmt.Sprintf("!%s && %s && %s && (%s || %s)", terminating, touches("labels"), anyOf(deselecting, "false"), anyOf(restricted, "false"), mayNotDelete)
}

// identity lists tests for the kind, the name and the namespace of the request's object or oldObject.
func identity(c protection.Concern, variable string) []string {
	terms := []string{kindTest(c.Kind)}
	if c.Name != "" {
		terms = append(terms, fmt.Sprintf(`%s.metadata.?name.orValue("") == %q`, variable, c.Name))
	}
	if c.Namespace != "" {
		terms = append(terms, fmt.Sprintf(`%s.metadata.?namespace.orValue("") == %q`, variable, c.Namespace))
	}
	if len(c.Namespaces) > 0 {
		terms = append(terms, fmt.Sprintf(`%s.metadata.?namespace.orValue("") in %s`, variable, list(c.Namespaces)))
	}
	return terms
}

func selects(c protection.Concern, v side) string {
	return "(" + allOf(append(selectorTests(c.Labels, v), "true")...) + ")"
}

func notAmong(override *v1alpha1.Override) string {
	return fmt.Sprintf("!(request.userInfo.username in %s || request.userInfo.?groups.orValue([]).exists(g, g in %s))", list(override.Users), list(override.Groups))
}

func allOf(terms ...string) string { return strings.Join(terms, " && ") }

// anyOf is true if one of the tests is. If they are too long for the API server, it is the fallback.
func anyOf(tests []string, fallback string) string {
	slices.Sort(tests)
	body := strings.Join(append(slices.Compact(tests), "false"), " || ")
	// A condition may join two of these.
	if len(body) > maxCondition/3 {
		body = fallback
	}
	return "(" + body + ")"
}
