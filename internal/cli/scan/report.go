package scan

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"belay.dev/belay/internal/cli/display"
	"belay.dev/belay/internal/cli/readymade"
	"belay.dev/belay/internal/diagnose"
	"belay.dev/belay/internal/kube"
	"belay.dev/belay/policy"
)

// Report is what a scan found.
type Report struct {
	Findings   []*Finding       `json:"findings"`
	BlindSpots []kube.BlindSpot `json:"blindSpots"`
	// Ignored has what --ignore left out, and UnusedIgnores its entries that matched nothing.
	Ignored       []Ignored         `json:"ignored,omitempty"`
	UnusedIgnores []UnusedException `json:"unusedIgnores,omitempty"`

	namespace string
	// namespaceGone says that the scan covered what the namespace left behind outside it.
	namespaceGone bool
	// policiesUnknown says that stored could not be read.
	policiesUnknown bool
	stored          policy.Input
}

// Ignored is an object whose finding the user accepts.
type Ignored struct {
	Cause  string   `json:"cause"`
	Object kube.Ref `json:"object"`
}

// Has says whether there is a finding in one of the sections.
func (r *Report) Has(sections Sections) bool {
	return slices.ContainsFunc(r.Findings, func(f *Finding) bool { return slices.Contains(sections, f.Section) })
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

// Sections is the value of a flag that names sections, between commas.
type Sections []Section

func (s *Sections) String() string { return strings.Trim(fmt.Sprint([]Section(*s)), "[]") }

// Type names the value in the flag's help.
func (*Sections) Type() string { return "sections" }

// Set takes WillHang, or will-hang.
func (s *Sections) Set(value string) error {
	for name := range strings.SplitSeq(value, ",") {
		name = strings.ReplaceAll(strings.TrimSpace(name), "-", "")
		i := slices.IndexFunc(sections, func(section Section) bool { return strings.EqualFold(string(section), name) })
		if i < 0 {
			return errors.New("use WillHang, WouldStrand or LeftBehind")
		}
		*s = append(*s, sections[i])
	}
	return nil
}

// Causes of this package's own. The others are those of packages why and leftover.
const (
	causeControllerGone      = "ControllerGone"
	causeControllerDown      = "ControllerDown"
	causeOperatorRemoval     = "OperatorRemoval"
	causeNamespaceLockout    = "NamespaceLockout"
	causeUninstallUnfinished = "UninstallUnfinished"
	causeUnusedDefinition    = "DefinitionWithoutController"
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
	Fixes []diagnose.Fix `json:"fixes"`

	// guardrails says that they would prevent it, and cures are the other policies that would.
	guardrails bool
	cures      []readymade.File
}

func (f *Finding) preventable() bool { return f.guardrails || len(f.cures) > 0 }

// evidence flattens chains of causes.
func evidence(chains ...*diagnose.Finding) []string {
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
		if f.preventable() {
			preventable++
		}
	}
	scope, partial := "in the cluster", ""
	if r.namespace != "" {
		scope = "in namespace " + r.namespace
	}
	if r.namespaceGone {
		scope = "of namespace " + r.namespace + ", which doesn't exist,"
	}
	if len(r.BlindSpots) > 0 {
		partial = " that could be read"
	}
	seen := partial
	if len(r.Ignored) > 0 {
		seen = " else" + seen
	}
	if len(r.Findings) == 0 {
		p.Linef("Nothing%s %s will hang or was left behind.", seen, scope)
	} else {
		p.Heading("%s %s. Nothing was changed.", display.Count(len(r.Findings), "finding", "findings"), strings.TrimSuffix(scope, ","))
	}
	if len(r.Ignored) > 0 {
		p.Linef("--ignore left out %s.", display.Count(len(r.Ignored), "object", "objects"))
	}
	for _, unused := range r.UnusedIgnores {
		p.Line(display.Yellow.Text("%s: this entry matches nothing%s: %s", unused.Place, partial, strings.TrimSpace(unused.Cause+" "+unused.Object)))
	}
	if preventable > 0 {
		p.Linef("--suggest says what would prevent %d of them.", preventable)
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
	p.Line(certainty, display.Plain.Text("%s", f.Summary), display.Faint.Text(" (%s)", f.Cause))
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
