package main

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
	"text/tabwriter"
)

// series has one value for each run, or for each request of a run.
type series []float64

func (s *series) add(value float64) { *s = append(*s, value) }

func (s series) median() float64 {
	sorted := slices.Sorted(slices.Values(s))
	return (sorted[(len(s)-1)/2] + sorted[len(s)/2]) / 2
}

func (s series) p99() float64 {
	return slices.Sorted(slices.Values(s))[int(math.Ceil(0.99*float64(len(s))))-1]
}

// latencies has the percentiles of each run, in milliseconds.
type latencies struct{ p50, p99 series }

func (l *latencies) add(requests series) {
	l.p50.add(requests.median())
	l.p99.add(requests.p99())
}

// target is what a figure should be. Its zero value asks nothing.
type target struct {
	text string
	met  func(float64) bool
}

func atMost(limit float64) target {
	return target{fmt.Sprintf("at most %g", limit), func(v float64) bool { return v <= limit }}
}

func atLeast(limit float64) target {
	return target{fmt.Sprintf("at least %g", limit), func(v float64) bool { return v >= limit }}
}

func under(limit float64) target {
	return target{fmt.Sprintf("under %g", limit), func(v float64) bool { return v < limit }}
}

func (t target) judge(value float64) string {
	switch {
	case t.met == nil:
		return ""
	case t.met(value):
		return t.text + ": met"
	}
	return t.text + ": MISSED"
}

// report gathers a measure's lines. A figure with no runs is left out.
type report struct{ lines []string }

func (r *report) figure(name string, s series, unit string, t target) {
	if len(s) > 0 {
		r.lines = append(r.lines, fmt.Sprintf("  %s\t%s %s\t%s to %s (%d)\t%s",
			name, digits(s.median()), unit, digits(slices.Min(s)), digits(slices.Max(s)), len(s), t.judge(s.median())))
	}
}

func (r *report) latency(name string, l latencies) {
	r.figure(name+", p50", l.p50, "ms", target{})
	r.figure(name+", p99", l.p99, "ms", target{})
}

func (r *report) ratio(name string, subject, baseline series, t target) {
	if len(subject) > 0 && len(baseline) > 0 {
		ratio := subject.median() / baseline.median()
		r.lines = append(r.lines, fmt.Sprintf("  %s\t%.2f ×\t\t%s", name, ratio, t.judge(ratio)))
	}
}

func (r *report) print(title string) {
	var out strings.Builder
	table := tabwriter.NewWriter(&out, 0, 0, 3, ' ', 0)
	_, _ = fmt.Fprintln(table, cmp.Or(strings.Join(r.lines, "\n"), "  no figures"))
	_ = table.Flush()
	fmt.Printf("\n%s\n%s", title, out.String())
}

func digits(value float64) string {
	if math.Abs(value) >= 100 {
		return fmt.Sprintf("%.0f", value)
	}
	return fmt.Sprintf("%.3g", value)
}
