package cases

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/e2e/internal/cluster"
	"belay.dev/belay/e2e/internal/harness"
	"belay.dev/belay/e2e/internal/proxy"
	"belay.dev/belay/policy/v1alpha1"
)

func TestANamespaceGoesThoughItsUpdatesAreRefused(t *testing.T) {
	t.Parallel()
	for name, refuse := range map[string]func(*harness.Env, client.Object){
		"by a rule":         func(e *harness.Env, ns client.Object) { e.Refuse("namespaces", ns) },
		"by a dead webhook": func(e *harness.Env, ns client.Object) { e.BreakUpdates("namespaces", ns) },
	} {
		t.Run(name, func(t *testing.T) {
			e := harness.Shared(t)
			e.Apply(e.Teardown())
			ns := e.Namespace()
			refuse(e, ns)
			e.Delete(ns)
			e.Gone(ns)
		})
	}
}

func TestAHoldEndsEvenIfTheNamespaceCantBeLabelledAtAll(t *testing.T) {
	e := harness.Proxied(t)
	policy := e.Teardown()
	e.Apply(policy)
	ns, dependent, role := namespaceWithDependent(e)
	e.Proxy.Inject(proxy.Fault{Path: "/namespaces/" + ns.Name + "(/status)?$", Method: http.MethodPatch, Status: http.StatusForbidden})
	e.Delete(ns)
	awaitRefusedTeardown(e, ns)
	e.RemoveFinalizer(dependent, slowFinalizer)
	e.Gone(role, ns)
}

// Flux's helm-controller retries a pre-delete hook for as long as its ServiceAccount exists, and skips the uninstall without it.
func TestADependentThatItsNamespaceLocksOutIsNotAwaitedForLong(t *testing.T) {
	e := harness.SharedWaiting(t)
	e.Apply(e.Teardown())
	ns, dependent, role := namespaceWithDependent(e)
	e.Delete(ns)
	e.Eventually(e.Live(dependent)).Should(harness.BeTerminating())
	refusal := e.Client.Create(e.Ctx, harness.ConfigMap(ns.Name, "hook"))
	e.Expect(refusal).To(HaveOccurred())
	e.Must(e.Client.Patch(e.Ctx, dependent, client.RawPatch(types.MergePatchType,
		fmt.Appendf(nil, `{"status":{"conditions":[{"type":"Ready","status":"False","message":%q}]}}`, refusal))))

	e.Consistently(e.Live(role), 40*time.Second, 2*time.Second).ShouldNot(harness.BeTerminating())
	e.Gone(role)
	e.RemoveFinalizer(dependent, slowFinalizer)
}

func TestBelaysFinalizersComeOffObjectsThatWereRestoredWithoutTheirPolicy(t *testing.T) {
	e := harness.Shared(t)
	kind := e.NewKind("Restored", false)
	e.Install(kind)
	ns := e.Namespace()
	restored := harness.Finalized(harness.Finalized(kind.New(ns.Name, "restored"), v1alpha1.FinalizerChild), v1alpha1.FinalizerCascade)
	e.Create(restored)
	e.Delete(ns)
	e.Eventually(func() (string, error) { return e.Ask("why", "ns/"+ns.Name) }).WithPolling(3 * time.Second).
		Should(ContainSubstring("Belay may not patch " + kind.Resource()))

	role, err := e.Cluster.Grant(e.Ctx, e.ID, cluster.Rule(kind.Group, kind.Resource(), "patch"))
	e.Must(err)
	e.DeleteLater(role)
	e.Gone(restored, ns)
}

func TestAPolicyGoesCleanlyThoughItsRoleWentFirst(t *testing.T) {
	e := harness.Shared(t)
	kind := e.NewKind("Part", false)
	e.Install(kind)
	policy := e.Ownership(harness.Widgets, kind.PolicyKind())
	rules, err := e.Cluster.RightsFor(policy)
	e.Must(err)
	role, err := e.Cluster.Grant(e.Ctx, e.ID, rules...)
	e.Must(err)
	e.Create(policy)
	e.Ready(policy)
	owner := cluster.Widget.New(e.Namespace().Name, "owner")
	child := harness.Marked(kind.New(owner.GetNamespace(), "child"), e.Mark(owner))
	e.Create(owner, child)
	e.Bound(owner, child)

	e.Delete(role)
	e.Eventually(func() (string, error) {
		out, _ := e.Kubectl("", "auth", "can-i", "delete", kind.Resource()+"."+kind.Group, "--as=system:serviceaccount:belay-system:belay")
		return strings.TrimSpace(out), nil
	}).Should(HaveSuffix("no"))
	e.Delete(policy)
	e.Gone(policy)
	e.Eventually(e.Live(child)).Should(harness.BeUnstamped())
	e.Eventually(e.Live(owner)).Should(harness.BeUnstamped())
}
