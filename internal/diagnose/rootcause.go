package diagnose

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"belay.dev/belay/internal/kube"
)

// maxExamined bounds the requests for a cluster in which thousands of objects are each stuck in their own way.
const maxExamined = 500

// RootCause is one fault, and everything that it keeps from going.
type RootCause struct {
	Cause Cause `json:"cause"`
	// Confirmed is false if a link of the finding is a guess.
	Confirmed bool `json:"confirmed"`
	// Finding leads from the nearest stuck object to the fault.
	Finding *Finding `json:"finding"`
	// Stuck has the oldest first. An object with several causes is under each.
	Stuck []kube.Ref `json:"stuck"`
	// Fix is nil if none is known that stops short of force.
	Fix *Fix `json:"fix,omitempty"`

	key string
}

// Key is equal for the same fault in a later look.
func (c *RootCause) Key() string { return c.key }

// Fixes lists every fix of the cause, the safest first.
func (c *RootCause) Fixes() []Fix { return Fixes([]*Finding{c.Finding}) }

// Lasting says that the cause stays until someone acts. Any other may pass by itself, once a controller has caught up.
func (c *RootCause) Lasting() bool {
	return slices.Contains([]Cause{
		CauseOperatorGone, causeOperatorForbidden, causeAccountGone, causeScaledToZero, causeServiceGone, CauseNodeDown, CauseProtected, causeBelayPaused,
	}, c.Cause)
}

// RootCauses lists the faults at the ends of a report's chains.
func (r *Report) RootCauses() []*RootCause {
	var causes []*RootCause
	for _, end := range (chainFinder{}).of(r.Findings) {
		cause := end.rootCause()
		cause.Stuck, causes = []kube.Ref{r.Object}, append(causes, cause)
	}
	return causes
}

// RootCauses groups terminating objects by the faults that keep them. The one that keeps the most comes first.
func (x *Examiner) RootCauses(ctx context.Context, stuck []*kube.Object) []*RootCause {
	for i, group := range groupAlike(stuck) {
		if _, done := x.explained[group[0].UID]; !done && i < maxExamined && ctx.Err() == nil {
			x.blockers(ctx, group)
		}
		for _, o := range group[1:] {
			if _, done := x.explained[o.UID]; !done {
				x.explained[o.UID] = x.explained[group[0].UID]
			}
		}
	}
	var causes []*RootCause
	known, chains := map[string]*RootCause{}, chainFinder{}
	for _, o := range stuck {
		ends := chains.of(x.explained[o.UID])
		if len(ends) == 0 {
			ends = []chain{{confirmed(causeMore, "not examined, since so much is stuck")}}
		}
		for _, end := range ends {
			cause := known[end.key()]
			if cause == nil {
				cause = end.rootCause()
				known[end.key()], causes = cause, append(causes, cause)
			}
			cause.Stuck = append(cause.Stuck, o.Ref())
		}
	}
	slices.SortStableFunc(causes, func(a, b *RootCause) int { return cmp.Compare(len(b.Stuck), len(a.Stuck)) })
	return causes
}

// chain is the last stretch of an explanation: from the last terminating object on the way down to a fault.
type chain []*Finding

// chainFinder remembers the chains under each finding, since many objects wait for the same ones.
type chainFinder map[*Finding]foundChains

type foundChains struct {
	// near start at the finding. Beyond start under another terminating object.
	near, beyond []chain
}

// of returns one chain for each distinct fault under an object's findings.
func (c chainFinder) of(findings []*Finding) []chain {
	var all []chain
	for _, f := range withoutAsides(findings) {
		all = slices.Concat(all, c.under(f).near, c.under(f).beyond)
	}
	seen := map[string]bool{}
	return filter(all, func(end chain) bool {
		first := !seen[end.key()]
		seen[end.key()] = true
		return first
	})
}

func (c chainFinder) under(f *Finding) foundChains {
	if known, done := c[f]; done {
		return known
	}
	var result foundChains
	causes := filter(f.Because, func(f *Finding) bool { return !f.secondary })
	switch {
	case f.Cause == causeTerminating:
		result.beyond = c.of(slices.Concat(f.Because, f.above))
	case len(causes) == 0:
		result.near = []chain{{f}}
	default:
		for _, cause := range causes {
			for _, rest := range c.under(cause).near {
				result.near = append(result.near, append(chain{f}, rest...))
			}
			result.beyond = append(result.beyond, c.under(cause).beyond...)
		}
	}
	c[f] = result
	return result
}

// withoutAsides drops evidence and symptoms, unless there is nothing else.
func withoutAsides(findings []*Finding) []*Finding {
	if causes := filter(findings, func(f *Finding) bool { return !f.secondary }); len(causes) > 0 {
		return causes
	}
	return findings
}

// key is equal for chains that end in the same fault, which is to say that one fix mends them.
func (c chain) key() string {
	last := c[len(c)-1]
	var commands string
	if fix := bestFix(c.finding()); fix != nil && len(fix.Commands) > 0 {
		commands = fmt.Sprint(fix.Commands)
	}
	return string(last.Cause) + " " + cmp.Or(last.sameAs, commands, last.Summary)
}

// finding copies the chain's links with their evidence, and without their other branches.
func (c chain) finding() *Finding {
	f := *c[0]
	f.Because = filter(f.Because, func(f *Finding) bool { return f.secondary })
	if len(c) > 1 {
		f.because(c[1:].finding())
	}
	return &f
}

func (c chain) rootCause() *RootCause {
	f := c.finding()
	return &RootCause{
		Cause: c[len(c)-1].Cause, Confirmed: !slices.ContainsFunc(c, func(f *Finding) bool { return !f.Confirmed }),
		Finding: f, Fix: bestFix(f), key: c.key(),
	}
}

// bestFix is the safest fix that has commands, or else the safest. It is never force,
// which is for someone who has looked at the object itself.
func bestFix(f *Finding) *Fix {
	fixes := filter(Fixes([]*Finding{f}), func(fix Fix) bool { return fix.Risk != RiskForce })
	if len(fixes) == 0 {
		return nil
	}
	return &fixes[max(0, slices.IndexFunc(fixes, func(fix Fix) bool { return len(fix.Commands) > 0 }))]
}
