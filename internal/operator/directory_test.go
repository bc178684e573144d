package operator

import (
	"testing"

	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"belay.dev/belay/policy/graph"
)

func TestAnOperatorThatWasInstalledSinceTheLastReviewIsFoundForItsFirstObjects(t *testing.T) {
	g := NewWithT(t)
	cohortOf := func(kind, manager string) graph.Finalized {
		return graph.Finalized{Count: 1, Sample: "main", Cohort: graph.Cohort{
			Kind: schema.GroupKind{Group: "example.com", Kind: kind}, Namespace: "shop", Finalizer: "example.com/cleanup", FieldManager: manager,
		}}
	}
	queues, ledgers := cohortOf("Queue", "broker"), cohortOf("Ledger", "keeper")
	cluster := clusterOf(installed("ops/broker", "broker broker", "", rule("example.com", "queues", "*")))
	d := &Directory{source: cluster, turn: make(chan struct{}, 1)}
	behind := func(name string) OmegaMatcher {
		return And(HaveField("Operator.Attribution", graph.SingledOut), HaveField("Operator.Workloads", ConsistOf(HaveField("Name", name))))
	}
	g.Expect(d.attribute(t.Context(), []graph.Finalized{queues})).To(HaveExactElements(behind("broker")))

	keeper := clusterOf(installed("ops/keeper", "keeper keeper", "", rule("example.com", "ledgers", "*")))
	cluster.records = append(cluster.records, keeper.records...)
	g.Expect(d.attribute(t.Context(), []graph.Finalized{ledgers, queues})).To(HaveExactElements(behind("keeper"), behind("broker")))
}
