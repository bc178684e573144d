package cases

import (
	"path/filepath"
	"regexp"
	"testing"

	. "github.com/onsi/gomega"
	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	flowcontrolv1 "k8s.io/api/flowcontrol/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"belay.dev/belay/e2e/internal/cluster"
	"belay.dev/belay/e2e/internal/harness"
	"belay.dev/belay/e2e/internal/operators"
	"belay.dev/belay/e2e/internal/plane"
	"belay.dev/belay/e2e/internal/programs"
	"belay.dev/belay/policy/v1alpha1"
)

// leaveOneSeat has the API server work on one ServiceAccount's request at a time. That is how a busy
// one behaves, and one that takes a list for so costly that it must run alone.
func leaveOneSeat(e *harness.Env) {
	level := &flowcontrolv1.PriorityLevelConfiguration{ObjectMeta: metav1.ObjectMeta{Name: "workload-low"}}
	e.Change(level, func() {
		harness.Annotated(level, flowcontrolv1.AutoUpdateAnnotationKey, "false")
		level.Spec.Limited.NominalConcurrencyShares, level.Spec.Limited.LendablePercent, level.Spec.Limited.BorrowingLimitPercent = new(int32(1)), new(int32(0)), new(int32(0))
	})
	seats := regexp.MustCompile(`apiserver_flowcontrol_current_limit_seats{priority_level="workload-low"} \d+`)
	e.Eventually(func() (string, error) {
		metrics, err := e.Cluster.Clientset.Discovery().RESTClient().Get().AbsPath("/metrics").DoRaw(e.Ctx)
		return string(seats.Find(metrics)), err
	}).Should(HaveSuffix(" 1"))
}

func TestAReviewNeverWaitsForTheSeatOfTheRequestUnderReview(t *testing.T) {
	// With fewer seats than the priority levels have shares, one share is one seat.
	e := harness.Own(t, harness.Options{Plane: plane.Options{APIServerFlags: []string{"--max-requests-inflight=80", "--max-mutating-requests-inflight=40"}}})
	protection := e.Protection(neededBy(e, harness.Widgets), v1alpha1.Protect{Kind: harness.Secrets, Name: &v1alpha1.DependentSource{Path: "spec.secret"}})
	protection.Spec.FailurePolicy = admissionregistrationv1.Fail
	e.Apply(protection, e.Ownership(harness.Widgets, harness.Secrets))
	applyReadyMadeTeardown(e, "teardown-helm")
	owner, child := boundPair(e)
	ns := child.Namespace
	needed, unneeded, dependent := harness.Secret(ns, "needed"), harness.Secret(ns, "unneeded"), withSpec(e, ofCase(e, cluster.Widget.New(ns, "dependent")), "{secret: needed}")
	e.Create(needed, unneeded, dependent)
	r := installDatabase(e, programs.Helm)
	operator, account := e.Account(ns, "", cluster.Rule("*", "*", "*"))
	operator.Kubeconfig = filepath.Join(t.TempDir(), "kubeconfig")
	e.Must(cluster.WriteKubeconfig(operator.Kubeconfig, operator.Config))
	leaveOneSeat(e)

	e.Must(operator.Client.Delete(e.Ctx, unneeded))
	e.Expect(operator.Client.Delete(e.Ctx, needed)).To(beProtected(e.Mark(dependent)))

	e.Must(operator.Client.Delete(e.Ctx, owner))
	e.Gone(child, owner)
	e.Expect(onlyEvent(e, owner, "Cascaded").Note).To(HaveSuffix(account.Name))

	// Belay's delete as that account must not queue behind Helm's request, which has the one seat.
	r.Release.Cluster, r.Admin = operator, ""
	command := r.beginUninstall()
	e.RemoveFinalizer(r.resource, operators.Finalizer)
	r.finish(command)
}
