package stuck

import (
	"fmt"
	"slices"
	"strings"

	"belay.dev/belay/internal/diagnose"
	"belay.dev/belay/internal/inventory"
	"belay.dev/belay/internal/report"
	"belay.dev/belay/policy/object"
)

// One examination records this many events at most. The gauge counts all.
const maxEvents = 50

// announce records an event on each of the objects that were stuck last, and logs each root cause in full.
func (c *controller) announce(view *inventory.View, overdue []*object.Object, found rootCauses) {
	// A terminating namespace accepts no event. The namespace's own stands for its contents.
	announced := slices.DeleteFunc(slices.Clone(overdue), func(o *object.Object) bool { return namespaceTerminating(view, o) })
	slices.SortStableFunc(announced, func(a, b *object.Object) int { return b.Deleted.Compare(a.Deleted) })
	logged := map[*diagnose.RootCause]bool{}
	for _, o := range announced[:min(len(announced), maxEvents)] {
		c.events.OnObject(view.Set.Kinds(), o, report.StuckDeletion, note(view.Set.Kinds(), o, found.names(o.Ref)))
		for _, cause := range found[o.Ref] {
			if !logged[cause] {
				logged[cause] = true
				c.events.Log.Info("Stuck", "cause", cause.Cause, "objects", len(cause.Stuck), "example", o.String(), "chain", chain(cause.Finding))
			}
		}
	}
}

// note is the text of an event. It names only the object itself, since the cause may be in a
// namespace that the event's readers can't see, and they can read a cluster-scoped object's events in default.
func note(kinds object.Kinds, o *object.Object, causes []diagnose.Cause) string {
	var texts []string
	for _, cause := range causes {
		texts = append(texts, fmt.Sprintf("%s (%s)", cause.Meaning(), cause))
	}
	command := fmt.Sprintf("belay why %s/%s", object.Resource(kinds, o.Kind), o.Name)
	if o.Namespace != "" {
		command += " -n " + o.Namespace
	}
	return fmt.Sprintf("terminating since %s: %s; for the details and a fix, run: %s", o.Deleted.UTC().Format("2006-01-02 15:04:05 UTC"), strings.Join(texts, ", and "), command)
}

// chain lists the summaries that lead from a stuck object to its root cause.
func chain(f *diagnose.Finding) []string {
	summaries := []string{f.Summary}
	// The last finding is the next link, and those before it are evidence.
	if len(f.Because) > 0 {
		summaries = append(summaries, chain(f.Because[len(f.Because)-1])...)
	}
	return summaries
}
