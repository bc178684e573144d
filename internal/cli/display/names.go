package display

import (
	"fmt"
	"strings"
)

// Names lists the first few of some things, and counts the rest.
func Names[T fmt.Stringer](things []T, shown int) string {
	var words []string
	for _, thing := range things[:min(shown, len(things))] {
		words = append(words, thing.String())
	}
	if len(things) > shown {
		return fmt.Sprintf("%s and %d more", strings.Join(words, ", "), len(things)-shown)
	}
	return strings.Join(words, ", ")
}
