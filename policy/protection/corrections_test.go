package protection

import (
	"testing"

	. "github.com/onsi/gomega"

	"belay.dev/belay/policy/graph"
	gt "belay.dev/belay/policy/graph/graphtest"
	"belay.dev/belay/policy/object"
)

func TestACorrectionSettlesOrAddsToWhatIsHeldButRulesNothingOut(t *testing.T) {
	w := world{gt.New()}
	named, other := w.Add(object.KindDeployment, "a/named"), w.Add(object.KindDeployment, "b/other")
	local := w.Add(object.KindDeployment, "b/named")
	of := func(attribution graph.Attribution, workloads ...*object.Object) graph.Operator {
		return graph.Operator{Attribution: attribution, Workloads: workloads}
	}
	correcting := func(correction string) string {
		return "operators: {corrections: [{finalizer: example.com/*, " + correction + "}]}"
	}
	naming := correcting("workload: {namespace: a, name: named}")
	for name, c := range map[string]struct {
		spec          string
		learned, want graph.Operator
	}{
		"one of the suspects":      {naming, of(graph.Candidates, other, named), of(graph.Corrected, named)},
		"a copy beside the object": {naming, of(graph.Candidates, named, local), of(graph.Corrected, local)},
		"no suspect":               {naming, of(graph.Gone), of(graph.Corrected, named)},
		"another suspect":          {naming, of(graph.Observed, other), of(graph.Candidates, named, other)},
		"a workload that has gone": {correcting("workload: {namespace: a, name: renamed}"), of(graph.Observed, other), of(graph.Observed, other)},
		"ignored":                  {correcting("ignore: true"), of(graph.Observed, other), of(graph.Observed, other)},
		"another kind":             {correcting("kinds: [{kind: Secret}], workload: {namespace: a, name: named}"), of(graph.Gone), of(graph.Gone)},
		"in Audit mode":            {"mode: Audit, " + naming, of(graph.Gone), of(graph.Gone)},
	} {
		t.Run(name, func(t *testing.T) {
			const finalizer = "example.com/cleanup"
			w.Finalizers[finalizer] = c.learned
			set := w.protect(t, "{"+c.spec+"}")
			NewWithT(t).Expect(set.Correct(w.World, w.Get).Behind(other, finalizer)).To(Equal(c.want))
		})
	}
}
