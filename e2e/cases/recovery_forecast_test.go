package cases

import (
	"context"
	"fmt"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/e2e/internal/cluster"
	"belay.dev/belay/e2e/internal/harness"
)

func TestPlanWarningsAndWhySayWhichDisksAreKept(t *testing.T) {
	e := harness.SharedLocal(t)
	policy, ns := e.Recovery(48*time.Hour), e.Namespace()
	policy.Spec.Selector = &metav1.LabelSelector{MatchLabels: map[string]string{"app": "db"}}
	e.Apply(policy)
	newData := func() *harness.Disk {
		return e.NewDisk(harness.Labelled(cluster.HostPathClaim(ns.Name, "data"), "app", "db"))
	}
	data, cache := newData(), e.NewDisk(cluster.HostPathClaim(ns.Name, "cache"))
	e.Retained(data)

	e.Expect(e.Ask("plan", "ns/"+ns.Name)).To(And(
		MatchRegexp(`keep +PersistentVolume/%s +RecoveryPolicy %s keeps its disk for 2d`, data.Volume.Name, policy.Name),
		MatchRegexp(`delete +PersistentVolume/%s +its disk is destroyed`, cache.Volume.Name)))
	proposal := fmt.Sprintf("{apiVersion: belay.dev/v1alpha1, kind: RecoveryPolicy, metadata: {name: %s}, spec: {selector: {matchExpressions: [{key: app, operator: DoesNotExist}]}}}", policy.Name)
	e.Expect(e.AskWith(proposal, "plan", "-f", "-")).To(And(
		MatchRegexp(`protect +PersistentVolume/%s`, cache.Volume.Name), MatchRegexp(`release +PersistentVolume/%s`, data.Volume.Name)))
	e.Expect(e.AskWith(proposal, "plan", "ns/"+ns.Name, "-f", "-")).To(And(
		MatchRegexp(`keep +PersistentVolume/%s .* for 24h`, cache.Volume.Name), MatchRegexp(`delete +PersistentVolume/%s`, data.Volume.Name)))

	dryRun := func(as client.Client) func() []string {
		return func() []string {
			return e.Warnings(func(ctx context.Context) { e.Must(as.Delete(ctx, ns, client.DryRunAll)) })
		}
	}
	e.Eventually(dryRun(e.Client)).Should(ConsistOf(
		HavePrefix("belay: 1 disk (%s/cache) will be destroyed", ns.Name), HavePrefix("belay: 1 disk (%s/data) will be kept for 2d", ns.Name)))
	deleter, account := e.Account("default", "", cluster.Rule("", "namespaces", "delete"), cluster.Rule("", "persistentvolumeclaims", "delete"))
	e.Expect(dryRun(deleter.Client)()).To(ConsistOf(HavePrefix("belay: 1 disk will be destroyed"), HavePrefix("belay: 1 disk will be kept")), "one who may not list claims learns no names")

	e.Must(deleter.Client.Delete(e.Ctx, data.Claim))
	e.Kept(data)
	why := func() (string, error) { return e.Ask("why", "pvc/data", "-n", ns.Name) }
	told := And(ContainSubstring(account.Name), ContainSubstring(data.Volume.Name), ContainSubstring("until 20"), ContainSubstring("belay restore"))
	e.Eventually(why).Should(told)
	e.Expect(e.Ask("why", "pv/"+data.Volume.Name)).To(told)
	e.Retained(newData())
	e.Expect(why()).To(And(told, ContainSubstring("--swap")))
	mustRun(e, "restore", "-n", ns.Name, "--swap", "--yes")
	e.Expect(why()).NotTo(ContainSubstring("--swap"), "the claim has its data again")
	e.Expect(mustFail(e, "why", "pvc/never", "-n", ns.Name)).To(ContainSubstring("not found"))
	e.Expect(e.Volume(cache)()).To(HaveField("Spec.PersistentVolumeReclaimPolicy", corev1.PersistentVolumeReclaimDelete))
}
