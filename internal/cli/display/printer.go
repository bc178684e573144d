// Package display writes reports for people and for programs. All text passes
// through safetext here, so that no report has to remember to.
package display

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"golang.org/x/term"
	"k8s.io/apimachinery/pkg/util/duration"
	"sigs.k8s.io/yaml"

	"belay.dev/belay/internal/cli/safetext"
	"belay.dev/belay/internal/kube"
)

// Style is an SGR parameter of a terminal.
type Style string

// The styles.
const (
	Plain  Style = ""
	Bold   Style = "1"
	Faint  Style = "2"
	Red    Style = "31"
	Green  Style = "32"
	Yellow Style = "33"
	Cyan   Style = "36"
)

// Span is text in one style.
type Span struct {
	Style Style
	Text  string
}

// Text formats a span.
func (s Style) Text(format string, args ...any) Span { return Span{s, fmt.Sprintf(format, args...)} }

// Printer writes lines, in colour only on a terminal.
type Printer struct {
	out    io.Writer
	colour bool
	err    error
}

// NewPrinter honours NO_COLOR.
func NewPrinter(out io.Writer) *Printer {
	return &Printer{out: out, colour: IsTerminal(out) && os.Getenv("NO_COLOR") == ""}
}

// IsTerminal says whether out understands escape sequences.
func IsTerminal(out io.Writer) bool {
	file, ok := out.(*os.File)
	return ok && term.IsTerminal(int(file.Fd())) && os.Getenv("TERM") != "dumb"
}

// Err is the first error in writing.
func (p *Printer) Err() error { return p.err }

// Line writes the spans as one line.
func (p *Printer) Line(spans ...Span) {
	var b strings.Builder
	for _, span := range spans {
		text := safetext.Line(span.Text)
		if p.colour && span.Style != Plain {
			text = "\x1b[" + string(span.Style) + "m" + text + "\x1b[0m"
		}
		b.WriteString(text)
	}
	if p.err == nil {
		_, p.err = fmt.Fprintln(p.out, strings.TrimRight(b.String(), " "))
	}
}

// Linef writes one plain line.
func (p *Printer) Linef(format string, args ...any) { p.Line(Plain.Text(format, args...)) }

// Heading starts a section.
func (p *Printer) Heading(format string, args ...any) {
	p.Line()
	p.Line(Bold.Text(format, args...))
}

// Table writes rows in columns under a header, as kubectl does.
func (p *Printer) Table(header []string, rows [][]string) {
	rows = append([][]string{header}, rows...)
	width := func(cell string) int { return utf8.RuneCountInString(safetext.Line(cell)) }
	widths := make([]int, len(header))
	for _, row := range rows {
		for i, cell := range row {
			widths[i] = max(widths[i], width(cell))
		}
	}
	for _, row := range rows {
		var b strings.Builder
		for i, cell := range row {
			b.WriteString(cell + strings.Repeat(" ", widths[i]-width(cell)+3))
		}
		p.Line(Span{Text: b.String()})
	}
}

// Branch returns the drawing before a tree's entry, and before that entry's own entries.
func Branch(indent string, last bool) (entry, below string) {
	if last {
		return indent + "└─ ", indent + "   "
	}
	return indent + "├─ ", indent + "│  "
}

// BlindSpots writes the section that makes an answer a partial one.
func (p *Printer) BlindSpots(spots []kube.BlindSpot) {
	if len(spots) == 0 {
		return
	}
	p.Line()
	p.Line(Yellow.Text("This answer is partial. Blind spots:"))
	p.Spots(spots)
}

// Spots lists blind spots. Those of a common reason are one line, which names the first few.
func (p *Printer) Spots(spots []kube.BlindSpot) {
	const shown = 5
	labels := map[string]string{kube.ReasonForbidden: "forbidden to you", kube.ReasonNotInFiles: kube.ReasonNotInFiles}
	grouped := map[string][]string{}
	for _, spot := range spots {
		if labels[spot.Reason] == "" {
			p.Linef("  %s: %s", spot.What, spot.Reason)
		} else {
			grouped[spot.Reason] = append(grouped[spot.Reason], spot.What)
		}
	}
	for _, reason := range slices.Sorted(maps.Keys(grouped)) {
		names := grouped[reason]
		if len(names) <= shown {
			p.Linef("  %s: %s", labels[reason], strings.Join(names, ", "))
			continue
		}
		p.Linef("  %s: %s,", labels[reason], strings.Join(names[:shown], ", "))
		p.Linef("    and %d more, which -o json lists", len(names)-shown)
	}
}

// Age is the time since t, as kubectl writes it.
func Age(t time.Time) string { return duration.HumanDuration(max(0, time.Since(t))) }

// Count is n with its noun, such as "1 object" and "2 objects".
func Count(n int, one, many string) string {
	if n == 1 {
		return "1 " + one
	}
	return fmt.Sprintf("%d %s", n, many)
}

// JSON writes a report for programs.
func JSON[T any](out io.Writer, report T) error {
	var b bytes.Buffer
	encoder := json.NewEncoder(&b)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(report); err != nil {
		return err
	}
	_, err := out.Write(safetext.JSON(b.Bytes()))
	return err
}

// YAML writes the same report as JSON does.
func YAML[T any](out io.Writer, report T) error {
	document, err := json.Marshal(report)
	if err != nil {
		return err
	}
	// The converter parses JSON as YAML, which forbids the raw controls that JSON
	// allows, and knows no surrogate pairs.
	document = yamlControls.ReplaceAllFunc(document, safetext.JSON)
	if document, err = yaml.JSONToYAML(document); err != nil {
		return err
	}
	_, err = out.Write(document)
	return err
}

var yamlControls = regexp.MustCompile(`[\x7f-\x{9f}\x{feff}]`)
