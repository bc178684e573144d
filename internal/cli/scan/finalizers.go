package scan

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"belay.dev/belay/internal/cli/display"
	"belay.dev/belay/internal/cli/finalizers"
	"belay.dev/belay/internal/diagnose"
	"belay.dev/belay/internal/kube"
	"belay.dev/belay/policy/object"
)

// finalizers finds the finalizers that nobody will remove, and the operators whose removal would make it so.
func (s *scanner) finalizers(ctx context.Context, groups []*finalizers.Group) []*Finding {
	var (
		findings  []*Finding
		operators []*operator
		alike     = map[string]*Finding{}
		members   = map[*Finding][]*finalizers.Group{}
		running   = map[kube.Ref]*operator{}
	)
	for _, g := range groups {
		switch c := s.examiner.Controller(ctx, g.Sample, g.Finalizer); {
		case c.State == diagnose.ControllerGone || c.State == diagnose.ControllerDown:
			// The same fault in many namespaces is one finding.
			key := fmt.Sprintf("%q %q %q", g.Sample.Kind.Resource(), g.Finalizer, evidence(c.Finding))
			if alike[key] == nil {
				alike[key] = unattended(c)
				findings = append(findings, alike[key])
			}
			members[alike[key]] = append(members[alike[key]], g)
		// Uninstalling Belay takes its own finalizers off.
		case c.State == diagnose.ControllerRunning && c.Workload != kube.Ref{} && object.ClassOf(g.Finalizer) == object.ByOperator:
			if running[c.Workload] == nil {
				running[c.Workload] = &operator{Controller: c}
				operators = append(operators, running[c.Workload])
			}
			running[c.Workload].add(g, c.LocalAccess)
		}
	}
	for _, f := range findings {
		complete(f, members[f])
	}
	for _, op := range operators {
		findings = append(findings, s.removal(ctx, op), s.lockout(ctx, op))
	}
	return slices.DeleteFunc(findings, func(f *Finding) bool { return f == nil })
}

func unattended(c diagnose.Controller) *Finding {
	f := &Finding{Section: WillHang, Cause: causeControllerGone, Confirmed: c.Finding.Confirmed, Evidence: evidence(c.Finding), Fixes: diagnose.Fixes([]*diagnose.Finding{c.Finding})}
	if c.State == diagnose.ControllerDown {
		f.Cause = causeControllerDown
	}
	return f
}

// complete adds what depends on all of a finding's objects.
func complete(f *Finding, groups []*finalizers.Group) {
	f.Objects = objectsOf(groups)
	finalizer, state := groups[0].Finalizer, "has gone"
	if f.Cause == causeControllerDown {
		state = "can't remove it"
	}
	f.Summary = fmt.Sprintf("%s finalizer %s, whose controller %s", display.Count(len(f.Objects), "object has", "objects have"), finalizer, state)
	if f.Cause == causeControllerGone {
		// Force is never offered for a live object. If the guess is wrong, all that its controller has made for it would leak.
		f.Fixes = append(f.Fixes, diagnose.Fix{Risk: diagnose.RiskSafe, Summary: "Once one of them is being deleted, `belay why` gives the last resort."})
	}
}

// objectsOf names each object once, though it may be in a group for each of its finalizers.
func objectsOf(groups []*finalizers.Group) []kube.Ref {
	var objects []kube.Ref
	for _, g := range groups {
		objects = append(objects, g.Objects...)
	}
	slices.SortFunc(objects, kube.Ref.Compare)
	return slices.Compact(objects)
}

func finalizersOf(groups []*finalizers.Group) []string {
	var names []string
	for _, g := range groups {
		names = append(names, g.Finalizer)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func carried(groups []*finalizers.Group) string {
	return "they carry " + strings.Join(finalizersOf(groups), ", ")
}
