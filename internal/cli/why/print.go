// Package why is the command that explains stuck deletions: it prints what package diagnose
// finds, lists and watches it, and carries its fixes out.
package why

import (
	"cmp"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/duration"

	"belay.dev/belay/internal/cli/display"
	"belay.dev/belay/internal/diagnose"
	"belay.dev/belay/internal/write/change"
)

// namesShown is how many of a cause's objects a heading names.
const namesShown = 3

// Explanation is a report, with its text for people.
type Explanation struct{ *diagnose.Report }

// Print writes the report for people.
func (e Explanation) Print(p *display.Printer) {
	switch {
	case e.Gone:
		p.Line(display.Green.Text("%s has gone.", e.Object))
	case !e.TerminatingSince.IsZero():
		p.Line(display.Bold.Text("%s has been terminating for %s", e.Object, duration.HumanDuration(max(0, e.At.Sub(e.TerminatingSince)))))
	case len(e.Findings) == 0:
		p.Linef("%s is not being deleted. `belay plan` shows what deleting it would do.", e.Object)
	default:
		p.Line(display.Bold.Text("%s %s", e.Object, e.Headline()))
	}
	PrintFindings(p, e.Findings)
	p.BlindSpots(e.BlindSpots)
	PrintFixes(p, e.Fixes)
}

// PrintFindings draws chains of findings as a tree.
func PrintFindings(p *display.Printer, findings []*diagnose.Finding) { printFindings(p, findings, "") }

// PrintFixes numbers fixes, under a heading for each risk.
func PrintFixes(p *display.Printer, fixes []diagnose.Fix) {
	for i, fix := range fixes {
		if i == 0 || fix.Risk != fixes[i-1].Risk {
			p.Heading("%s", heading(fix.Risk, i == 0))
		}
		printFix(p, strconv.Itoa(i+1)+".", fix)
	}
}

func heading(risk diagnose.Risk, first bool) string {
	switch {
	case risk == diagnose.RiskForce:
		return "Last resort"
	case risk == diagnose.RiskSafe:
		return "Safest fix"
	case first:
		return "Fix, at a cost"
	}
	return "If that can't be done"
}

func printFindings(p *display.Printer, findings []*diagnose.Finding, indent string) {
	for i, f := range findings {
		entry, below := display.Branch(indent, i == len(findings)-1)
		certainty := display.Yellow.Text("[guess] ")
		if f.Confirmed {
			certainty = display.Green.Text("[confirmed] ")
		}
		p.Line(display.Faint.Text("%s", entry), certainty, display.Plain.Text("%s", f.Summary))
		printFindings(p, f.Because, below)
	}
}

func printFix(p *display.Printer, label string, fix diagnose.Fix) {
	p.Linef("  %s %s", label, fix.Summary)
	if fix.RestsOnGuess && len(fix.Commands) > 0 {
		p.Line(display.Yellow.Text("     This rests on the guess above: check that first."))
	}
	if fix.Cost != "" {
		p.Line(display.Red.Text("     %s", fix.Cost))
	}
	printCommands(p, fix.Commands)
	if len(fix.Afterwards) > 0 {
		p.Linef("     When the deletion has finished:")
		printCommands(p, fix.Afterwards)
	}
}

func printCommands(p *display.Printer, commands []change.Command) {
	for _, command := range commands {
		p.Line(display.Cyan.Text("       %s", command))
	}
}

// Print writes the list for people.
func (l *List) Print(p *display.Printer) {
	where, age := "in the cluster", duration.HumanDuration(l.scope.OlderThan)
	if l.scope.Namespace != "" {
		where = "in namespace " + l.scope.Namespace
	}
	switch {
	case len(l.Causes) > 0:
		p.Line(display.Bold.Text("%s stuck %s, with %s",
			display.Count(len(l.Items), "object is", "objects are"), where, display.Count(len(l.Causes), "root cause", "root causes")))
		l.printCauses(p)
	case len(l.Items) > 0:
		l.printTable(p)
	case len(l.BlindSpots) > 0:
		p.Linef("Nothing that could be read %s has been terminating for over %s.", where, age)
	default:
		p.Linef("Nothing %s has been terminating for over %s.", where, age)
	}
	if len(l.Items) == 0 && l.scope.Namespace != "" {
		p.Linef("-A looks in every namespace.")
	}
	p.BlindSpots(l.BlindSpots)
}

func (l *List) printCauses(p *display.Printer) {
	for _, cause := range l.Causes {
		p.Heading("%s keeps %s", cause.Cause, display.Names(cause.Stuck, namesShown))
		PrintFindings(p, []*diagnose.Finding{cause.Finding})
		if cause.Fix != nil {
			printFix(p, "Fix:", *cause.Fix)
		}
	}
	p.Line()
	p.Linef("`belay why OBJECT` gives the whole chain and every fix. --causes=false lists each object.")
}

func (l *List) printTable(p *display.Printer) {
	rows := make([][]string, len(l.Items))
	for i, item := range l.Items {
		rows[i] = []string{item.Object.String(), duration.HumanDuration(l.at.Sub(item.TerminatingSince)), cmp.Or(strings.Join(item.Finalizers, ","), "<none>")}
	}
	p.Table([]string{"OBJECT", "TERMINATING", "FINALIZERS"}, rows)
	p.Line()
	p.Linef("`belay why OBJECT` gives the cause.")
}
