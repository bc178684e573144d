package matchconditions

import (
	"fmt"
	"slices"
	"strings"

	"belay.dev/belay/policy/internal/protection"
)

// Protect is true for a delete that one of the concerns describes. Swept is a test for the controllers that sweep a namespace.
func Protect(concerns []protection.Concern, swept string) string {
	deleted := side{labels: "dyn(oldObject.metadata.?labels.orValue({}))"}
	var tests []string
	for _, c := range concerns {
		terms := []string{kindTest(c.Kind)}
		if c.Name != "" {
			terms = append(terms, fmt.Sprintf("oldObject.metadata.name == %q", c.Name))
		}
		if c.Namespace != "" {
			terms = append(terms, fmt.Sprintf(`oldObject.metadata.?namespace.orValue("") == %q`, c.Namespace))
		}
		if c.Swept {
			terms = append(terms, swept)
		}
		tests = append(tests, strings.Join(append(terms, selectorTests(c.Labels, deleted)...), " && "))
	}
	slices.Sort(tests)
	body := strings.Join(append(slices.Compact(tests), "false"), " || ")
	// An entry may join two such conditions.
	if len(body) > maxCondition/3 {
		body = "true"
	}
	return fmt.Sprintf("!%s && (%s)", terminating, body)
}
