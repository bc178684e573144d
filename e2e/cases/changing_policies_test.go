package cases

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/e2e/internal/cluster"
	"belay.dev/belay/e2e/internal/harness"
	"belay.dev/belay/e2e/internal/proxy"
	"belay.dev/belay/policy/v1alpha1"
)

// keepEditingAnotherPolicy changes a policy that selects nothing, and with it the webhooks' conditions, until the test ends.
func keepEditingAnotherPolicy(e *harness.Env) {
	other := e.Ownership(harness.Widgets, harness.Secrets)
	other.Spec.Children.Selector = &metav1.LabelSelector{MatchLabels: map[string]string{"edition": "0"}}
	e.Apply(other)
	ctx, stop := context.WithCancel(e.Ctx)
	var editor sync.WaitGroup
	e.T.Cleanup(func() {
		stop()
		editor.Wait()
	})
	edition := 0
	editor.Go(func() {
		wait.UntilWithContext(ctx, func(ctx context.Context) {
			edition++
			patch := fmt.Appendf(nil, `{"spec":{"children":{"selector":{"matchLabels":{"edition":"%d"}}}}}`, edition)
			// An edit is refused while the test has Belay down.
			_ = e.Client.Patch(ctx, other.DeepCopy(), client.RawPatch(types.MergePatchType, patch))
		}, 300*time.Millisecond)
	})
}

func TestAPolicyWithANewOwnerKindBecomesReadyWhileOthersKeepChanging(t *testing.T) {
	e := harness.Proxied(t)
	kind := e.NewKind("Newcomer", false)
	e.Install(kind)
	keepEditingAnotherPolicy(e)
	// As on a busy machine, each write takes longer than the time between edits, and the cache shows it later still.
	e.Proxy.Inject(proxy.Fault{Path: "webhookconfigurations", Delay: 500 * time.Millisecond, Lag: time.Second})

	e.Apply(e.Ownership(kind.PolicyKind(), harness.ConfigMaps))
	owner := kind.New(e.Namespace().Name, "owner")
	child := harness.Marked(harness.ConfigMap(owner.GetNamespace(), "child"), e.Mark(owner))
	e.Create(owner, child)
	e.Bound(owner, child)
	e.Delete(owner)
	e.Gone(child, owner)
}

func TestACascadeHeedsAPolicyThatBelaysCacheHasNotSeen(t *testing.T) {
	e := harness.Proxied(t)
	policy, unrelated := e.Ownership(harness.Widgets, harness.Secrets), e.Ownership(harness.Gadgets, harness.Secrets)
	e.Apply(policy, unrelated)
	first, going := boundPair(e)
	second, kept := boundPair(e)
	thaw := e.Proxy.Inject(proxy.Fault{Path: "/ownershippolicies$", Freeze: true})

	e.Change(unrelated, func() { unrelated.Spec.Timeout = seconds(60) })
	e.Delete(first)
	e.Gone(going, first)

	e.Change(policy, func() { policy.Spec.KeepIf = "true" })
	e.Delete(second)
	e.Stays(kept)
	thaw()
	e.Gone(second)
	keptOnRequest(e, kept)
}

func TestAChildWhosePolicyWentWhileItsKindWasNotServedGoesPromptly(t *testing.T) {
	e := harness.Shared(t)
	kind := e.NewKind("Dormant", false)
	e.Install(kind)
	policy := e.Ownership(harness.Widgets, kind.PolicyKind())
	e.Apply(policy)
	owner := cluster.Widget.New(e.Namespace().Name, "owner")
	child := harness.Marked(kind.New(owner.GetNamespace(), "child"), e.Mark(owner))
	e.Create(owner, child)
	e.Bound(owner, child)
	crd := kind.CRD()

	e.Change(crd, func() { crd.Spec.Versions[0].Served = false })
	e.Eventually(e.Condition(policy, v1alpha1.ConditionReady)).Should(HaveField("Reason", "KindNotServed"))
	e.Must(e.Cluster.RemovePolicy(e.Ctx, policy))
	e.Change(crd, func() { crd.Spec.Versions[0].Served = true })
	e.Eventually(e.Live(child)).Should(harness.HaveFinalizer(v1alpha1.FinalizerChild))
	e.Eventually(func() string {
		out, _ := e.Kubectl("", "auth", "can-i", "delete", kind.Resource()+"."+kind.Group, "--as=system:serviceaccount:belay-system:belay")
		return strings.TrimSpace(out)
	}).Should(Equal("no"), "the policy's role has gone with it")
	e.Stays(child)

	e.Delete(child)
	e.Gone(child)
}
