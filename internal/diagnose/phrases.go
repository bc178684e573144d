package diagnose

import (
	"fmt"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/duration"
)

// names lists the first few of many things.
func names[T fmt.Stringer](things []T) string {
	const shown = 3
	var words []string
	for _, thing := range things[:min(shown, len(things))] {
		words = append(words, thing.String())
	}
	if len(things) > shown {
		return fmt.Sprintf("%s and %d more", strings.Join(words, ", "), len(things)-shown)
	}
	return strings.Join(words, ", ")
}

// subject is names followed by the form of a verb that agrees with them.
func subject[T fmt.Stringer](things []T, singular, plural string) string {
	if len(things) == 1 {
		return names(things) + " " + singular
	}
	return names(things) + " " + plural
}

func clock(t time.Time) string { return t.UTC().Format("2006-01-02 15:04:05 UTC") }

// excerpt shortens what a cluster says, since a message may hold a whole object or a stack trace.
func excerpt(message string) string {
	const longest = 500
	if runes := []rune(strings.TrimSpace(message)); len(runes) > longest {
		return string(runes[:longest]) + "…"
	}
	return strings.TrimSpace(message)
}

// lastClause drops the wrapping that the API server puts around a failed call.
func lastClause(message string) string {
	if _, after, cut := strings.Cut(message, `": `); cut && strings.Contains(message, `Post "`) {
		return lastClause(after)
	}
	return message
}

// age is the time from t to the moment that is examined, as kubectl writes it.
func (x *Examiner) age(t time.Time) string {
	return duration.HumanDuration(max(0, x.cluster.Now().Sub(t)))
}

// count is n with its noun, such as "1 object" and "2 objects".
func count(n int, one, many string) string {
	if n == 1 {
		return "1 " + one
	}
	return fmt.Sprintf("%d %s", n, many)
}
