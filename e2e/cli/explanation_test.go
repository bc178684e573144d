package cli

import (
	"slices"
	"strings"
	"time"

	. "github.com/onsi/gomega"

	"belay.dev/belay/e2e/internal/harness"
)

type explanation struct {
	Findings   []finding
	Fixes      []fix
	BlindSpots []blindSpot
}

type finding struct {
	Cause     string
	Confirmed bool
	Summary   string
	Because   []finding
}

type fix struct {
	Risk, Summary, Cost  string
	Commands, Afterwards []string
}

// chains writes each path to a root cause as "A > B? > C", where ? marks a guess.
func chains(findings []finding) []string {
	var all []string
	for _, f := range findings {
		link := f.Cause
		if !f.Confirmed {
			link += "?"
		}
		if len(f.Because) == 0 {
			all = append(all, link)
		}
		for _, rest := range chains(f.Because) {
			all = append(all, link+" > "+rest)
		}
	}
	return all
}

// explained asks until the answer has that chain, and returns the answer with its text.
func explained(e *harness.Env, chain string, args ...string) (x explanation, text string) {
	e.T.Helper()
	args = append([]string{"why"}, args...)
	e.Eventually(func() []string {
		x = report[explanation](e, args...)
		return chains(x.Findings)
	}).WithPolling(2 * time.Second).Should(ContainElement(chain))
	risks := []string{"safe", "tradeoff", "force"}
	e.Expect(slices.IsSortedFunc(x.Fixes, func(a, b fix) int { return slices.Index(risks, a.Risk) - slices.Index(risks, b.Risk) })).To(BeTrue())
	for _, f := range x.Fixes {
		if f.Risk != "safe" {
			e.Expect(f.Cost).NotTo(BeEmpty(), f.Summary)
		}
	}
	return x, belay(e, args...).stdout
}

// fixWith returns the first fix that has a command with that text.
func (x explanation) fixWith(e *harness.Env, text string) fix {
	e.T.Helper()
	i := slices.IndexFunc(x.Fixes, func(f fix) bool { return strings.Contains(strings.Join(f.Commands, "\n"), text) })
	if i < 0 {
		e.T.Fatalf("no command has %q: %+v", text, x.Fixes)
	}
	return x.Fixes[i]
}
