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

// interval is the sign test's 90% confidence interval for the median. With fewer than five values it is their range, and less sure.
func (s series) interval() (low, high float64) {
	sorted, n := slices.Sorted(slices.Values(s)), len(s)
	// Each value lies below the median with a chance of one half. Tail is the chance that at most cut of them do.
	cut, exactly := 0, math.Pow(0.5, float64(n))
	for tail := exactly; ; cut++ {
		exactly *= float64(n-cut) / float64(cut+1)
		if tail += exactly; tail > 0.05 {
			return sorted[cut], sorted[n-1-cut]
		}
	}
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

// judge gives a verdict only if both ends of an interval agree.
func (t target) judge(low, high float64) string {
	switch {
	case t.met == nil:
		return ""
	case t.met(low) != t.met(high):
		return t.text + ": undecided"
	case t.met(low):
		return t.text + ": met"
	}
	return t.text + ": MISSED"
}

// report gathers a measure's lines. A figure with no runs is left out.
type report struct{ lines []string }

func (r *report) figure(name string, s series, unit string, t target) {
	if len(s) > 0 {
		low, high := s.interval()
		r.lines = append(r.lines, fmt.Sprintf("  %s\t%s %s\t%s to %s (%d)\t%s",
			name, digits(s.median()), unit, digits(low), digits(high), len(s), t.judge(low, high)))
	}
}

func (r *report) latency(name string, l latencies) {
	r.figure(name+", p50", l.p50, "ms", target{})
	r.figure(name+", p99", l.p99, "ms", target{})
}

// ratio divides each run of the subject by the baseline's run beside it, so that a drift in the machine's speed cancels out.
func (r *report) ratio(name string, subject, baseline series, t target) {
	var ratios series
	for i := range min(len(subject), len(baseline)) {
		ratios.add(subject[i] / baseline[i])
	}
	if len(ratios) > 0 {
		low, high := ratios.interval()
		r.lines = append(r.lines, fmt.Sprintf("  %s\t%.2f ×\t%.2f to %.2f (%d pairs)\t%s", name, ratios.median(), low, high, len(ratios), t.judge(low, high)))
	}
}

// difference subtracts from each run of the subject the baseline's run beside it.
func (r *report) difference(name string, subject, baseline series, unit string, t target) {
	var differences series
	for i := range min(len(subject), len(baseline)) {
		differences.add(subject[i] - baseline[i])
	}
	r.figure(name, differences, unit, t)
}

// cost reports all that one way of doing some work took.
func (r *report) cost(name string, c cost) {
	r.figure(name, c.time, "s", target{})
	r.figure("  Belay's CPU", c.belay, "s", target{})
	r.figure("  the API server's CPU", c.apiServer, "s", target{})
	r.figure("  requests", c.requests, "", target{})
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
