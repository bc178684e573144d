package why

import (
	"context"

	"belay.dev/belay/internal/cli/display"
	"belay.dev/belay/internal/diagnose"
	"belay.dev/belay/internal/kube"
)

// Recoverable explains an object whose data a RecoveryPolicy keeps.
type Recoverable struct{ *diagnose.Report }

// WithKeptDisks adds an object's kept disks to its report, which is nil if the object has gone. It returns nil if there are none.
func WithKeptDisks(ctx context.Context, c *kube.Reader, ref kube.Ref, report *diagnose.Report, options diagnose.Options) *Recoverable {
	if report != nil && report.Pending() {
		return nil
	}
	findings := diagnose.ExplainKeptDisks(ctx, c, ref, report != nil, options)
	if len(findings) == 0 {
		return nil
	}
	if report == nil {
		report = Gone(ref).Report
	}
	report.Findings = append(findings, report.Findings...)
	report.Fixes, report.BlindSpots = diagnose.Fixes(report.Findings), c.BlindSpots()
	return &Recoverable{report}
}

// Print writes the report for people.
func (r *Recoverable) Print(p *display.Printer) {
	switch {
	case r.Gone:
		p.Line(display.Bold.Text("%s has gone, but its data can come back", r.Object))
	case r.Object.Kind == "PersistentVolume":
		p.Line(display.Bold.Text("%s is kept after its claim has gone", r.Object))
	default:
		p.Line(display.Bold.Text("%s was made again without its data, which can come back", r.Object))
	}
	PrintFindings(p, r.Findings)
	p.BlindSpots(r.BlindSpots)
	PrintFixes(p, r.Fixes)
}
