package cli

import (
	"context"
	"fmt"

	. "github.com/onsi/gomega"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/e2e/internal/cluster"
	"belay.dev/belay/e2e/internal/harness"
)

// This needs a cluster in which nothing else is stuck.
func fixCleansUpAWholeCluster(e *harness.Env) {
	shop, blog, home := e.Namespace().Name, e.Namespace().Name, e.Namespace().Name
	// One operator is scaled to zero, and keeps objects in two namespaces.
	stopped, account := e.Account(home, "", cluster.Rule("example.com", "widgets", "get", "update", "patch"))
	workload := deployment(home, "stock-operator", account.Name, 0)
	e.Create(workload)
	widgets := []client.Object{stuckWidget(e, shop, "orders", "stock-operator"), stuckWidget(e, blog, "posts", "stock-operator")}
	for _, widget := range widgets {
		finalized, scaled := widget.DeepCopyObject().(client.Object), workload.DeepCopy()
		everySecond(e, func(ctx context.Context) error {
			if err := e.Client.Get(ctx, client.ObjectKeyFromObject(scaled), scaled); err != nil || *scaled.Spec.Replicas == 0 {
				return fmt.Errorf("not running: %w", err)
			}
			return stopped.RemoveFinalizer(ctx, finalized, backup)
		})
	}
	// Another has gone, and left a cluster-scoped object stuck and a live one beside it.
	const release = "licences.test/release"
	licence, live := harness.Finalized(cluster.Gadget.New("", e.Name("old")), release), harness.Finalized(cluster.Gadget.New("", e.Name("live")), release)
	for _, obj := range []client.Object{licence, live} {
		e.Must(e.Client.Create(e.Ctx, obj, client.FieldOwner("vanished")))
	}
	stuck := append(widgets, licence)
	for _, obj := range stuck {
		e.Delete(obj)
	}
	all := []string{"-A", "--older-than=0s"}
	e.Expect(rootCauses(e, all...)).To(ConsistOf(
		And(HaveField("Cause", "ScaledToZero"), HaveField("Stuck", HaveLen(2))), And(HaveField("Cause", "OperatorGone"), HaveField("Stuck", HaveLen(1)))))

	printed := fixed(e, "y\ny\n", append(all, "--force")...)
	goneNow(e, stuck...)
	e.Expect(printed).To(MatchRegexp(`(?s)kubectl scale deployment/stock-operator.*Remove finalizer ` + release))
	e.Expect(printed).NotTo(ContainSubstring("Remove finalizer " + backup))
	e.Expect(e.Live(live)()).To(And(harness.HaveFinalizer(release), Not(harness.BeTerminating())))
	e.Expect(rootCauses(e, all...)).To(BeEmpty())
	e.Delete(workload)
}

type rootCause struct {
	Cause string
	Stuck []ref
	Fix   *fix
}

func rootCauses(e *harness.Env, args ...string) []rootCause {
	e.T.Helper()
	return report[struct{ Causes []rootCause }](e, append([]string{"why"}, args...)...).Causes
}

func fixLeavesAControllerOutsideTheClusterItsWork(e *harness.Env) {
	kind := cluster.CustomKind{Group: "balancers.test", Kind: "Balancer"}
	e.Install(kind)
	named := metav1.ObjectMeta{Name: e.Name("balancers")}
	e.Create(
		&rbacv1.ClusterRole{ObjectMeta: named, Rules: []rbacv1.PolicyRule{cluster.Rule(kind.Group, kind.Resource(), "get", "update", "patch")}},
		&rbacv1.ClusterRoleBinding{
			ObjectMeta: named, RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: named.Name},
			Subjects: []rbacv1.Subject{{Kind: rbacv1.UserKind, Name: "cloud:balancer-controller"}},
		})
	balancer := harness.Finalized(kind.New(e.Namespace().Name, "web"), "balancers.test/release")
	e.Must(e.Client.Create(e.Ctx, balancer, client.FieldOwner("balancer-controller")))
	e.Delete(balancer)
	target := e.Mark(balancer)
	explained(e, "Finalizer > OperatorOutside?", target)

	unforced := belay(e, "why", target, "--fix", "--yes", "--force")
	e.Expect(unforced.code).To(Equal(1))
	e.Expect(unforced.stdout).To(ContainSubstring("Read the log of the controller that acts as"))
	e.Expect(e.Live(balancer)()).To(harness.HaveFinalizer("balancers.test/release"))
}
