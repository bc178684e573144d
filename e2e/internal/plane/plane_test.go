package plane_test

import (
	"testing"

	. "github.com/onsi/gomega"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"belay.dev/belay/e2e/internal/cluster"
	"belay.dev/belay/e2e/internal/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

func TestPlaneKeepsItsDataAndRBACOverAnAPIServerRestart(t *testing.T) {
	e := harness.Own(t, harness.Options{NoBelay: true})
	ns := e.Namespace().Name
	tenant, _ := e.Account(ns, ns, cluster.Rule("", "configmaps", "create"))
	before := cluster.Widget.New(ns, "before")
	e.Create(before)

	e.Plane.KillAPIServer()
	e.Expect(e.Client.Create(e.Ctx, harness.Secret(ns, "meanwhile"))).NotTo(Succeed())
	e.Must(e.Plane.StartAPIServer(e.Ctx))

	e.Refresh(before)
	e.Expect(tenant.Client.Create(e.Ctx, harness.ConfigMap(ns, "allowed"))).To(Succeed())
	e.Expect(tenant.Client.Create(e.Ctx, harness.Secret(ns, "refused"))).To(MatchError(apierrors.IsForbidden, "IsForbidden"))
}
