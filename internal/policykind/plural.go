package policykind

import (
	"slices"
	"strings"
)

// GuessPlural guesses a kind's resource by the rules of English, as CRD generators do.
// It is what `belay check` takes where it is given no CRD, and the chart guesses alike.
func GuessPlural(kind string) string {
	name := strings.ToLower(kind)
	endsIn := func(endings ...string) bool {
		return slices.ContainsFunc(endings, func(ending string) bool { return strings.HasSuffix(name, ending) })
	}
	switch {
	case endsIn("endpoints"):
		return name
	case endsIn("s", "x", "ch", "sh"):
		return name + "es"
	case endsIn("y") && !endsIn("ay", "ey", "oy", "uy"):
		return name[:len(name)-1] + "ies"
	}
	return name + "s"
}
