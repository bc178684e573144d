package cases

import (
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"belay.dev/belay/e2e/internal/cluster"
	"belay.dev/belay/e2e/internal/harness"
	"belay.dev/belay/e2e/internal/proxy"
	"belay.dev/belay/e2e/internal/service"
	"belay.dev/belay/policy/v1alpha1"
)

// The shipped file selects every namespace, and the test ends by uninstalling Belay, so it needs a plane of its own.
func TestRecoverVolumesAsShipped(t *testing.T) {
	e := harness.Own(t, harness.Options{Belay: service.Options{Proxy: true}})
	policy := &v1alpha1.RecoveryPolicy{ObjectMeta: metav1.ObjectMeta{Name: "volumes"}}
	kubectl := func(manifest string, args ...string) {
		t.Helper()
		out, err := e.Kubectl(manifest, args...)
		e.Expect(err).NotTo(HaveOccurred(), out)
	}
	const keepFor = 5 * time.Second
	shipped := readyMadeText(t, "recover-volumes")
	kubectl(strings.Replace(shipped, "keepFor: 24h", "keepFor: "+keepFor.String(), 1)+"---\n"+readyMadeText(t, "protect-labelled")+"---\n"+readyMadeText(t, "statefulset-claims"), "apply", "-f", "-")
	e.Ready(policy)
	ns := e.Namespace().Name
	bound, expiring, swapped := retainedDisk(e, ns, "bound"), retainedDisk(e, ns, "expiring"), retainedDisk(e, ns, "swapped")

	t.Log("with Belay down, disks are kept and restored")
	e.Must(e.Belay.Kill(e.Ctx))
	deleteClaims(e, expiring, swapped)
	empty := e.NewDisk(cluster.HostPathClaim(ns, "swapped"))
	e.Expect(mustRun(e, "restore", "-n", ns, "pvc/swapped", "--swap", "--yes")).To(ContainSubstring("not seen"))
	e.Restored(swapped, "swapped")
	e.Kept(empty)

	t.Log("a restart doesn't shorten the time")
	started := time.Now()
	e.Must(e.Belay.Start(e.Ctx))
	e.Eventually(e.Events(policy, "VolumeKept")).ShouldNot(BeEmpty())
	e.Must(e.Belay.Kill(e.Ctx))
	e.Must(e.Belay.Start(e.Ctx))
	e.Eventually(expiring.File).ShouldNot(BeAnExistingFile())
	e.Expect(time.Since(started)).To(BeNumerically(">=", keepFor))
	e.Retained(swapped)
	e.Eventually(e.Condition(policy, v1alpha1.ConditionDegraded)).Should(HaveField("Message", ContainSubstring(empty.Volume.Name)))

	t.Log("at rest, Belay asks nothing about volumes or claims")
	var requests atomic.Int32
	e.Proxy.Observe(func(r *http.Request) {
		if strings.Contains(r.URL.Path, "/persistentvolume") && r.URL.Query().Get("watch") == "" {
			requests.Add(1)
		}
	})
	e.Eventually(func() int32 {
		requests.Store(0)
		e.Stays(bound.Claim)
		return requests.Load()
	}).Should(BeZero())

	t.Log("the policy goes though its role went first")
	kubectl(shipped, "delete", "-f", "-")
	e.Expect(e.Volume(bound)()).To(beGivenBack())

	t.Log("belay uninstall gives volumes back with the service dead, and lists the kept ones")
	kubectl(shipped, "apply", "-f", "-")
	e.Retained(bound, swapped)
	shared := retainedDisk(e, ns, "shared")
	secondVolume(e, shared)
	deleteClaims(e, swapped)
	e.Must(e.Belay.Kill(e.Ctx))
	e.Expect(mustRun(e, "uninstall", "--yes")).To(ContainSubstring("pv/" + swapped.Volume.Name))
	e.Gone(policy)
	e.Expect(e.Volume(bound)()).To(beGivenBack())
	e.Kept(swapped, empty)
	deleteClaims(e, shared)
	mustRun(e, "restore", "pv/"+swapped.Volume.Name, "--yes")
	e.Restored(swapped, "swapped")
	e.Expect(e.Volume(swapped)()).To(HaveField("Spec.PersistentVolumeReclaimPolicy", corev1.PersistentVolumeReclaimRetain))
}

func TestANewClaimsDeleteIsNeverPromisedADiskThatIsNotYetKept(t *testing.T) {
	e := harness.Proxied(t)
	e.Apply(e.Recovery(time.Hour))
	ns := e.Namespace().Name
	deleteClaim := func(d *harness.Disk) (string, error) {
		return e.Kubectl("", "delete", "pvc", d.Claim.Name, "-n", ns, "--wait=false")
	}
	warned := And(ContainSubstring("may be destroyed"), Not(ContainSubstring("will be kept")))

	t.Log("the write fails")
	mend := e.Proxy.Inject(proxy.Fault{Path: "/persistentvolumes/", Method: http.MethodPatch, Status: http.StatusForbidden})
	lost := e.NewDisk(cluster.HostPathClaim(ns, "lost"))
	e.Eventually(func() (string, error) { return e.Kubectl("", "delete", "namespace", ns, "--dry-run=server") }).Should(warned)
	e.Expect(deleteClaim(lost)).To(warned)
	e.Destroyed(lost)
	mend()

	t.Log("the write outlasts the review, and the leader never hears of the volume")
	thaw := e.Proxy.Inject(proxy.Fault{Path: "/persistentvolumes$", Freeze: true})
	release := e.Proxy.Inject(proxy.Fault{Path: "/persistentvolumes/", Method: http.MethodPatch, Hang: true})
	late := e.NewDisk(harness.Finalized(cluster.HostPathClaim(ns, "late"), slowFinalizer))
	e.Expect(deleteClaim(late)).To(warned)
	release()
	e.Retained(late)
	thaw()
	e.RemoveFinalizer(late.Claim, slowFinalizer)
	e.Kept(late)
}

func TestWhoDeletedANamespaceIsNotedThoughRequestsFailAtFirst(t *testing.T) {
	e := harness.Proxied(t)
	e.Apply(e.Recovery(time.Hour))
	ns := e.Namespace()
	d := retainedDisk(e, ns.Name, "data")
	for _, method := range []string{http.MethodPatch, http.MethodGet} {
		var requests atomic.Int32
		first := func(*http.Request) bool { return requests.Add(1) == 1 }
		e.Proxy.Inject(proxy.Fault{Path: "/events/deletion-" + string(ns.UID), Method: method, When: first, Status: http.StatusBadGateway})
	}
	deleter, account := e.Account("default", "", cluster.Rule("", "namespaces", "delete"))

	e.Must(deleter.Client.Delete(e.Ctx, ns))

	e.Kept(d)
	e.Eventually(e.Volume(d)).Should(HaveField("Annotations", HaveKeyWithValue(v1alpha1.AnnotationRecoveryDeletion, ContainSubstring(account.Name))))
}
