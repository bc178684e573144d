package plan

import (
	"context"
	"slices"
	"strings"

	"belay.dev/belay/internal/cli/display"
	"belay.dev/belay/internal/cli/finalizers"
	"belay.dev/belay/internal/diagnose"
	"belay.dev/belay/internal/kube"
	"belay.dev/belay/internal/write/change"
	"belay.dev/belay/policy/graph"
	"belay.dev/belay/policy/object"
)

// A fix names at most this many objects.
const maxArguments = 30

// unfinalized finds the finalizers that nobody will remove.
func (f *Forecast) unfinalized(ctx context.Context) []*diagnose.Finding {
	type finalizerOn struct {
		object    kube.Ref
		finalizer string
	}
	lost, early := f.lostTooEarly(), map[finalizerOn]graph.Need{}
	for _, need := range lost {
		early[finalizerOn{kube.RefTo(need.Dependent.Ref), need.Finalizer}] = need
	}
	var census finalizers.Census
	for _, t := range f.Deletion.All() {
		census.Add(f.World.Detailed(ctx, t.Object))
	}

	var findings []*diagnose.Finding
	for _, g := range census.Groups() {
		waiting, c := g.Objects, f.examiner.Controller(ctx, g.Sample, g.Finalizer)
		cause := c.Finding
		if c.State != diagnose.ControllerGone && c.State != diagnose.ControllerDown {
			waiting = slices.DeleteFunc(slices.Clone(waiting), func(o kube.Ref) bool { return early[finalizerOn{o, g.Finalizer}].Dependent == nil })
			if len(waiting) == 0 {
				continue
			}
			cause = goesFirst(early[finalizerOn{waiting[0], g.Finalizer}])
		}
		waits := finding(causeFinalizer, true, waiting, "%s will wait for finalizer %s", display.Names(waiting, shownNames), g.Finalizer)
		waits.Because = []*diagnose.Finding{cause}
		findings = append(findings, waits)
	}
	if len(lost) > 0 {
		f.offerOrder(ctx)
	}
	return findings
}

// lostTooEarly lists what the objects that go need for their finalizers, and lose before those have cleared.
func (f *Forecast) lostTooEarly() (lost []graph.Need) {
	if f.ordered() {
		return f.Order.Stuck
	}
	for _, t := range f.Deletion.All() {
		if t.Finalized() {
			needs, _ := f.Deletion.Strands(t.Object)
			lost = append(lost, slices.DeleteFunc(needs, func(need graph.Need) bool { return need.Role == graph.RoleServer })...)
		}
	}
	return lost
}

// goesFirst describes a race, which a quick controller can win, so the finding is a guess.
func goesFirst(need graph.Need) *diagnose.Finding {
	lost, workload := kube.RefTo(need.On), kube.RefTo(need.Workload.Ref)
	controller := "its controller " + workload.String()
	if !need.Attribution.Certain() {
		controller = "each workload that may be its controller, such as " + workload.String() + ","
	}
	switch {
	case need.Role == graph.RoleOperator:
		return finding(causeOperatorGoes, false, []kube.Ref{lost}, "%s is deleted too, and doesn't wait for it", controller)
	case need.On.Kind == object.KindServiceAccount:
		return finding(causeAccessGoes, false, []kube.Ref{lost}, "%s runs as %s, which is deleted too", controller, lost)
	}
	return finding(causeAccessGoes, false, []kube.Ref{lost}, "%s needs %s, which is deleted too", controller, lost)
}

// offerOrder offers belay delete, if the graph says that this finishes and takes nothing more.
func (f *Forecast) offerOrder(ctx context.Context) {
	if f.request.Release != nil {
		f.offerReleaseOrder()
		return
	}
	var targets []*object.Object
	for _, target := range f.request.Targets {
		targets = append(targets, &target.Object)
	}
	fix := diagnose.Fix{Risk: diagnose.RiskSafe, Summary: "Delete the finalized objects first, and their operators and access last."}
	order, extent := f.orderOf(ctx, targets)
	if len(order.Stuck) > 0 {
		// One owner takes both those and their operator, so they need deletes of their own.
		for _, need := range order.Stuck {
			if !slices.Contains(targets, need.Dependent) {
				targets = append(targets, need.Dependent)
			}
		}
		fix.Summary += " If their owner's controller makes them again, stop that first."
		order, extent = f.orderOf(ctx, targets)
	}
	if len(order.Stuck) > 0 || extent > len(f.Deletion.All()) {
		return
	}
	if len(targets) <= maxArguments {
		args := []string{"delete"}
		for _, o := range targets {
			parts := []string{object.Resource(f.graph.Kinds, o.Kind).String(), o.Namespace, o.Name}
			args = append(args, strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), "/"))
		}
		fix.Commands = f.belay(args...)
	}
	f.fixes = append(f.fixes, fix)
}

// orderOf gives the order in which belay delete would delete some targets, and how many objects would go.
func (f *Forecast) orderOf(ctx context.Context, targets []*object.Object) (graph.Order, int) {
	deletion := f.graph.Delete("", targets...)
	// What these lack has been noted as blind spots.
	_ = deletion.Explore(ctx, f.graph)
	order, _ := deletion.Order(true)
	return order, len(deletion.All())
}

func (f *Forecast) offerReleaseOrder() {
	release := f.request.Release
	order, _ := f.Deletion.Order(false)
	if f.ordered() || len(order.Stuck) > 0 || len(release.PreDeleteHooks) > 0 {
		return
	}
	f.fixes = append(f.fixes, diagnose.Fix{
		Risk: diagnose.RiskSafe, Summary: "Delete the release's finalized objects first, and then uninstall it.",
		Commands: f.belay("delete", "--release", release.Name, "-n", release.Namespace),
	})
}

func (f *Forecast) belay(args ...string) []change.Command {
	return f.request.Options.Commands(change.RunBelay(args...))
}
