package cases

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/e2e/internal/cluster"
	"belay.dev/belay/e2e/internal/harness"
	"belay.dev/belay/e2e/internal/proxy"
	"belay.dev/belay/internal/timers"
)

// restartAsFollower has the one replica wait for a Lease that another holds, until the test ends.
func restartAsFollower(e *harness.Env, timers timers.Timers) {
	e.T.Helper()
	lease := &coordinationv1.Lease{
		ObjectMeta: metav1.ObjectMeta{Namespace: cluster.BelayAccount.Namespace, Name: "belay"},
		Spec:       coordinationv1.LeaseSpec{HolderIdentity: new("another"), LeaseDurationSeconds: new(int32(3600))},
	}
	e.Create(lease)
	replica := e.Service.Replicas[0]
	flags, env := replica.Flags, replica.Env
	e.T.Cleanup(func() {
		replica.Kill()
		replica.Flags, replica.Env = flags, env
		e.Must(e.Client.Delete(context.Background(), lease))
	})
	replica.Flags = append(slices.Clone(flags), "--leader-elect=true")
	replica.Env = append(slices.Clone(env), timers.Environment())
	e.Must(e.Belay.Stop(e.Ctx))
	e.Must(e.Belay.Start(e.Ctx))
}

func TestAFollowerWhoseSurveysOutlastItsReviewsStillLetsGoWhatNothingNeeds(t *testing.T) {
	e := harness.Proxied(t)
	policy := e.Teardown()
	policy.Spec.HoldNeeded = true
	e.Apply(policy)
	forgetful := e.Timers
	forgetful.VerdictMemory = time.Second
	restartAsFollower(e, forgetful)

	ns := e.Namespace()
	credentials, unneeded := harness.Secret(ns.Name, "admin"), barePod(ns.Name, "unneeded")
	dependent := withSpec(e, harness.Finalized(cluster.Database.New(ns.Name, "orders"), holdingFinalizer), "{credentialsRef: {name: admin}}")
	// The namespace controller comes back for a Pod after half its grace period, or when the namespace changes.
	unneeded.Spec.TerminationGracePeriodSeconds = new(int64(3600))
	e.Create(credentials, dependent, unneeded)
	e.Proxy.Inject(proxy.Fault{Path: "/namespaces/" + ns.Name + "/databases$", Method: http.MethodGet, Delay: 3 * time.Second})

	e.Delete(ns)

	e.Eventually(func() (*metav1.PartialObjectMetadata, error) {
		touch := fmt.Appendf(nil, `{"metadata":{"annotations":{"example.com/touched":%q}}}`, time.Now())
		e.Must(e.Client.Patch(e.Ctx, ns, client.RawPatch(types.MergePatchType, touch)))
		return e.Cluster.Metadata(e.Ctx, unneeded)
	}).WithPolling(20*time.Second).Should(HaveField("DeletionTimestamp", Not(BeNil())), "the Pod was passed over in every pass")
	e.Delete(unneeded, client.GracePeriodSeconds(0))
	e.Eventually(e.Live(dependent)).Should(harness.BeTerminating())
	e.Stays(credentials)
	e.RemoveFinalizer(dependent, holdingFinalizer)
}
