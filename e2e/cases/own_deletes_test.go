package cases

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"belay.dev/belay/e2e/internal/cluster"
	"belay.dev/belay/e2e/internal/harness"
	"belay.dev/belay/policy/v1alpha1"
)

// cutOffWebhooks restarts Belay so that its controllers run, and the API server can't reach its webhooks.
func cutOffWebhooks(e *harness.Env) {
	replica := e.Service.Replicas[0]
	flags := replica.Flags
	e.T.Cleanup(func() {
		replica.Kill()
		replica.Flags = flags
	})
	replica.Kill()
	replica.Flags = append(slices.Clone(flags), "--webhook-url="+*e.Dead().Webhook().URL)
	e.Must(e.Belay.Start(e.Ctx))
}

func TestBelaysOwnDeletesSpareWhatIsProtectedThoughItsWebhookIsUnreachable(t *testing.T) {
	e := harness.Proxied(t)
	ownership := e.Ownership(harness.Widgets, harness.Secrets)
	protection := e.Protection(nil, v1alpha1.Protect{Kind: harness.Secrets, Selector: e.Selector()})
	e.Apply(ownership, protection)
	owner := cluster.Widget.New(e.Namespace().Name, "owner")
	plain, witness := secretOf(e, "plain", owner), ofCase(e, harness.Secret(owner.GetNamespace(), "witness"))
	var protected []client.Object
	for i := range 30 {
		protected = append(protected, ofCase(e, secretOf(e, fmt.Sprint("protected-", i), owner)))
	}
	e.Create(owner, plain, witness)
	e.Create(protected...)
	e.Bound(owner, plain)

	cutOffWebhooks(e)
	e.Eventually(func() error { return e.Client.Delete(e.Ctx, witness) }).Should(Succeed(), "the webhook fails open")
	var mu sync.Mutex
	var tries []time.Time
	var writes []string
	stopObserving := e.Proxy.Observe(func(r *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		// Each try begins with a live read of the owner.
		if strings.HasSuffix(r.URL.Path, "/widgets/owner") {
			tries = append(tries, time.Now())
		}
		if strings.Contains(r.URL.Path, "/secrets/protected-") && r.Method != http.MethodGet {
			writes = append(writes, r.Method+" "+r.URL.Path)
		}
	})
	e.Delete(owner)
	e.Gone(plain)
	e.Eventually(e.Condition(ownership, v1alpha1.ConditionDegraded)).Should(And(
		HaveField("Reason", "Protected"), beDegraded("is protected by ProtectionPolicy "+protection.Name)))
	e.Eventually(func() time.Duration {
		mu.Lock()
		defer mu.Unlock()
		return time.Since(tries[len(tries)-1])
	}).Should(BeNumerically(">", 3*time.Second), "the cascade backs off")
	stopObserving()
	mu.Lock()
	e.Expect(writes).To(BeEmpty())
	mu.Unlock()

	// The collector would take this one along with the policy.
	attached := ofCase(e, harness.Secret(owner.GetNamespace(), "attached"))
	e.Must(controllerutil.SetOwnerReference(ownership, attached, e.Client.Scheme()))
	e.Create(attached)
	e.Eventually(func() []v1alpha1.Kind {
		e.Refresh(protection)
		return protection.Status.OwnerKinds
	}).Should(ContainElement(HaveField("Kind", "OwnershipPolicy")))
	out, err := e.CLI("uninstall", "--yes").CombinedOutput()
	e.Expect(err).To(HaveOccurred())
	e.Expect(string(out)).To(ContainSubstring("%s would take along an object that is protected", ownership.Name))
	e.Stays(ownership, protection, attached, protected[0], protected[29])

	e.Delete(protection)
	e.Gone(append(protected, owner)...)
}
