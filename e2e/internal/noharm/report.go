package noharm

import (
	"fmt"
	"slices"
	"strings"
	"time"
)

// Report is the outcome of a run.
type Report struct {
	Seed            uint64
	Duration, Bound time.Duration
	Stories         int
	// Compared counts the objects that went without Belay.
	Compared int
	// Slowest is the object that Belay delayed most within the bound, by Longest.
	Slowest string
	Longest time.Duration
	// Harm has an entry for each story in which something went without Belay, and with it late or never, or went only with Belay.
	Harm []Harm
	// Guarded counts the stories in which the guardrails refused a delete.
	Guarded int
}

// Harm is what Belay did to one story.
type Harm struct {
	Story   string
	Objects []string
	// Refusal is the answer to a request of the story's that was never accepted.
	Refusal error
}

// Passed says that Belay did no harm.
func (r *Report) Passed() bool { return len(r.Harm) == 0 }

func (r *run) report(stories []*story, c comparison) (*Report, error) {
	report := &Report{Seed: r.Seed, Bound: r.Bound, Stories: len(stories), Compared: c.compared, Longest: c.longest}
	lost := excess(r.without.census, r.without.present, r.with.present)
	for i, s := range stories {
		if err := r.without.stages[i].refusal(); err != nil {
			return nil, fmt.Errorf("%s can't be played even without Belay: %w", s, err)
		}
		if c.slowest.story() == s.name {
			report.Slowest = fmt.Sprintf("%s in %s", c.slowest, s)
		}
		harm := Harm{Story: s.String(), Refusal: r.with.stages[i].refusal()}
		for _, k := range slices.Concat(c.stuck, c.late) {
			if k.story() == s.name {
				harm.Objects = append(harm.Objects, r.describe(k))
			}
		}
		for _, k := range lost {
			if k.story() == s.name {
				harm.Objects = append(harm.Objects, fmt.Sprintf("%s goes with Belay, and stays without it", k))
			}
		}
		if r.with.stages[i].guardrailsRefusal() != nil {
			report.Guarded++
		}
		justified := r.without.present.stranded(s.name) || r.without.stages[i].takesUsersObject
		if refusal := r.with.stages[i].guardrailsRefusal(); refusal != nil && !justified {
			harm.Objects = append(harm.Objects, fmt.Sprintf("a delete that strands and destroys nothing without Belay was refused: %v", refusal))
		}
		slices.Sort(harm.Objects)
		if len(harm.Objects) > 0 {
			report.Harm = append(report.Harm, harm)
		}
	}
	return report, nil
}

func (r *run) describe(k key) string {
	switch f := r.with.census[k]; {
	case !f.gone.IsZero():
		return fmt.Sprintf("%s went %s later", k, f.gone.Sub(r.without.census[k].gone).Round(time.Second))
	case f.terminating:
		return fmt.Sprintf("%s is still terminating, with finalizers %v", k, f.finalizers)
	default:
		return fmt.Sprintf("%s has not been deleted", k)
	}
}

func (r *Report) String() string {
	var text strings.Builder
	fmt.Fprintf(&text, "Seed %d, %s\n", r.Seed, r.Duration.Round(time.Second))
	fmt.Fprintf(&text, "%6d stories\n", r.Stories)
	fmt.Fprintf(&text, "%6d objects went without Belay\n", r.Compared)
	fmt.Fprintf(&text, "%6d stories in which the guardrails refused a delete\n", r.Guarded)
	fmt.Fprintf(&text, "%6.0f s was the longest delay within the bound: %s\n", r.Longest.Seconds(), r.Slowest)
	fmt.Fprintf(&text, "%6d stories in which something went only with Belay, or didn't go within %s with it\n", len(r.Harm), r.Bound)
	for _, harm := range r.Harm {
		fmt.Fprintf(&text, "         %s\n", harm.Story)
		for _, object := range harm.Objects {
			fmt.Fprintf(&text, "           %s\n", object)
		}
		if harm.Refusal != nil {
			fmt.Fprintf(&text, "           a request is still refused: %v\n", harm.Refusal)
		}
	}
	return text.String()
}
