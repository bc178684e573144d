package plan

import (
	"context"
	"fmt"
	"slices"

	"belay.dev/belay/internal/diagnose"
	"belay.dev/belay/internal/kube"
	"belay.dev/belay/internal/write/change"
	"belay.dev/belay/policy/graph"
	"belay.dev/belay/policy/object"
)

// findStranded finds the objects that stay, and lose their operator or their server.
// Each search reads the whole cluster, so it is made only if something goes that could be one.
func (f *Forecast) findStranded(ctx context.Context) {
	takes := func(test func(*graph.Taken) bool) bool { return slices.ContainsFunc(f.Deletion.All(), test) }
	takesWorkload := takes(func(t *graph.Taken) bool { return graph.IsWorkload(t.Kind) })
	var candidates []*object.Object
	if takesWorkload || takes(func(t *graph.Taken) bool { return object.GrantsAccess(t.Kind) }) {
		candidates = slices.DeleteFunc(f.World.Everything(ctx), func(o *object.Object) bool {
			return !o.Finalized() || slices.Contains(graph.RegistrationKinds, o.Kind)
		})
	}
	if takesWorkload || takes(func(t *graph.Taken) bool { return t.Kind == object.KindService }) {
		for _, kind := range graph.RegistrationKinds {
			registrations, _ := f.graph.World.List(kind, "")
			candidates = append(candidates, registrations...)
		}
	}

	for _, o := range candidates {
		if t, _ := f.Deletion.Named(o.Ref); t != nil {
			continue
		}
		lost, _ := f.Deletion.Strands(o)
		if len(lost) > 0 && o.Terminating() && f.ordered() {
			// It can be waited for. It may be what is left of an earlier run.
			f.Deletion.Add("", o)
			t, _ := f.Deletion.Named(o.Ref)
			f.Outside[t] = true
			continue
		}
		for _, need := range lost {
			f.strand(need)
		}
	}
	if len(f.Outside) > 0 {
		f.explore(ctx)
	}
}

// strand joins entries that differ only in their objects.
func (f *Forecast) strand(need graph.Need) {
	dependent, lost := kube.RefTo(need.Dependent.Ref), kube.RefTo(need.On)
	effect := "nothing will remove finalizer " + need.Finalizer
	switch {
	case need.Role == graph.RoleSupport:
		effect = fmt.Sprintf("%s may be unable to remove finalizer %s", kube.RefTo(need.Workload.Ref), need.Finalizer)
	case need.Role != graph.RoleServer:
	case need.Dependent.Kind == object.KindDefinition:
		effect = "its objects can't be converted between versions"
	case need.Dependent.Kind == graph.KindAPIService:
		effect = "no namespace can finish its deletion"
		f.noteAPIServerGoes(need)
	default:
		effect = "every request that it matches fails"
	}
	reason := fmt.Sprintf("without %s, %s", lost, effect)
	if i := slices.IndexFunc(f.Stranded, func(known Stranded) bool { return known.Reason == reason }); i >= 0 {
		f.Stranded[i].Objects = append(f.Stranded[i].Objects, dependent)
		return
	}
	confirmed := need.Role == graph.RoleServer || need.Attribution == graph.Observed || need.Attribution == graph.Corrected
	f.Stranded = append(f.Stranded, Stranded{Objects: []kube.Ref{dependent}, Loses: lost, Confirmed: confirmed, Reason: reason})
}

// noteAPIServerGoes adds a finding if an APIService loses its server with a namespace, which makes this very deletion hang.
func (f *Forecast) noteAPIServerGoes(need graph.Need) {
	namespace, _ := f.Deletion.Named(object.NamespaceRef(need.On.Namespace))
	if namespace == nil {
		return
	}
	api := kube.RefTo(need.Dependent.Ref)
	f.Findings = append(f.Findings, finding(causeAPIServiceGoes, true, []kube.Ref{api},
		"%s is served from inside %s, whose deletion needs every API to answer", api, kube.RefTo(namespace.Ref)))
	f.fixes = append(f.fixes, diagnose.Fix{
		Risk: diagnose.RiskTradeoff, Summary: "Remove " + api.String() + " first.", Cost: "Nobody can use that API any more.",
		Commands: f.examiner.Commands(change.RunKubectl("delete", "apiservice/"+api.Name)),
	})
}
