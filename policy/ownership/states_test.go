package ownership

import (
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
)

func TestTheManualListsEveryTransition(t *testing.T) {
	g := NewWithT(t)
	manual, err := os.ReadFile("../../docs/contributing/rules.md")
	g.Expect(err).NotTo(HaveOccurred())
	for from, moves := range transitions {
		var listed []string
		for _, e := range slices.Sorted(maps.Keys(moves)) {
			listed = append(listed, fmt.Sprintf("%s → `%s`", e, moves[e]))
		}
		if len(listed) > 0 {
			g.Expect(string(manual)).To(ContainSubstring("| `%s` | %s |", from, strings.Join(listed, ", ")))
		}
	}
}
