package plan

import (
	"context"
	"fmt"
	"slices"

	"belay.dev/belay/internal/cli/display"
	"belay.dev/belay/internal/cli/why"
	"belay.dev/belay/internal/kube"
	"belay.dev/belay/policy"
)

// Outcome says how a deletion ends.
type Outcome string

// The outcomes. Finishes means that nothing was found in the way.
const (
	Finishes Outcome = "finishes"
	Hangs    Outcome = "hangs"
	Refused  Outcome = "refused"
)

// Outlook says whether a deletion finishes, and what it breaks. The plan of a policy has none.
type Outlook struct {
	Outcome Outcome `json:"outcome,omitempty"`
	// Findings say why it will hang or be refused, as in a report of belay why.
	Findings []*why.Finding `json:"findings,omitempty"`
	Fixes    []why.Fix      `json:"fixes,omitempty"`
	Stranded []Stranded     `json:"stranded,omitempty"`

	// Operators are the workloads that do, or may, remove the finalizers of what goes.
	Operators []kube.Ref `json:"-"`
	// Departing are terminating objects outside the deletion, which need an operator that it takes.
	Departing []*policy.Object `json:"-"`
}

// Stranded is objects that stay, and lose something that they need.
type Stranded struct {
	Objects []kube.Ref `json:"objects"`
	// Loses is the workload, ServiceAccount or Service that goes.
	Loses     kube.Ref `json:"loses"`
	Confirmed bool     `json:"confirmed"`
	Reason    string   `json:"reason"`
}

// Blocked says that the deletion will hang or be refused.
func (o *Outlook) Blocked() bool { return o.Outcome == Hangs || o.Outcome == Refused }

// assessment works the outlook out from a finished forecast.
type assessment struct {
	*deletion
	*Outlook
	request  Request
	examiner *why.Examiner
	// deletes are the steps that delete, in order; going finds one by its object.
	deletes []Step
	going   map[kube.Ref]Step
	// ownFixes are those that package why knows nothing of.
	ownFixes []why.Fix
}

func (d *deletion) assess(ctx context.Context, p *Plan, r Request) {
	a := &assessment{deletion: d, Outlook: &p.Outlook, request: r, examiner: why.NewExaminer(d.client, r.Options), going: map[kube.Ref]Step{}}
	a.examiner.Use(d.graph)
	var hiding []kube.Ref
	for _, step := range p.Steps {
		if step.Deleted == nil {
			continue
		}
		a.deletes, a.going[step.Object] = append(a.deletes, step), step
		if d.graph.HidesChildren(step.Deleted) && !step.Deleted.Orphaning {
			hiding = append(hiding, step.Object)
		}
	}
	if len(hiding) > 0 {
		d.note("Belay has bound children to %s, and you can't list them all: more may go than this shows", display.Names(hiding, shownNames))
	}
	a.noteBrakes(ctx)
	refusals := a.refusals(ctx)
	a.Findings = slices.Concat(refusals, a.deadServers(ctx, len(refusals) > 0), a.unfinalized(ctx), a.volumesInUse(ctx))
	a.strandedObjects(ctx)
	a.Findings = append(a.Findings, a.strandedServers(ctx)...)
	switch {
	case len(refusals) > 0:
		a.Outcome = Refused
	case len(a.Findings) > 0:
		a.Outcome = Hangs
	default:
		a.Outcome = Finishes
	}
	a.Fixes = why.Fixes(a.Findings)
	a.Fixes = append(a.Fixes, a.ownFixes...)
}

const shownNames = 3

func finding(cause why.Cause, confirmed bool, objects []kube.Ref, format string, args ...any) *why.Finding {
	return &why.Finding{Cause: cause, Confirmed: confirmed, Objects: objects, Summary: fmt.Sprintf(format, args...)}
}

// PrintOutlook writes nothing for a deletion that finishes and strands nothing.
func (o *Outlook) PrintOutlook(out *display.Printer) {
	if len(o.Stranded) > 0 {
		out.Heading("It would strand:")
	}
	for _, s := range o.Stranded {
		certainty := display.Yellow.Text("  [guess] ")
		if s.Confirmed {
			certainty = display.Green.Text("  [confirmed] ")
		}
		out.Line(certainty, display.Plain.Text("%s: %s", display.Names(s.Objects, shownNames), s.Reason))
	}
	switch o.Outcome {
	case Refused:
		out.Heading("The delete would be refused:")
	case Hangs:
		out.Heading("The deletion will hang:")
	default:
		return
	}
	why.PrintFindings(out, o.Findings)
	why.PrintFixes(out, o.Fixes)
}
