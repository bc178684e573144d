package chaos

import (
	"fmt"
	"maps"
	"slices"
	"time"
)

// Verdict is what the checker found.
type Verdict struct {
	// Wrongful lists deletions that no rule allows, and Stuck what is still terminating.
	Wrongful, Stuck []string
	// Deadlocked lists the pairs of objects that are still held for each other.
	Deadlocked []string
	// Unreported lists the children that no owner wants, that nobody asked to keep and that belay orphans leaves out.
	Unreported []string
	// Abandoned lists the owners that Belay let go too soon, and Unstamped the children of living owners that it never bound.
	Abandoned, Unstamped []string

	// Deletions counts all, and ByBelay those that neither a user nor a namespace's teardown made.
	Deletions, ByBelay int
	// Raced counts the deletions that came within raceWindow of an owner's return.
	Raced int
	// Overridden and Unasked count the protected objects that went by an override, and while Belay gave no answer.
	Overridden, Unasked int
	// Kept and Reported count the children that outlive their owners on request, and as listed orphans.
	Kept, Reported int
	// Expired counts the disks that Belay destroyed.
	Expired int
}

func (v Verdict) settled() bool {
	return len(v.Stuck)+len(v.Deadlocked)+len(v.Unreported)+len(v.Unstamped) == 0
}

// Report is the outcome of a run.
type Report struct {
	Verdict
	Seed     uint64
	Duration time.Duration
	// Operations counts those that the API server accepted, Upsets the admin's changes and Faults those that struck, by name.
	Operations, Upsets, Faults map[string]int
	// Refused counts the operations that came to nothing, mostly because their object had gone.
	Refused                               int
	Kills, LeaderKills, APIServerRestarts int
	// Exits counts the replicas that ended by themselves, and Panics has the lines of their logs that tell of one.
	Exits  int
	Panics []string
}

// Passed says that nothing went wrong.
func (r *Report) Passed() bool {
	return r.settled() && len(r.Wrongful)+len(r.Abandoned)+len(r.Panics) == 0
}

func (r *Report) String() string {
	var text []byte
	line := func(count int, format string, args ...any) {
		text = fmt.Appendf(text, "%6d %s\n", count, fmt.Sprintf(format, args...))
	}
	tally := func(counts map[string]int, title string) {
		total := 0
		for _, count := range counts {
			total += count
		}
		line(total, "%s", title)
		for _, name := range slices.Sorted(maps.Keys(counts)) {
			text = fmt.Appendf(text, "%12d %s\n", counts[name], name)
		}
	}
	findings := func(list []string, title string) {
		line(len(list), "%s", title)
		for _, finding := range list[:min(len(list), 20)] {
			text = fmt.Appendf(text, "         %s\n", finding)
		}
	}
	text = fmt.Appendf(text, "Seed %d, %s\n", r.Seed, r.Duration.Round(time.Second))
	tally(r.Operations, fmt.Sprintf("operations (%d more came to nothing)", r.Refused))
	tally(r.Upsets, "changes by the admin")
	tally(r.Faults, "faults")
	line(r.Kills, "replicas killed, %d of them leaders (%d more ended by themselves)", r.LeaderKills, r.Exits)
	line(r.APIServerRestarts, "restarts of the API server")
	line(r.Deletions, "deletions, %d of them by Belay (%d raced with an owner's return)", r.ByBelay, r.Raced)
	line(r.Kept+r.Reported, "children outlive their owners: %d kept on request, %d reported", r.Kept, r.Reported)
	line(r.Expired, "disks expired")
	line(r.Overridden+r.Unasked, "protected objects went: %d by an override, %d while Belay gave no answer", r.Overridden, r.Unasked)
	findings(r.Wrongful, "wrongful deletions")
	findings(r.Stuck, "stuck objects, namespaces and disks")
	findings(r.Deadlocked, "holds that wait for each other")
	findings(r.Unreported, "orphans that Belay doesn't report")
	findings(r.Abandoned, "owners let go before a child")
	findings(r.Unstamped, "children left unbound")
	findings(r.Panics, "panics")
	return string(text)
}
