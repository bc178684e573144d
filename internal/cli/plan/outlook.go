package plan

import (
	"context"
	"fmt"
	"slices"

	"belay.dev/belay/internal/cli/display"
	"belay.dev/belay/internal/cli/why"
	"belay.dev/belay/internal/diagnose"
	"belay.dev/belay/internal/kube"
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
	Findings []*diagnose.Finding `json:"findings,omitempty"`
	Fixes    []diagnose.Fix      `json:"fixes,omitempty"`
	Stranded []Stranded          `json:"stranded,omitempty"`
}

// Stranded is objects that stay, and lose something that they need.
type Stranded struct {
	Objects []kube.Ref `json:"objects"`
	// Loses is what goes: a workload, part of its support, or a Service.
	Loses     kube.Ref `json:"loses"`
	Confirmed bool     `json:"confirmed"`
	Reason    string   `json:"reason"`
}

// assess works the outcome out.
func (f *Forecast) assess(ctx context.Context) {
	refusals := f.refusals(ctx)
	f.Findings = slices.Concat(refusals, f.deadServers(ctx, len(refusals) > 0), f.unfinalized(ctx), f.volumesInUse(ctx), f.Findings)
	for _, cycle := range f.Order.Cycles {
		var members []kube.Ref
		for _, t := range cycle {
			members = append(members, kube.RefTo(t.Ref))
		}
		f.note("%s need each other, so none waits for the others", display.Names(members, shownNames))
	}
	if release := f.request.Release; release != nil && len(release.PreDeleteHooks) > 0 {
		f.note("Helm first runs the pre-delete hook %s, whose work can't be foreseen", display.Names(release.PreDeleteHooks, shownNames))
	}
	switch {
	case len(refusals) > 0:
		f.Outcome = Refused
	case len(f.Findings) > 0:
		f.Outcome = Hangs
	default:
		f.Outcome = Finishes
	}
	f.Fixes = append(diagnose.Fixes(f.Findings), f.fixes...)
}

const shownNames = 3

func finding(cause diagnose.Cause, confirmed bool, objects []kube.Ref, format string, args ...any) *diagnose.Finding {
	return &diagnose.Finding{Cause: cause, Confirmed: confirmed, Objects: objects, Summary: fmt.Sprintf(format, args...)}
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
