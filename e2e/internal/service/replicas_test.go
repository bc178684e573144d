package service_test

import (
	"fmt"
	"testing"

	. "github.com/onsi/gomega"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/e2e/internal/cluster"
	"belay.dev/belay/e2e/internal/harness"
	"belay.dev/belay/e2e/internal/service"
)

func TestMain(m *testing.M) { harness.Main(m) }

func TestEitherOfTwoReplicasStampsAndCascadesAlone(t *testing.T) {
	e := harness.Own(t, harness.Options{Belay: service.Options{Replicas: 2}})
	e.Apply(e.Ownership(harness.Widgets, harness.Secrets))
	ns := e.Namespace().Name

	for i, replica := range e.Service.Replicas {
		e.Must(replica.Stop())
		owner := cluster.Widget.New(ns, fmt.Sprint("owner-", i))
		child := harness.Marked(harness.Secret(ns, fmt.Sprint("child-", i)), e.Mark(owner))
		e.Create(owner)
		e.Eventually(func() (client.Object, error) {
			answer := child.DeepCopy()
			return answer, e.Client.Create(e.Ctx, answer, client.DryRunAll)
		}).Should(harness.BeBoundTo(owner))
		e.Create(child)
		e.Bound(owner, child)
		e.Delete(owner)
		e.Gone(child, owner)
		e.Must(replica.Start(e.Ctx))
	}

	belay, err := cluster.Connect(e.Service.Kubeconfig)
	e.Must(err)
	ungranted := harness.ConfigMap(ns, "ungranted")
	e.Create(ungranted)
	e.Expect(belay.Client.Delete(e.Ctx, ungranted)).To(MatchError(ContainSubstring(`"system:serviceaccount:belay-system:belay" cannot delete`)))
}
