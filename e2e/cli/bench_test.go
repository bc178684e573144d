package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/e2e/internal/cluster"
	"belay.dev/belay/e2e/internal/harness"
	"belay.dev/belay/e2e/internal/plane"
	"belay.dev/belay/e2e/internal/programs"
)

// BenchmarkWhy times `belay why` on a stuck namespace against the usual ways of
// finding what is left in one. kubectl has its discovery cache warm.
func BenchmarkWhy(b *testing.B) {
	g, ctx := NewWithT(b), b.Context()
	belay, err := programs.Belay(ctx)
	g.Expect(err).NotTo(HaveOccurred())
	kubectl, err := programs.Kubectl.Find(ctx)
	g.Expect(err).NotTo(HaveOccurred())
	p, err := plane.Start(ctx, plane.Options{Measured: true})
	g.Expect(err).NotTo(HaveOccurred())
	b.Cleanup(func() { g.Expect(p.Remove()).To(Succeed()) })

	crds := make([]*apiextensionsv1.CustomResourceDefinition, 200)
	for i := range crds {
		crds[i] = cluster.CustomKind{Group: fmt.Sprintf("group%d.example.com", i/10), Kind: fmt.Sprintf("Kind%dItem", i)}.CRD()
	}
	g.Expect(p.InstallCRDs(ctx, crds...)).To(Succeed())
	shop, err := p.CreateNamespace(ctx, "shop", nil)
	g.Expect(err).NotTo(HaveOccurred())
	widget := harness.Finalized(cluster.Widget.New(shop.Name, "orders"), backup)
	g.Expect(p.Client.Create(ctx, widget)).To(Succeed())
	g.Expect(p.Client.Delete(ctx, shop)).To(Succeed())
	g.Expect(cluster.Await(ctx, func(ctx context.Context) error {
		if err := p.Client.Get(ctx, client.ObjectKeyFromObject(shop), shop); err != nil || len(shop.Status.Conditions) > 0 {
			return err
		}
		return errors.New("the namespace controller has not finished a pass")
	})).To(Succeed())
	// Its retries, and the collector's watches of the new kinds, would disturb the timing.
	p.KillControllerManager()

	env := append(os.Environ(), "KUBECONFIG="+p.Kubeconfig, "KUBECACHEDIR="+b.TempDir(), "BELAY="+belay, "KUBECTL="+kubectl)
	timed := func(script string) float64 {
		cmd := exec.CommandContext(ctx, "bash", "-ec", script)
		cmd.Env = env
		start := time.Now()
		out, err := cmd.CombinedOutput()
		g.Expect(err).NotTo(HaveOccurred(), string(out))
		g.Expect(strings.Contains(string(out), "orders")).To(BeTrue(), string(out))
		return time.Since(start).Seconds()
	}
	const kinds = `"$KUBECTL" api-resources --verbs=list --namespaced -o name`
	const oneCall = `"$KUBECTL" get "$(` + kinds + ` | paste -sd, -)" -n shop`
	timed(oneCall)
	var why, loop, single float64
	for b.Loop() {
		why += timed(`"$BELAY" why ns/shop`)
		loop += timed(`for kind in $(` + kinds + `); do "$KUBECTL" get "$kind" -n shop --ignore-not-found; done`)
		single += timed(oneCall)
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(why/float64(b.N), "why-s")
	b.ReportMetric(loop/float64(b.N), "kubectl-loop-s")
	b.ReportMetric(single/float64(b.N), "kubectl-one-call-s")
	b.ReportMetric(why/loop, "why/loop")
}
