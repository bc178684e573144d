package scan

import (
	"strings"

	"belay.dev/belay/internal/cli/display"
	"belay.dev/belay/internal/cli/readymade"
	"belay.dev/belay/internal/cli/why"
	"belay.dev/belay/internal/kube"
	"belay.dev/belay/policy"
)

// Report is what a scan found.
type Report struct {
	Findings   []*Finding       `json:"findings"`
	BlindSpots []kube.BlindSpot `json:"blindSpots"`

	namespace string
	stored    policy.Input
}

// Section says how a finding matters.
type Section string

// The sections.
const (
	// WillHang is a fault that any deletion of the objects meets as things stand.
	WillHang Section = "WillHang"
	// WouldStrand is healthy now, but one ordinary deletion would leave the objects without their controller.
	WouldStrand Section = "WouldStrand"
	// LeftBehind is what an earlier deletion missed.
	LeftBehind Section = "LeftBehind"
)

var (
	sections = []Section{WillHang, WouldStrand, LeftBehind}
	headings = map[Section]string{WillHang: "Will hang", WouldStrand: "Would be stranded", LeftBehind: "Left behind"}
)

// Causes of this package's own. The others are those of packages why and leftover.
const (
	causeControllerGone   = "ControllerGone"
	causeControllerDown   = "ControllerDown"
	causeOperatorRemoval  = "OperatorRemoval"
	causeNamespaceLockout = "NamespaceLockout"
	causeUnusedDefinition = "DefinitionWithoutController"
)

// Finding is one fault, with every object that has it.
type Finding struct {
	Section Section `json:"section"`
	Cause   string  `json:"cause"`
	// Confirmed is false for a guess.
	Confirmed bool       `json:"confirmed"`
	Summary   string     `json:"summary"`
	Objects   []kube.Ref `json:"objects"`
	Evidence  []string   `json:"evidence"`
	// Fixes has the safest first.
	Fixes []why.Fix `json:"fixes"`

	// cures are the policies that would prevent it.
	cures []readymade.File
}

// evidence flattens chains of causes.
func evidence(chains ...*why.Finding) []string {
	lines := []string{}
	for _, f := range chains {
		if f != nil {
			lines = append(append(lines, f.Summary), evidence(f.Because...)...)
		}
	}
	return lines
}

// Print writes the report for people.
func (r *Report) Print(p *display.Printer) {
	preventable := 0
	for i, f := range r.Findings {
		if i > 0 {
			p.Line()
		}
		if i == 0 || f.Section != r.Findings[i-1].Section {
			p.Line(display.Bold.Text("%s", headings[f.Section]))
			p.Line()
		}
		f.print(p)
		if len(f.cures) > 0 {
			preventable++
		}
	}
	scope, seen := "in the cluster", ""
	if r.namespace != "" {
		scope = "in namespace " + r.namespace
	}
	if len(r.BlindSpots) > 0 {
		seen = " that could be read"
	}
	if len(r.Findings) == 0 {
		p.Linef("Nothing%s %s will hang or was left behind.", seen, scope)
	} else {
		p.Heading("%s %s. Nothing was changed.", display.Count(len(r.Findings), "finding", "findings"), scope)
	}
	if preventable > 0 {
		p.Linef("--suggest prints policies that would prevent %d of them.", preventable)
	}
	if r.namespace != "" {
		p.Linef("-A looks in every namespace, and at cluster-scoped objects.")
	}
	p.BlindSpots(r.BlindSpots)
}

func (f *Finding) print(p *display.Printer) {
	certainty := display.Yellow.Text("[guess] ")
	if f.Confirmed {
		certainty = display.Green.Text("[confirmed] ")
	}
	p.Line(certainty, display.Plain.Text("%s", f.Summary))
	if len(f.Objects) > 0 {
		p.Linef("  Objects:  %s", display.Names(f.Objects, 5))
	}
	label := "Evidence:"
	for _, line := range f.Evidence {
		p.Linef("  %s %s", label, line)
		label = strings.Repeat(" ", len(label))
	}
	for i, fix := range f.Fixes {
		label := "Fix:"
		if i > 0 {
			label = "Or:"
		}
		p.Linef("  %-9s %s", label, fix.Summary)
		if fix.Cost != "" {
			p.Line(display.Red.Text("            %s", fix.Cost))
		}
		for _, command := range fix.Commands {
			p.Line(display.Cyan.Text("              %s", command))
		}
		if len(fix.Afterwards) > 0 {
			p.Linef("            To undo it:")
		}
		for _, command := range fix.Afterwards {
			p.Line(display.Cyan.Text("              %s", command))
		}
	}
}
