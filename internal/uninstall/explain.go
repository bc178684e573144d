package uninstall

import (
	"cmp"
	"fmt"
	"strings"

	"belay.dev/belay/internal/cli/safetext"
	"belay.dev/belay/internal/helm"
	"belay.dev/belay/policy/object"
	"belay.dev/belay/policy/teardown"
	"belay.dev/belay/policy/v1alpha1"
)

// describe names what is awaited. It only counts the dependents outside the release, which may be other tenants'.
func describe(release helm.Name, wait teardown.Wait) string {
	const shown = 3
	var parts, own []string
	for _, d := range wait.Dependents {
		if of, _ := helm.ReleaseOf(d.Object); of == release {
			own = append(own, fmt.Sprintf("%s/%s (finalizer %s)", d.Object.Kind.Kind, d.Object.Name, d.Finalizer))
		}
	}
	parts = append(parts, own[:min(len(own), shown)]...)
	if len(own) > shown {
		parts = append(parts, fmt.Sprintf("%d more of its objects", len(own)-shown))
	}
	if others := len(wait.Dependents) - len(own); others > 0 {
		parts = append(parts, count(others, "finalized object")+" that its manifest doesn't list")
	}
	for _, blind := range wait.Blind[:min(len(wait.Blind), shown)] {
		parts = append(parts, fmt.Sprintf("objects of kind %s, which can't be read", blind.Kind))
	}
	return strings.Join(parts, ", ")
}

func count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// explainStranded warns of the live objects outside the release that lose their operator.
func explainStranded(release *helm.Release, plan *teardown.Plan, visible func(*object.Object) bool) []string {
	if len(plan.Stranded) == 0 {
		return nil
	}
	first := plan.Stranded[0].Object
	example := "of kind " + first.Kind.Kind
	if visible(first) {
		example = first.String()
	}
	return []string{fmt.Sprintf("Helm release %s has the operator of %s outside it (the first: %s). Once the operator has gone, "+
		"their clean-up doesn't run and their deletion hangs", release.Name, count(len(plan.Stranded), "live object"), example)}
}

// explainWait names what is awaited, the deadline and the override.
func (t *tracker) explainWait(wait teardown.Wait) string {
	release := safetext.Command("kubectl", "label", strings.ToLower(t.record.Kind.Kind)+"/"+t.record.Name, "-n", t.record.Namespace, v1alpha1.LabelTeardown+"="+v1alpha1.TeardownReleased)
	return fmt.Sprintf("the uninstall of Helm release %s waits for %s; until %s, or: %s",
		t.name(), cmp.Or(describe(t.name(), wait), "a look at its dependents"), t.note.Deadline.Format("15:04:05 UTC"), release)
}

// eventNote names no dependent, since Kubernetes keeps a policy's events in the namespace default, where others may read them.
func eventNote(release helm.Name, does string, wait teardown.Wait) string {
	return fmt.Sprintf("the uninstall of Helm release %s %s: %s", release, does, wait.Summary())
}
